"""Keeps a policy's imitator fitted to the advice, and lets it act."""

from collections.abc import Callable

import numpy as np

from sb3_advice.advice.policies import StudentPolicyMixin
from sb3_advice.advice.reuse.handover import Handover
from sb3_advice.advice.store import AdviceStore
from sb3_advice.common.type_aliases import Observations


class Reuser:
    """It is saved with the model, and goes on without the teacher."""

    UPDATES_PER_ANSWER = 10

    def __init__(self, handover: Handover, rng: np.random.Generator) -> None:
        self.handover = handover
        self.rng = rng
        self.n_fitted = 0
        self.drives = np.zeros(0, dtype=bool)

    def start_episodes(self, n_envs: int) -> None:
        self.drives = np.array([self.handover.start_episode(self.rng) for _ in range(n_envs)])

    def fit(self, policy: StudentPolicyMixin, advice: AdviceStore, normalize: Callable[[Observations], Observations]) -> None:
        n_new = len(advice) - self.n_fitted
        if n_new == 0:
            return
        if policy.imitator is None:
            policy.add_imitator(seed=int(self.rng.integers(2**31)))
        assert policy.imitator is not None
        policy.imitator.fit(normalize(advice.observations), advice.actions, n_new * self.UPDATES_PER_ANSWER, self.rng)
        self.n_fitted = len(advice)
        policy.following = self.handover.following

    def end_episode(self, policy: StudentPolicyMixin, env_index: int, episode_return: float) -> None:
        if policy.imitator is not None:
            self.handover.end_episode(self.drives[env_index], episode_return)
            policy.following = self.handover.following
            self.drives[env_index] = self.handover.start_episode(self.rng)
