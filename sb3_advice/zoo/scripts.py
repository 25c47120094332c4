"""Running the Zoo's own scripts with our algorithms and our experiment manager."""

import runpy
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

from sb3_advice.zoo.registry import ALGORITHMS, register


class Script(NamedTuple):
    """
    :param module: The Zoo's module that does the work.
    :param help: Its line in ``sb3-advice --help``.
    :param plays: Whether it loads a trained agent only to act.
    """

    module: str
    help: str
    plays: bool = False


SCRIPTS = {
    "train": Script("rl_zoo3.train", "Train or tune a teacher (--algo dqn) or a student (--algo advised_dqn)."),
    "enjoy": Script("rl_zoo3.enjoy", "Play a trained agent.", plays=True),
    "record_video": Script("rl_zoo3.record_video", "Record a video of a trained agent.", plays=True),
    "plot_train": Script("rl_zoo3.plots.plot_train", "Plot the training return of each run."),
    "all_plots": Script("rl_zoo3.plots.all_plots", "Plot and tabulate evaluations, averaged over runs."),
    "plot_from_file": Script("rl_zoo3.plots.plot_from_file", "Plot a file that all_plots wrote."),
}


def run_script(name: str, arguments: Sequence[str]) -> None:
    """
    Run one of ``SCRIPTS`` in this process.

    :param name: The script, such as ``"train"``.
    :param arguments: Its command-line arguments.
    """
    from unittest.mock import patch

    import gymnasium as gym
    from rl_zoo3 import ALGOS

    from sb3_advice.zoo.manager import AdviceExperimentManager
    from sb3_advice.zoo.runs import check_pooled_runs
    from sb3_advice.zoo.settings import StoreSettings

    register()
    script = SCRIPTS[name]
    if name == "all_plots":
        check_pooled_runs(arguments)
    with ExitStack() as stack:
        if script.plays:
            # Look where `train` writes, unless a later -f says otherwise. The Zoo's default downloads another agent.
            arguments = ["--folder", "logs", *arguments]
            # The Zoo spares the replay buffer only for the names that it knows.
            loaders = {algo: SimpleNamespace(load=partial(ALGOS[algo].load, buffer_size=1)) for algo in ALGORITHMS}
            stack.enter_context(patch.dict(ALGOS, loaders))
        stack.enter_context(patch.object(sys, "argv", [f"sb3-advice {name}", *arguments]))
        stack.enter_context(patch("rl_zoo3.exp_manager.ExperimentManager", AdviceExperimentManager))
        stack.enter_context(patch("rl_zoo3.utils.StoreDict", StoreSettings))
        # `rl_zoo3.plots` imports its scripts, which is harmless here.
        warnings.filterwarnings("ignore", message=".*found in sys.modules", module="runpy")
        try:
            runpy.run_module(script.module, run_name="__main__")
        except (AssertionError, ImportError, gym.error.Error) as error:
            # The Zoo checks input with `assert` and imports what users name. An error with no message keeps its traceback.
            if not str(error):
                raise
            raise ValueError(str(error)) from error
