import shlex
from pathlib import Path

import pytest

from sb3_advice.cli.main import main

CONFIG = """
default:
  n_timesteps: 200
  policy: MlpPolicy
  policy_kwargs: {net_arch: [8]}
  buffer_size: 5000
  batch_size: 8
  learning_starts: 20
  train_freq: 10
  exploration_fraction: 0.5
"""


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder with a small `tiny.yml`."""
    monkeypatch.chdir(tmp_path)
    Path("tiny.yml").write_text(CONFIG)
    return lambda line: main(shlex.split(line))


@pytest.fixture
def train(cli):
    def train(flags="", algo="advised_dqn"):
        return cli(f"train --algo {algo} -conf tiny.yml --seed 0 --eval-freq -1 --verbose 0 {flags}")

    return train


@pytest.fixture
def load():
    def load(run_id=1, algo="advised_dqn", name="CartPole-v1"):
        from rl_zoo3 import ALGOS

        return ALGOS[algo].load(f"logs/{algo}/CartPole-v1_{run_id}/{name}.zip")

    return load
