"""A QR-DQN that takes advice."""

from typing import ClassVar

from sb3_contrib import QRDQN
from stable_baselines3.common.policies import BasePolicy

from sb3_advice.advice.student import StudentMixin
from sb3_advice.qrdqn.policies import AdvisedQRDQNPolicy, CnnPolicy, MlpPolicy, MultiInputPolicy


class AdvisedQRDQN(StudentMixin, QRDQN):
    """
    Quantile Regression DQN that can ask a teacher for actions. Its uncertainty is the spread of its quantiles.

    Takes ``QRDQN``'s arguments with their defaults, and ``AdviceCallback``'s as keywords.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }
    policy: AdvisedQRDQNPolicy

    def _on_step(self) -> None:
        super()._on_step()
        self.exploration_rate = self.exploration_schedule(self._planned_progress_remaining)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
