"""Imagining what sequences of actions lead to, by sending particles through the ensemble."""

import numpy as np
import torch as th
from torch.nn import functional as F

from sb3_advice.calibration.distributions import GAUSSIAN
from sb3_advice.calibration.dynamics import DynamicsEnsemble, match_moments
from sb3_advice.common.losses import MIN_VARIANCE
from sb3_advice.pets.inference import ColumnMlp

PROPAGATIONS = ("tsinf", "ts1", "ds")


def expected_returns(rewards: np.ndarray, terminations: np.ndarray | None, gamma: float) -> np.ndarray:
    """
    :param rewards: ``(horizon, n_particles, population)``
    :param terminations: Their chances, in the same shape. The step that terminates still pays.
    :return: The mean over particles, ``(population,)``.
    """
    weights = (gamma ** np.arange(len(rewards), dtype=np.float32))[:, None, None]
    if terminations is not None:
        survival = np.ones_like(rewards)
        for step in range(1, len(rewards)):
            survival[step] = survival[step - 1] * (1 - terminations[step - 1])
        # A particle may run off to infinity once its episode is over.
        rewards = np.where(survival > 0, rewards * survival, 0)
    return (weights * rewards).sum(axis=0).mean(axis=0)


class Simulator:
    """
    Make a new one when the model has changed.

    Every sequence of a population meets the same random errors and the same members. That leaves each one's distribution of
    returns as it is, takes most of the luck out of their ranking, and makes sampling almost free, calibrated or not.

    :param propagation: ``"tsinf"`` keeps each particle with one member, ``"ts1"`` gives it a random one at each step, and
        ``"ds"`` samples the Gaussian with the whole ensemble's moments.
    :param calibrate: Draw the errors from the model's recalibration, not from a Gaussian.
    """

    def __init__(
        self, model: DynamicsEnsemble, propagation: str, n_particles: int, population_size: int, calibrate: bool
    ) -> None:
        self.model, self.propagation = model, propagation
        self.errors = model.errors if calibrate else GAUSSIAN
        # Particles are laid out as (groups, particles of a group). A group goes to one member or, under DS, to all.
        self.n_groups = 1 if propagation == "ds" else model.n_members
        self.group_size = n_particles // self.n_groups
        self.mlp = ColumnMlp(model.mlp, self.group_size * population_size)
        self.input_gain = model.inputs.gain[:, None, None]
        self.input_offset = -model.inputs.mean[:, None, None] * self.input_gain
        self.change_mean, self.change_std = model.targets.mean[:-1, None, None], model.targets.std[:-1, None, None]

    def __call__(self, state: th.Tensor, actions: th.Tensor, rng: np.random.Generator) -> tuple[th.Tensor, th.Tensor]:
        """
        :param state: ``(n_states,)``
        :param actions: ``(horizon, n_actions, population)``
        :return: The states, ``(n_states, horizon + 1, n_particles, population)``, and the rewards that the model expects,
            ``(horizon, n_particles, population)``.
        """
        model, n_states = self.model, self.model.n_states
        horizon, n_actions, population = actions.shape
        columns = (self.group_size, population)
        errors = self.errors.sample(rng, (horizon, self.n_groups, self.group_size, n_states))
        noise = th.from_numpy(errors).to(state).mT[..., None]
        # Each step's state, and then its action.
        trace = state.new_empty(horizon + 1, self.n_groups, n_states + n_actions, *columns)
        trace[:-1, :, n_states:] = actions[:, None, :, None]
        states = trace[:, :, :n_states]
        states[0] = state[:, None, None]
        state_at, rewards = states.unbind(), []
        for step, (inputs, error) in enumerate(zip(trace[:-1].unbind(), noise.unbind(), strict=True)):
            outputs = self._predict(th.addcmul(self.input_offset, inputs, self.input_gain), rng)
            means, reward, raw_variances, _ = outputs.split_with_sizes([n_states, 1, n_states, 1], dim=1)
            variances = F.softplus(raw_variances).add_(MIN_VARIANCE)
            if self.propagation == "ds":
                means, variances = match_moments(means, variances)
            changes = th.addcmul(means, variances.sqrt_(), error)
            th.addcmul(state_at[step] + self.change_mean, changes, self.change_std, out=state_at[step + 1])
            rewards.append(reward)
        expected = th.stack(rewards).mean(dim=1, keepdim=True) if self.propagation == "ds" else th.stack(rewards)
        return (
            states.movedim(2, 0).reshape(n_states, horizon + 1, -1, population),
            expected.flatten(1, 3) * model.targets.std[-1] + model.targets.mean[-1],
        )

    def _predict(self, inputs: th.Tensor, rng: np.random.Generator) -> th.Tensor:
        n_members, columns = self.model.n_members, inputs.flatten(2)
        if self.propagation == "ts1":
            order = th.from_numpy(rng.permutation(n_members))
            outputs = self.mlp(columns[order])[order.argsort()]
        else:
            outputs = self.mlp(columns.expand(n_members, -1, -1))
        return outputs.view(n_members, -1, *inputs.shape[2:])
