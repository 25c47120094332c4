"""What the Q-values learn towards."""

import numpy as np


def next_values(target_q_values: np.ndarray, online_q_values: np.ndarray | None = None) -> np.ndarray:
    """
    :param target_q_values: The target network's values of the next states, ``(members, batch, n_actions)``.
    :param online_q_values: The Q-network's, to let it choose the action, as in Double DQN (van Hasselt et al. 2016).
    :return: The next states' values, ``(members, batch)``.
    """
    if online_q_values is None:
        # NumPy reduces a short last axis slowly.
        return np.ascontiguousarray(target_q_values.transpose(2, 0, 1)).max(axis=0)
    return np.take_along_axis(target_q_values, online_q_values.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]
