"""A Soft Actor-Critic that takes advice."""

from typing import ClassVar

from stable_baselines3 import SAC
from stable_baselines3.common.policies import BasePolicy

from sb3_advice.advice.student import StudentMixin
from sb3_advice.sac.policies import AdvisedSACPolicy, CnnPolicy, MlpPolicy, MultiInputPolicy


class AdvisedSAC(StudentMixin, SAC):
    """
    Soft Actor-Critic that can ask a teacher for continuous actions. Its uncertainty is its critics' disagreement.

    Takes ``SAC``'s arguments with their defaults, and ``AdviceCallback``'s as keywords.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }
    policy: AdvisedSACPolicy

    @property
    def has_uncertainty(self) -> bool:
        return self.critic.n_critics > 1
