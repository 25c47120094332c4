import textwrap

import pytest

from sb3_advice.cli.main import main
from sb3_advice.experiments.sweep import workers

#: Runs of a few hundredths of a second.
TINY = """
defaults:
  seeds: 2
  episodes: 4
  eval_every: 2
  eval_episodes: 2
  conf_file: null
  policy: MlpPolicy
  n_timesteps: 100
  learning_starts: 10
  batch_size: 8
  buffer_size: 500
  policy_kwargs: {net_arch: [8]}
  env_kwargs: {max_episode_steps: 20}
  teacher: scripted
  rule: early
  budget: 15
  reuse: false
environments: [CartPole-v1]
"""


class InProcess:
    """Stands in for the worker processes, which take seconds to start."""

    def __init__(self, n_workers):
        pass

    def run(self, jobs):
        return ((index, workers.attempt(function, *arguments)) for index, (function, arguments) in enumerate(jobs))

    def close(self):
        pass


@pytest.fixture
def write_sweep(tmp_path):
    def write(conditions, name="tiny", head=TINY):
        path = tmp_path / f"{name}.yml"
        path.write_text(f"{head}conditions:\n{textwrap.indent(textwrap.dedent(conditions), '  ')}")
        return path

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def sweep(out):
    def run(path, *options, out=out):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(workers, "LocalWorkers", InProcess)
            return main(["sweep", str(path), "--out", str(out), *options])

    return run
