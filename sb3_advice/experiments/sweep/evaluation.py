"""Greedy evaluation, with all of its episodes played side by side."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

#: A little over Atari's limit. A greedy policy can loop for ever where there is no time limit.
MAX_EPISODE_STEPS = 110_000

#: From observations, and which of them begin an episode, to actions.
Actor = Callable[[Any, np.ndarray], np.ndarray]


class OneEpisodeVecEnv(DummyVecEnv):
    """Each environment plays one episode and then stands still, so that a long episode costs only its own steps."""

    def reset(self) -> VecEnvObs:
        self.returns: dict[int, float] = {}
        return super().reset()

    def step_wait(self) -> VecEnvStepReturn:
        self.buf_dones[:] = False
        infos: list[dict[str, Any]] = [{} for _ in self.envs]
        for index, env in enumerate(self.envs):
            if index in self.returns:
                continue
            observation, _, terminated, truncated, info = env.step(self.actions[index])
            if "episode" in info:
                # The Monitor's sum: Atari's wrappers clip rewards, and end an episode at each lost life.
                self.returns[index] = info["episode"]["r"]
            elif terminated or truncated:
                self.buf_dones[index] = True
                infos[index]["terminal_observation"] = observation
                observation, _ = env.reset()
            self._save_obs(index, observation)
        return self._obs_from_buf(), self.buf_rews, self.buf_dones.copy(), infos


def mean_return(actor: Actor, env: VecEnv, run_seed: int, round_index: int) -> float:
    """
    :param env: A ``OneEpisodeVecEnv``, wrapped or not.
    :param run_seed: With ``round_index``, it decides the start states: the same for every condition and for the teacher.
    """
    env.seed(int(np.random.SeedSequence([run_seed, round_index]).generate_state(1)[0] >> 1))
    observations = env.reset()
    starts = np.ones(env.num_envs, dtype=bool)
    returns = env.unwrapped.returns  # type: ignore[attr-defined]
    for _ in range(MAX_EPISODE_STEPS):
        observations, _, starts, _ = env.step(actor(observations, starts))
        if len(returns) == env.num_envs:
            return float(np.mean(list(returns.values())))
    raise RuntimeError(f"An evaluation passed {MAX_EPISODE_STEPS:,} steps: set `env_kwargs: {{max_episode_steps: ...}}`.")


def greedy(model: BaseAlgorithm) -> Actor:
    state = None

    def act(observations: Any, starts: np.ndarray) -> np.ndarray:
        nonlocal state
        actions, state = model.predict(observations, state, starts, deterministic=True)
        return actions

    return act
