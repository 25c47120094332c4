"""The ensemble's forward pass as the planner needs it: many rows, few inputs and outputs, and no gradient."""

import torch as th
from torch import nn
from torch.nn import functional as F

from sb3_advice.common.layers import StackedMlp

#: Multiply-adds in one member's pass from which oneDNN's faster kernels make up for the cost of calling them.
MIN_ONEDNN_WORKLOAD = 10_000_000


class ColumnMlp:
    """
    Runs a ``StackedMlp`` on columns: ``(members, inputs, batch)`` to ``(members, outputs, batch)``.

    The planner's sums over a state's few dimensions then run along contiguous memory, which is several times faster.
    Make a new one when the weights have changed.

    :param batch_size: How many columns each member will get.
    """

    def __init__(self, mlp: StackedMlp, batch_size: int) -> None:
        parameters = [parameter.detach() for parameter in mlp.layers.parameters()]
        *self.hidden, self.last = zip(parameters[::2], (bias.mT for bias in parameters[1::2]), strict=True)
        is_swish = mlp.activation_fn is nn.SiLU
        self.activations = [_swish_in_place if is_swish else activation for activation in mlp.activations]
        self.workload = batch_size * sum(weight[0].numel() for weight in parameters[::2])
        self.uses_onednn = (
            is_swish and parameters[0].is_cpu and self.workload >= MIN_ONEDNN_WORKLOAD and th.backends.mkldnn.is_available()
        )
        if self.uses_onednn:
            pack = th.ops.mkldnn._reorder_linear_weight
            self.members = [
                [(pack(weight[member], batch_size), bias[member, :, 0]) for weight, bias in self.hidden]
                for member in range(len(parameters[0]))
            ]

    def __call__(self, inputs: th.Tensor) -> th.Tensor:
        if self.uses_onednn:
            return th.stack([self._run_member(member, columns) for member, columns in enumerate(inputs)])
        for (weight, bias), activation in zip(self.hidden, self.activations, strict=True):
            inputs = activation(th.baddbmm(bias, weight, inputs))
        return th.baddbmm(self.last[1], self.last[0], inputs)

    def _run_member(self, member: int, columns: th.Tensor) -> th.Tensor:
        rows = columns.T.contiguous()
        for weight, bias in self.members[member]:
            # The kernel that torch.compile would choose: product, bias and swish in one pass.
            rows = th.ops.mkldnn._linear_pointwise(rows, weight, bias, "swish", [], "")
        return th.addmm(self.last[1][member], self.last[0][member], rows.T)


def _swish_in_place(hidden: th.Tensor) -> th.Tensor:
    return F.silu(hidden, inplace=True)
