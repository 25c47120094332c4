"""The student's copy of its teacher."""

from functools import partial
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from torch import nn

from sb3_advice.advice.reuse.encoding import encode, encode_tensors, n_features, standardizer
from sb3_advice.common.layers import StackedMlp
from sb3_advice.common.losses import cross_entropy_loss, softmax
from sb3_advice.common.runners import Runner, make_runner
from sb3_advice.common.type_aliases import Observations


class Imitator(nn.Module):
    """A small ensemble of classifiers that learns which action is advised where."""

    N_MEMBERS = 3
    NET_ARCH = (64, 64)
    BATCH_SIZE = 32
    LEARNING_RATE = 3e-3
    WEIGHT_DECAY = 1e-3
    NOISE = 0.05

    mean: th.Tensor
    gain: th.Tensor

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, seed: int = 0) -> None:
        super().__init__()
        self.observation_space = observation_space
        width = n_features(observation_space)
        with th.random.fork_rng(devices=[]):
            th.default_generator.manual_seed(seed)
            self.mlp = StackedMlp(self.N_MEMBERS, [width, *self.NET_ARCH, spaces.flatdim(action_space)])
        self.register_buffer("mean", th.zeros(width))
        self.register_buffer("gain", th.ones(width))
        self.optimizer = th.optim.Adam(self.mlp.parameters(), self.LEARNING_RATE, weight_decay=self.WEIGHT_DECAY)
        self._runner: Runner | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_runner": None}

    @property
    def runner(self) -> Runner:
        if self._runner is None or not self._runner.is_current(self.optimizer):
            self._runner = make_runner(self.mlp, self.optimizer)
        return self._runner

    def features(self, observations: Observations) -> np.ndarray:
        return (encode(observations, self.observation_space) - self.mean.numpy(force=True)) * self.gain.numpy(force=True)

    def forward(self, observations: th.Tensor | dict[str, th.Tensor]) -> th.Tensor:
        features = (encode_tensors(observations, self.observation_space) - self.mean) * self.gain
        return self.mlp(features[None]).sum(0).argmax(-1)

    def act(self, observations: Observations) -> np.ndarray:
        return self.runner.predict(self.features(observations)[None]).sum(0).argmax(-1)

    def doubt(self, observations: Observations) -> np.ndarray:
        return 1 - softmax(self.runner.predict(self.features(observations)[None])).mean(0).max(-1)

    def standardize(self, observations: Observations) -> None:
        mean, gain = standardizer(encode(observations, self.observation_space), self.observation_space)
        self.mean.copy_(th.from_numpy(mean))
        self.gain.copy_(th.from_numpy(gain))

    def fit(self, observations: Observations, actions: np.ndarray, n_updates: int, rng: np.random.Generator) -> None:
        self.standardize(observations)
        features, runner = self.features(observations), self.runner
        for rows in rng.integers(len(actions), size=(n_updates, self.N_MEMBERS, self.BATCH_SIZE)):
            inputs = features[rows]
            inputs += self.NOISE * rng.standard_normal(inputs.shape, dtype=np.float32)
            runner.update(inputs, partial(cross_entropy_loss, labels=actions[rows]))
