"""The cross-entropy method over sequences of actions."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

#: The share of the old distribution that an iteration keeps.
MOMENTUM = 0.1


class Search(ABC):
    """
    A distribution over sequences of actions, which are in [-1, 1] or one-hot.

    :param plan: Its mean, ``(horizon, n_actions)``.
    """

    def __init__(self, plan: np.ndarray) -> None:
        self.plan = plan

    @classmethod
    @abstractmethod
    def blank(cls, horizon: int, n_actions: int) -> np.ndarray:
        """:return: The plan that prefers nothing."""

    @classmethod
    def shifted(cls, plan: np.ndarray) -> np.ndarray:
        """:return: Where the search starts, one step after it ended on ``plan``."""
        return np.concatenate([plan[1:], cls.blank(1, plan.shape[1])])

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """:return: ``(horizon, n_actions, size)``"""

    def refit(self, elites: np.ndarray) -> None:
        self.plan = MOMENTUM * self.plan + (1 - MOMENTUM) * elites.mean(axis=-1)

    def run(
        self,
        score: Callable[[np.ndarray], np.ndarray],
        n_iterations: int,
        population_size: int,
        n_elites: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """
        :param score: Gives each sequence of a ``sample`` its value. NaN counts as the worst.
        :return: The plan.
        """
        for _ in range(n_iterations):
            population = self.sample(population_size, rng)
            self.refit(population[..., np.argsort(-score(population), kind="stable")[:n_elites]])
        return self.plan


class GaussianSearch(Search):
    """For ``Box`` actions. Samples are clipped to the bounds, so that a plan can use full force."""

    def __init__(self, plan: np.ndarray) -> None:
        super().__init__(plan)
        self.variance = np.full_like(plan, 0.25)

    @classmethod
    def blank(cls, horizon: int, n_actions: int) -> np.ndarray:
        return np.zeros((horizon, n_actions), dtype=np.float32)

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((*self.plan.shape, size), dtype=np.float32)
        return (self.plan[..., None] + np.sqrt(self.variance)[..., None] * noise).clip(-1, 1)

    def refit(self, elites: np.ndarray) -> None:
        super().refit(elites)
        self.variance = MOMENTUM * self.variance + (1 - MOMENTUM) * elites.var(axis=-1)


class CategoricalSearch(Search):
    """For ``Discrete`` actions. The plan holds their probabilities."""

    @classmethod
    def blank(cls, horizon: int, n_actions: int) -> np.ndarray:
        return np.full((horizon, n_actions), 1 / n_actions, dtype=np.float32)

    @classmethod
    def shifted(cls, plan: np.ndarray) -> np.ndarray:
        # There is no variance to reset, and a plan that has become certain could never change.
        return (super().shifted(plan) + cls.blank(*plan.shape)) / 2

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        horizon, n_actions = self.plan.shape
        choices = (rng.random((horizon, 1, size)) > self.plan.cumsum(axis=1)[:, :-1, None]).sum(axis=1, keepdims=True)
        return (choices == np.arange(n_actions)[:, None]).astype(np.float32)
