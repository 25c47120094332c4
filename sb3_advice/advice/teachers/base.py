"""What the advice callback needs from a teacher."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from sb3_advice.common.type_aliases import Observations


class Question(NamedTuple):
    """
    :param env_index: The environment that the student asks about.
    :param proposal: What the student would do there.
    :param calls_left: The budget that remains, this call included.
    """

    env_index: int
    proposal: Any
    calls_left: int


class Teacher(ABC):
    """Answers questions about the observations that it was shown last."""

    #: Whether ``q_values`` works.
    has_q_values: bool = False

    def observe(self, observations: Observations, episode_starts: np.ndarray) -> None:
        """
        Called before every step while budget remains, so that a teacher can keep a history.

        :param observations: One row per environment, in the student's observation space, not normalised.
        :param episode_starts: Which rows begin an episode.
        """
        self.observations = observations

    @abstractmethod
    def answer(self, question: Question) -> Any:
        """:return: An action of the environment, or ``None`` to decline."""

    def q_values(self) -> np.ndarray:
        """:return: The teacher's action values, ``(n_envs, n_actions)``."""
        raise NotImplementedError
