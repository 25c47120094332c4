"""Rules that ignore the state: the controls for all others."""

import numpy as np

from sb3_advice.advice.rules.base import Rule, Situation
from sb3_advice.common.checks import check_number


class Early(Rule):
    """Ask at every step until the budget ends (Torrey and Taylor 2013)."""

    def ask(self, situation: Situation) -> np.ndarray:
        return np.ones(situation.n_envs, dtype=bool)


class Random(Rule):
    """
    Ask at random.

    :param probability: The chance at each step.
    """

    def __init__(self, probability: float = 0.1) -> None:
        self.probability = check_number("probability", probability, 0, 1)

    def ask(self, situation: Situation) -> np.ndarray:
        return situation.rng.random(situation.n_envs) < self.probability
