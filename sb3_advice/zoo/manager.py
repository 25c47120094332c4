"""The one subclass of the Zoo's experiment manager."""

import argparse
from collections import OrderedDict
from typing import Any

from rl_zoo3.exp_manager import ExperimentManager

from sb3_advice.zoo.registry import CONFIG_DIR
from sb3_advice.zoo.settings import with_numbers


class AdviceExperimentManager(ExperimentManager):
    """Takes the arguments of the Zoo's manager. With no ``config`` it reads ours, if we have one for ``algo``."""

    def __init__(
        self, args: argparse.Namespace, algo: str, *positional: Any, config: str | None = None, **kwargs: Any
    ) -> None:
        ours = CONFIG_DIR / f"{algo}.yml"
        super().__init__(args, algo, *positional, config=config or (str(ours) if ours.is_file() else None), **kwargs)

    def read_hyperparameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        settings = with_numbers(super().read_hyperparameters()[0])
        return settings, OrderedDict(sorted(settings.items()))
