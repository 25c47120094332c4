"""A rule's network goes into a checkpoint as plain arrays, which open whatever becomes of its classes or of torch's."""

import numpy as np
import torch as th
from torch import nn

Weights = dict[str, np.ndarray]


def get_weights(network: nn.Module) -> Weights:
    return {name: tensor.numpy().copy() for name, tensor in network.state_dict().items()}


def set_weights(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict({name: th.tensor(array) for name, array in weights.items()})
