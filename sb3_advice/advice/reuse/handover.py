"""Who acts: the imitator, or what the student has learned from reward."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy.special import stdtr

from sb3_advice.advice.reuse.imitator import Imitator
from sb3_advice.common.type_aliases import Observations


def is_clearly_better(returns: Sequence[float], others: Sequence[float], level: float = 0.05) -> bool:
    """Welch's one-sided test, which no scale or shift of the rewards changes."""
    if min(len(returns), len(others)) < 3:
        return False
    lead = fmean(returns) - fmean(others)
    errors = [float(np.var(sample, ddof=1)) / len(sample) for sample in (returns, others)]
    if lead <= 0 or sum(errors) == 0:
        return lead > 0
    degrees = 1 / sum(
        (error / sum(errors)) ** 2 / (len(sample) - 1) for error, sample in zip(errors, (returns, others), strict=True)
    )
    return bool(stdtr(degrees, -lead / math.sqrt(sum(errors))) < level)


class Handover:
    """Gives each training episode to the imitator or to the learner, and judges by their returns which is better."""

    OPENING = 12

    def __init__(self) -> None:
        self.imitator_returns: deque[float] = deque(maxlen=20)
        self.own_returns: deque[float] = deque(maxlen=10)
        self.n_episodes = 0
        self.following = True
        self._imitator_leads = False

    def start_episode(self, rng: np.random.Generator) -> bool:
        self.n_episodes += 1
        return self.n_episodes <= self.OPENING or self.n_episodes % (2 if self._imitator_leads else 10) == 0

    def trusts(self, imitator: Imitator, observations: Observations) -> np.ndarray | bool:
        return True

    def end_episode(self, by_imitator: bool, episode_return: float) -> None:
        (self.imitator_returns if by_imitator else self.own_returns).append(episode_return)
        own, imitator = list(self.own_returns), list(self.imitator_returns)
        self.following = not (is_clearly_better(own, imitator) or is_clearly_better(own[-3:], imitator))
        self._imitator_leads = self.following and is_clearly_better(imitator, own)
