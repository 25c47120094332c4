"""Batches from a replay buffer, one for each member."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from sb3_advice.common.observations import map_arrays, select

ZERO = np.float32(0)


class Batch(NamedTuple):
    """
    Each field starts with the axes ``(members, batch)``. Observations may be tensors; the rest is NumPy.

    :param discounts: What multiplies the next state's value: gamma to the number of steps, or 0 at a terminal state.
    :param rows: Where the next observations lie in the flattened buffer, if they are exactly what is stored there.
    """

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Any
    discounts: np.ndarray
    rows: np.ndarray | None = None

    def part(self, index: tuple[slice, slice]) -> "Batch":
        return Batch(*(select(field, index) for field in self[:5]))


def sample_batch(buffer: ReplayBuffer, shape: tuple[int, int], gamma: float, env: VecNormalize | None) -> Batch:
    """
    Draw transitions, with replacement.

    :param shape: ``(members, batch)``
    :param env: Normalises observations and rewards, if given.
    """
    if type(buffer) in (ReplayBuffer, NStepReplayBuffer) and not buffer.optimize_memory_usage and env is None:
        return _read_directly(buffer, shape, gamma)

    data = buffer.sample(shape[0] * shape[1], env=env)
    # A custom buffer's samples need not have this field.
    discounts = getattr(data, "discounts", None)
    discounts = (1 - data.dones) * (gamma if discounts is None else discounts)

    def deal(tensor: th.Tensor) -> th.Tensor:
        # Like cards, since a sample may be ordered: HER puts its real transitions first.
        return tensor.unflatten(0, shape[::-1]).transpose(0, 1)

    actions, rewards, discounts = (
        deal(column.flatten()).numpy(force=True) for column in (data.actions, data.rewards, discounts)
    )
    return Batch(
        map_arrays(deal, data.observations),
        actions.astype(np.intp),
        rewards,
        map_arrays(deal, data.next_observations),
        discounts,
    )


def _read_directly(buffer: ReplayBuffer, shape: tuple[int, int], gamma: float) -> Batch:
    """What a stock buffer's ``sample`` gives, at a quarter of the cost: no tensor is made."""
    rows = (np.random.random(shape) * (buffer.size() * buffer.n_envs)).astype(np.intp)
    if isinstance(buffer, NStepReplayBuffer):
        last_rows, rewards, discounts = _follow(buffer, rows)
    else:
        last_rows, rewards, discounts = rows, buffer.rewards.take(rows), np.float32(gamma)
    terminal = buffer.dones.take(last_rows) > buffer.timeouts.take(last_rows)
    return Batch(
        buffer.observations.reshape(-1, *buffer.obs_shape).take(rows, axis=0),
        buffer.actions.take(rows).astype(np.intp, copy=False),
        rewards,
        buffer.next_observations.reshape(-1, *buffer.obs_shape).take(last_rows, axis=0),
        np.where(terminal, ZERO, discounts),
        last_rows,
    )


@lru_cache(maxsize=8)
def _powers(gamma: float, n_steps: int) -> np.ndarray:
    return (gamma ** np.arange(n_steps + 1)).astype(np.float32)


def _follow(buffer: NStepReplayBuffer, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    """
    Follow each transition for ``n_steps``, or to the end of its episode, or to the newest step.

    :return: The last rows, the discounted sums of rewards, and gamma to the number of steps.
    """
    n_envs, powers = buffer.n_envs, _powers(buffer.gamma, buffer.n_steps)
    steps = np.arange(buffer.n_steps)
    ahead = rows[..., None] + steps * n_envs
    stops = buffer.dones.take(ahead, mode="wrap") > 0
    stops[..., -1] = True
    n_further = np.minimum(stops.argmax(axis=-1), (buffer.pos - 1 - rows // n_envs) % buffer.buffer_size)
    rewards = (buffer.rewards.take(ahead, mode="wrap") * (steps <= n_further[..., None])) @ powers[:-1]
    return (rows + n_further * n_envs) % buffer.dones.size, rewards, powers[1:].take(n_further)
