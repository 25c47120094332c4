"""A QR-DQN that takes advice."""

from functools import partial
from typing import ClassVar

from sb3_contrib import QRDQN
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy

from sb3_advice.advice.student import Proposal, StudentMixin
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

    def _propose(self, learning_starts: int, action_noise: ActionNoise | None, n_envs: int) -> Proposal:
        self.policy.latest_quantiles = None
        actions, buffer_actions, uncertainty = super()._propose(learning_starts, action_noise, n_envs)
        # Unless the action was random, the pass that chose it also holds the uncertainty.
        if (quantiles := self.policy.latest_quantiles) is not None:
            uncertainty = partial(self.policy.read_uncertainty, quantiles)
        return actions, buffer_actions, uncertainty

    def _on_step(self) -> None:
        super()._on_step()
        self.exploration_rate = self.exploration_schedule(self._planned_progress_remaining)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
