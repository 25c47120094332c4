"""Batches from a replay buffer, one for each member."""

from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from sb3_advice.common.observations import map_arrays


class Batch(NamedTuple):
    """
    Each field starts with the axes ``(members, batch)``. Observations may be tensors; the rest is NumPy.

    :param discounts: What multiplies the next state's value: gamma to the number of steps, or 0 at a terminal state.
    :param rows: Where the transitions lie in the flattened buffer, if they are exactly what is stored there.
    """

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Any
    discounts: np.ndarray
    rows: np.ndarray | None = None


def sample_batch(buffer: ReplayBuffer, shape: tuple[int, int], gamma: float, env: VecNormalize | None) -> Batch:
    """
    Draw transitions, with replacement.

    :param shape: ``(members, batch)``
    :param env: Normalises observations and rewards, if given.
    """
    if type(buffer) is ReplayBuffer and not buffer.optimize_memory_usage and env is None:
        return _read_directly(buffer, shape, gamma)

    data = buffer.sample(shape[0] * shape[1], env=env)
    # A custom buffer's samples need not have this field.
    discounts = getattr(data, "discounts", None)
    return Batch(
        map_arrays(lambda tensor: tensor.unflatten(0, shape), data.observations),
        data.actions.numpy(force=True).reshape(shape).astype(np.intp),
        data.rewards.numpy(force=True).reshape(shape),
        map_arrays(lambda tensor: tensor.unflatten(0, shape), data.next_observations),
        ((1 - data.dones) * (gamma if discounts is None else discounts)).numpy(force=True).reshape(shape),
    )


def _read_directly(buffer: ReplayBuffer, shape: tuple[int, int], gamma: float) -> Batch:
    """What the stock buffer's ``sample`` gives, at a quarter of the cost: no tensor is made."""
    rows = (np.random.random(shape) * (buffer.size() * buffer.n_envs)).astype(np.intp)
    terminal = buffer.dones.take(rows) > buffer.timeouts.take(rows)
    return Batch(
        buffer.observations.reshape(-1, *buffer.obs_shape).take(rows, axis=0),
        buffer.actions.take(rows).astype(np.intp, copy=False),
        buffer.rewards.take(rows),
        buffer.next_observations.reshape(-1, *buffer.obs_shape).take(rows, axis=0),
        ~terminal * np.float32(gamma),
        rows,
    )
