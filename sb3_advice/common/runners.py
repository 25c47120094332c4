"""
Two ways to run a stacked network. Both take and give NumPy arrays, so that targets and losses are written once.

A loss states its own gradient, and the runner carries that back: by autograd for any network,
or by hand for a ReLU perceptron on the CPU, where autograd's bookkeeping costs more than the arithmetic.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch as th
from torch import nn

from sb3_advice.common.flat_adam import FlatAdam
from sb3_advice.common.layers import StackedMlp
from sb3_advice.common.observations import map_arrays
from sb3_advice.common.type_aliases import Loss


class Runner(ABC):
    """Runs and trains one network. ``inputs``, ``mask`` and ``n_members`` are as in ``StackedMlp.forward``."""

    optimizer: th.optim.Optimizer | None

    @abstractmethod
    def predict(self, inputs: Any, mask: np.ndarray | None = None, n_members: int | None = None) -> np.ndarray:
        """:return: The network's outputs in evaluation mode."""

    @abstractmethod
    def update(self, inputs: Any, loss_fn: Loss, mask: np.ndarray | None = None, max_grad_norm: float | None = None) -> float:
        """
        Take one step of the optimizer.

        :param loss_fn: Maps the network's outputs to the loss and its gradient.
        :return: The loss before the step.
        """

    def is_current(self, optimizer: th.optim.Optimizer | None) -> bool:
        """:return: Whether this runner still stands for its network and ``optimizer``."""
        return optimizer is self.optimizer


class AutogradRunner(Runner):
    """
    Works with any network, optimizer and device.

    :param network: Called like a ``StackedMlp``.
    :param optimizer: Not needed to predict.
    :param forward: The method of ``network`` to call in its place.
    """

    def __init__(
        self, network: nn.Module, optimizer: th.optim.Optimizer | None = None, forward: Callable[..., th.Tensor] | None = None
    ) -> None:
        self.network = network
        self.forward = forward or network
        self.optimizer = optimizer
        self.parameters = list(network.parameters())

    def _forward(self, training: bool, inputs: Any, mask: np.ndarray | None, n_members: int | None) -> th.Tensor:
        if self.network.training != training:
            self.network.train(training)
        with th.set_grad_enabled(training):
            return self.forward(
                map_arrays(self._to_tensor, inputs), None if mask is None else self._to_tensor(mask), n_members
            )

    def _to_tensor(self, array: np.ndarray | th.Tensor) -> th.Tensor:
        return th.as_tensor(array, device=self.parameters[0].device)

    def predict(self, inputs: Any, mask: np.ndarray | None = None, n_members: int | None = None) -> np.ndarray:
        return self._forward(False, inputs, mask, n_members).cpu().numpy()

    def update(self, inputs: Any, loss_fn: Loss, mask: np.ndarray | None = None, max_grad_norm: float | None = None) -> float:
        assert self.optimizer is not None
        outputs = self._forward(True, inputs, mask, None)
        loss, gradient = loss_fn(outputs.numpy(force=True))
        self.optimizer.zero_grad()
        outputs.backward(self._to_tensor(gradient))
        if max_grad_norm is not None:
            nn.utils.clip_grad_norm_(self.parameters, max_grad_norm)
        self.optimizer.step()
        return loss


@lru_cache(maxsize=32)
def _filled(shape: tuple[int, ...], value: float) -> np.ndarray:
    return np.full(shape, value, dtype=np.float32)


class FusedRunner(Runner):
    """
    Runs a ReLU perceptron on NumPy views of its parameters, with no autograd graph.

    :param mlp: One that ``supports`` accepts. It stays an ordinary module, whose parameters this runner shares.
    :param optimizer: Not needed to predict.
    """

    #: NumPy's ``maximum`` is four times as fast against an array of zeros as against 0. Larger arrays are not worth keeping.
    MAX_ZEROS = 2**18

    def __init__(self, mlp: StackedMlp, optimizer: th.optim.Optimizer | None = None) -> None:
        self.optimizer = optimizer
        parameters = list(mlp.parameters())
        if optimizer is not None:
            self.adam = FlatAdam(optimizer)
            self._optimizer_state = optimizer.state
            gradients = [parameter.grad.numpy() for parameter in parameters if parameter.grad is not None]
            self.gradients = list(zip(gradients[::2], gradients[1::2], strict=True))
        values = [parameter.detach().numpy() for parameter in parameters]
        self.layers = list(zip(values[::2], values[1::2], strict=True))
        self._tables = [layer._parameters for layer in mlp.layers]
        self._made_for = self._identify()

    @staticmethod
    def supports(mlp: StackedMlp, optimizer: th.optim.Optimizer | None = None) -> bool:
        parameters = list(mlp.parameters())
        return (
            all(type(activation) is nn.ReLU for activation in mlp.activations)
            and all(parameter.is_cpu and parameter.dtype == th.float32 for parameter in parameters)
            and (optimizer is None or FlatAdam.supports(optimizer, parameters))
        )

    def _identify(self) -> list[tuple[int, bool]]:
        return [(tensor.data_ptr(), tensor.requires_grad) for table in self._tables for tensor in table.values()]

    def is_current(self, optimizer: th.optim.Optimizer | None) -> bool:
        # Moving, copying or freezing the module, or loading the optimizer, would leave the views behind.
        return (
            optimizer is self.optimizer
            and (optimizer is None or optimizer.state is self._optimizer_state)
            and self._identify() == self._made_for
        )

    def _forward(self, inputs: np.ndarray, mask: np.ndarray | None, n_members: int | None) -> list[np.ndarray]:
        """:return: Each layer's input, and then the output."""
        layers = self.layers if n_members is None else [(weight[:n_members], bias[:n_members]) for weight, bias in self.layers]
        trace = [inputs]
        for weight, bias in layers[:-1]:
            hidden = trace[-1] @ weight
            hidden += bias
            trace.append(np.maximum(hidden, _filled(hidden.shape, 0) if hidden.size <= self.MAX_ZEROS else 0, out=hidden))
        if mask is not None:
            trace[-1] = trace[-1] * mask
        weight, bias = layers[-1]
        trace.append(trace[-1] @ weight + bias)
        return trace

    def predict(self, inputs: np.ndarray, mask: np.ndarray | None = None, n_members: int | None = None) -> np.ndarray:
        return self._forward(inputs, mask, n_members)[-1]

    def update(
        self, inputs: np.ndarray, loss_fn: Loss, mask: np.ndarray | None = None, max_grad_norm: float | None = None
    ) -> float:
        trace = self._forward(inputs, mask, None)
        loss, gradient = loss_fn(trace.pop())
        ones = _filled((1, inputs.shape[1]), 1)
        for depth in reversed(range(len(self.layers))):
            layer_input = trace[depth]
            weight_gradient, bias_gradient = self.gradients[depth]
            np.matmul(layer_input.mT, gradient, out=weight_gradient)
            np.matmul(ones, gradient, out=bias_gradient)
            if depth > 0:
                gradient = gradient @ self.layers[depth][0].mT
                gradient *= layer_input > 0
                if mask is not None and depth == len(self.layers) - 1:
                    gradient *= mask
        self.adam.step(max_grad_norm)
        return loss


def make_runner(mlp: StackedMlp, optimizer: th.optim.Optimizer | None = None) -> Runner:
    """:return: The fastest runner that suits ``mlp`` and ``optimizer``. It takes float32 inputs."""
    return FusedRunner(mlp, optimizer) if FusedRunner.supports(mlp, optimizer) else AutogradRunner(mlp, optimizer)
