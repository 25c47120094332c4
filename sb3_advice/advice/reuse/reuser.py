"""Keeps a policy's imitator fitted to the advice, and lets it act."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch as th

from sb3_advice.advice.episodes import Episode
from sb3_advice.advice.reuse.handover import Handover
from sb3_advice.advice.reuse.tilt import TiltSearch
from sb3_advice.common.type_aliases import Observations

if TYPE_CHECKING:
    from sb3_advice.advice.student import StudentMixin

#: Steps between catching up with ``VecNormalize``'s moving statistics.
RESCALE_INTERVAL = 32


def updates_earned(n_answers: int) -> int:
    """:return: The imitator's updates in all: ten for each of the first 200 answers, and ever fewer for later ones."""
    return round(10 * (n_answers if n_answers <= 200 else 200 * (1 + math.log(n_answers / 200))))


class Reuser:
    """
    It is saved with the student, and goes on without the teacher. It holds no reference to the student for that reason.

    :ivar drives: For each environment, whether its episode is the imitator's.
    :ivar stopped_at: The step at which ``predict`` last stopped following the imitator.
    """

    def __init__(self, handover: Handover) -> None:
        self.handover = handover
        self.tilt_search = TiltSearch()
        self.stopped_at: int | None = None
        self._n_fitted = 0
        self._n_steps = 0
        self.drives: list[bool] = []

    def start(self, student: "StudentMixin", new_episodes: bool) -> None:
        """Called at the start of each ``learn``."""
        self.handover.n_envs = student.n_envs
        if new_episodes or not self.drives:
            self.drives = [self.handover.start_episode(student.advice_rng) for _ in range(student.n_envs)]
            self.tilt_search.abandon_episodes()
        if student.policy.imitator is None:
            self._n_fitted = 0
        _survey(student)
        self.fit(student)

    def act(self, student: "StudentMixin", actions: np.ndarray) -> np.ndarray:
        """:return: ``actions``, with the imitator's in those rows where it is its turn."""
        if not any(self.drives) or (imitator := student.policy.imitator) is None:
            return actions
        observations = student._last_obs
        its_turn = np.logical_and(self.drives, self.handover.trusts(imitator, observations)) > imitator.abstains(observations)
        return np.where(its_turn, imitator.act(observations, self.tilt_search.offsets(len(actions))).T, actions.T).T

    def fit(self, student: "StudentMixin") -> None:
        """Called after each chance of advice."""
        policy, advice, rng = student.policy, student.advice.kept, student.advice_rng
        self._n_steps += 1
        if len(advice) > self._n_fitted and (n_updates := updates_earned(len(advice)) - updates_earned(self._n_fitted)):
            if self._n_fitted == 0:
                self.handover.on_first_advice(student.trained_episodes)
            imitator = policy.imitator or policy.add_imitator(seed=int(rng.integers(2**31)))
            imitator.fit(_examples(student), advice.actions, n_updates, rng)
            self._n_fitted = len(advice)
            policy.following = self.handover.following
        elif self._n_steps % RESCALE_INTERVAL == 0 and student.get_vec_normalize_env() is not None:
            _survey(student)

    def end_episode(self, student: "StudentMixin", episode: Episode) -> None:
        policy, logger = student.policy, student.logger
        if policy.imitator is None:
            return
        was_following, index, search = policy.following, episode.env_index, self.tilt_search
        self.handover.end_episode(self.drives[index], None if search.is_trial(index) else episode.total_reward, episode.length)
        if (change := search.end_episode(index, episode.total_reward)) is not None:
            policy.imitator.tilt += th.as_tensor(change, device=policy.device)
        self.drives[index] = self.handover.start_episode(student.advice_rng)
        if self.drives[index] and self.handover.tilting:
            search.start_episode(index, policy.imitator.leeway(), student.advice_rng)
        policy.following = self.handover.following
        if was_following and not policy.following:
            self.stopped_at = student.num_timesteps
            logger.info(f"Step {self.stopped_at}: by their returns, the student now prefers its own policy to the advice")
        logger.record("advice/following", int(policy.following))
        if self.stopped_at is not None:
            logger.record("advice/stopped_following_at", self.stopped_at)


def _examples(student: "StudentMixin") -> Observations:
    """:return: The advised observations as the policy would see them now."""
    observations, normalizer = student.advice.kept.observations, student.get_vec_normalize_env()
    if normalizer is None:
        return observations
    # Early statistics would clip most examples flat, and the imitator would learn from that for good.
    clip_obs, normalizer.clip_obs = normalizer.clip_obs, math.inf
    try:
        return normalizer.normalize_obs(observations)
    finally:
        normalizer.clip_obs = clip_obs


def _survey(student: "StudentMixin") -> None:
    if student.policy.imitator is not None and len(student.advice.kept) > 0:
        # Where nothing moves, the weights keep their scale: `set_parameters` may have brought both from other examples.
        moves = student.get_vec_normalize_env() is not None
        student.policy.imitator.survey(_examples(student), len(student.advice.kept), rescale=moves)
