"""The default rule."""

from collections import deque

import numpy as np

from sb3_advice.advice.rules.base import Rule, Situation
from sb3_advice.advice.rules.ranks import SlidingRanks
from sb3_advice.common.checks import check_count


class Paced(Rule):
    """Spread the budget over the first episodes."""

    def __init__(self, n_episodes: int = 12) -> None:
        self.n_episodes = check_count("n_episodes", n_episodes, low=1)
        self.episodes_seen = 0
        self.lengths: deque[int] = deque(maxlen=3)
        self.ranks = SlidingRanks(200)

    def rate(self, situation: Situation) -> float:
        typical = sum(self.lengths) / len(self.lengths) if self.lengths else 100
        length = min(max(typical, *situation.episode_steps), 1000)
        episodes_left = self.n_episodes - self.episodes_seen
        ledger = situation.ledger
        allowance = ledger.left / episodes_left if episodes_left > 0 else ledger.budget / self.n_episodes
        return min(allowance / length, 1.0)

    def ask(self, situation: Situation) -> np.ndarray:
        return situation.rng.random(situation.n_envs) < self.rate(situation)

    def on_episode_end(self, episode_return: float, length: int) -> None:
        self.episodes_seen += 1
        self.lengths.append(length)
