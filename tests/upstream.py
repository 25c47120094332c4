"""
Runs SB3's own DQN tests with ``AdvisedDQN`` in DQN's place, once for each head: ``python -m tests.upstream [HEAD ...]``.

It downloads the source distribution of the installed SB3, so it needs a package index. It is also the pytest plugin.
"""

import functools
import inspect
import os
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest

HEADS = ["varnet", "ensemble", "dropout", "ensemble_varnet", "None"]
#: Tests that may fail, by the start of their name, and why.
EXCLUDED = {
    "test_eval_callback_logs_are_written": "it opens the TensorBoard run DQN_1, and ours is called AdvisedDQN_1",
    "test_performance_her": "it depends on its one seed: SB3's own DQN passes on two of the seeds 0 to 4",
}


def pytest_configure():
    import stable_baselines3
    import stable_baselines3.dqn

    from sb3_advice import AdvisedDQN

    head = os.environ["SB3_ADVICE_HEAD"]
    # The tests count on DQN's own defaults.
    defaults = {name: parameter.default for name, parameter in inspect.signature(stable_baselines3.DQN).parameters.items()}
    defaults = {name: value for name, value in defaults.items() if value is not inspect.Parameter.empty}

    class DQN(AdvisedDQN):
        __init__ = functools.partialmethod(AdvisedDQN.__init__, **defaults, uncertainty=None if head == "None" else head)

    stable_baselines3.DQN = stable_baselines3.dqn.DQN = DQN


def pytest_collection_modifyitems(items):
    def uses_dqn(item):
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        return "DQN" in item.name if "model_class" in parameters else "DQN" in item.name + inspect.getsource(item.function)

    items[:] = filter(uses_dqn, items)
    for item in items:
        for name, reason in EXCLUDED.items():
            if item.name.startswith(name):
                item.add_marker(pytest.mark.xfail(reason=reason))


def main():
    with tempfile.TemporaryDirectory() as folder:
        requirement = f"stable-baselines3=={version('stable-baselines3')}"
        download = ["download", "-q", "--no-deps", "--no-binary", "stable-baselines3", "-d", folder, requirement]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
            archive.extractall(folder, [member for member in archive if "/tests/" in member.name], filter="data")
        (tests,) = Path(folder).glob("*/tests")
        files = [str(path) for path in sorted(tests.glob("test_*.py")) if "DQN" in path.read_text()]
        failed = []
        for head in sys.argv[1:] or HEADS:
            print(f"uncertainty={head}", flush=True)
            # By its own name, since SB3's tests are a package called `tests` too.
            environment = {**os.environ, "SB3_ADVICE_HEAD": head, "PYTHONPATH": str(Path(__file__).parent.resolve())}
            options = ["-p", "upstream", "-q", "-rsxf", "--tb=short", "--show-capture=no", "--disable-warnings"]
            if subprocess.run(
                [sys.executable, "-m", "pytest", *options, *files], cwd=tests.parent, env=environment
            ).returncode:
                failed.append(head)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
