"""SAC's policies, with an uncertainty."""

import numpy as np
import torch as th
from stable_baselines3.sac import policies as stock

from sb3_advice.advice.policies import StudentPolicyMixin
from sb3_advice.common.type_aliases import Observations


class AdvisedSACPolicy(StudentPolicyMixin, stock.SACPolicy):
    """Its uncertainty is the variance across the critics, at the actor's deterministic action."""

    @th.no_grad()
    def uncertainty(self, observations: Observations) -> np.ndarray:
        if self.critic.n_critics < 2:
            raise ValueError("This model has no uncertainty: one critic has none to disagree with. Set `n_critics` to 2.")
        inputs = self.as_input(observations)
        q_values = self.critic(inputs, self.actor(inputs, deterministic=True))
        return th.cat(q_values, dim=1).var(dim=1).numpy(force=True)


MlpPolicy = AdvisedSACPolicy


class CnnPolicy(AdvisedSACPolicy, stock.CnnPolicy):
    """For images."""


class MultiInputPolicy(AdvisedSACPolicy, stock.MultiInputPolicy):
    """For dictionaries of observations."""
