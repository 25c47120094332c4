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

#: Picking out a layer's live units pays from this many weights, and up to this share of live units.
MIN_SPARSE_WEIGHTS = 160 * 160
MAX_SPARSE_SHARE = 0.75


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


def _carry_back(
    gradient: np.ndarray, inputs: np.ndarray, weight: np.ndarray, weight_gradient: np.ndarray, active: np.ndarray | None
) -> np.ndarray:
    """
    The backward pass of a stacked linear layer. Fills ``weight_gradient``.

    :param gradient: For the layer's outputs, ``(members, batch, out_features)``.
    :param active: Where the ReLU after the layer fired, in the same shape, if there is one.
    :return: The gradient for ``inputs``.
    """
    live = active.any(axis=1) if active is not None and weight[0].size >= MIN_SPARSE_WEIGHTS else None
    if live is None or np.count_nonzero(live) > MAX_SPARSE_SHARE * live.size:
        np.matmul(gradient.mT, inputs, out=weight_gradient)
        return gradient @ weight

    # In a wide Q-network about half of the units fire nowhere in a batch. Their gradient is exactly 0, so skip them.
    input_gradient = np.empty_like(inputs)
    weight_gradient.fill(0)
    for member in range(len(weight)):
        (units,) = live[member].nonzero()
        live_gradient = gradient[member].take(units, axis=1)
        weight_gradient[member, units] = live_gradient.T @ inputs[member]
        np.matmul(live_gradient, weight[member].take(units, axis=0), out=input_gradient[member])
    return input_gradient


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
            hidden = trace[-1] @ weight.mT
            hidden += bias
            trace.append(np.maximum(hidden, _filled(hidden.shape, 0) if hidden.size <= self.MAX_ZEROS else 0, out=hidden))
        if mask is not None:
            trace[-1] = trace[-1] * mask
        weight, bias = layers[-1]
        trace.append(trace[-1] @ weight.mT + bias)
        return trace

    def predict(self, inputs: np.ndarray, mask: np.ndarray | None = None, n_members: int | None = None) -> np.ndarray:
        return self._forward(inputs, mask, n_members)[-1]

    def update(
        self, inputs: np.ndarray, loss_fn: Loss, mask: np.ndarray | None = None, max_grad_norm: float | None = None
    ) -> float:
        trace = self._forward(inputs, mask, None)
        loss, gradient = loss_fn(trace.pop())
        ones, active = _filled((1, inputs.shape[1]), 1), None
        for depth in range(len(self.layers) - 1, -1, -1):
            weight, layer_input = self.layers[depth][0], trace[depth]
            weight_gradient, bias_gradient = self.gradients[depth]
            np.matmul(ones, gradient, out=bias_gradient)
            if depth == 0:
                np.matmul(gradient.mT, layer_input, out=weight_gradient)
                break
            gradient = _carry_back(gradient, layer_input, weight, weight_gradient, active)
            active = layer_input > 0
            gradient *= active
            if mask is not None and depth == len(self.layers) - 1:
                gradient *= mask
        self.adam.step(max_grad_norm)
        return loss


def make_runner(mlp: StackedMlp, optimizer: th.optim.Optimizer | None = None) -> Runner:
    """:return: The fastest runner that suits ``mlp`` and ``optimizer``. It takes float32 inputs."""
    return FusedRunner(mlp, optimizer) if FusedRunner.supports(mlp, optimizer) else AutogradRunner(mlp, optimizer)


class RunnerCache:
    """
    Call it with an optimizer, or none, for a runner that is current. It can be copied and pickled; a runner cannot.

    :param make: Builds a runner for an optimizer.
    """

    def __init__(self, make: Callable[[th.optim.Optimizer | None], Runner]) -> None:
        self.make = make
        self._runner: Runner | None = None

    def __call__(self, optimizer: th.optim.Optimizer | None = None) -> Runner:
        if self._runner is None or not self._runner.is_current(optimizer):
            self._runner = self.make(optimizer)
        return self._runner

    def __getstate__(self) -> dict[str, Any]:
        return {"make": self.make, "_runner": None}
