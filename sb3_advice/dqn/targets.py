"""What the Q-values learn towards."""

from collections.abc import Callable

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from sb3_advice.dqn.networks import StackedQNetwork

#: Multiply-adds in a forward pass from which looking targets up is quicker than computing them.
MIN_CACHED_WORKLOAD = 1_500_000


def next_values(target_q_values: np.ndarray, online_q_values: np.ndarray | None = None) -> np.ndarray:
    """
    :param target_q_values: The target network's values of the next states, ``(members, batch, n_actions)``.
    :param online_q_values: The Q-network's, to let it choose the action, as in Double DQN (van Hasselt et al. 2016).
    :return: The next states' values, ``(members, batch)``.
    """
    if online_q_values is None:
        # NumPy reduces a short last axis slowly.
        return np.maximum.reduce(target_q_values.transpose(2, 0, 1).copy())
    return np.take_along_axis(target_q_values, online_q_values.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]


class TargetCache:
    """
    The target network's values for the buffer's next states, each computed once until the network or the row changes.

    It holds whole rows of Q-values, so Double DQN reads it too. Batches that are normalised or relabelled
    have no ``rows``, and pass it by.
    """

    #: Most numbers held, so that a large action space cannot outgrow the buffer. Rows beyond share slots.
    MAX_VALUES = 2**23

    def __init__(self, buffer: ReplayBuffer, network: StackedQNetwork) -> None:
        self.buffer = buffer
        self.network = network
        n_members, n_actions = network.head.n_acting, int(network.action_space.n)
        self._n_rows = buffer.buffer_size * buffer.n_envs
        self._n_slots = min(self._n_rows, max(self.MAX_VALUES // (n_members * n_actions), 1))
        self._members = np.arange(n_members)[:, None]
        self._values = np.empty((n_members, self._n_slots, n_actions), dtype=np.float32)
        # A slot is good for a row while its tag is `_epoch + row`, so that raising `_epoch` empties them all at once.
        self._tags = np.zeros((n_members, self._n_slots), dtype=np.int64)
        self._epoch = self._n_rows
        self._position = buffer.pos
        self._fingerprint = b""

    def on_step(self, target_changed: bool) -> None:
        """Forget what the last step made stale."""
        written, self._position = self._position, self.buffer.pos
        if target_changed or self._position != (written + 1) % self.buffer.buffer_size:
            self._epoch += self._n_rows
        for row in range(written * self.buffer.n_envs, (written + 1) * self.buffer.n_envs):
            self._tags[:, row % self._n_slots] = 0

    def q_values(self, rows: np.ndarray, observations: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """
        :param rows: ``(members, batch)``
        :param observations: The next observations in those rows.
        :param compute: Runs the target network.
        :return: What ``compute(observations)`` gives.
        """
        # A callback may have set the parameters, or added to the buffer.
        fingerprint = self.network.mlp.layers[-1].get_parameter("bias").numpy(force=True).tobytes()
        if fingerprint != self._fingerprint or self._position != self.buffer.pos:
            self._fingerprint = fingerprint
            self._epoch += self._n_rows

        members, slots, tags = self._members, rows % self._n_slots, rows + self._epoch
        values = self._values[members, slots]
        known = self._tags[members, slots] == tags
        # Members run as one product, so each computes as many rows as the one that misses most.
        n_missing = rows.shape[1] - known.sum(axis=1).min()
        if n_missing:
            missing = members, known.argsort(axis=1)[:, :n_missing]
            values[missing] = self._values[members, slots[missing]] = compute(observations[missing])
            self._tags[members, slots[missing]] = tags[missing]
        return values
