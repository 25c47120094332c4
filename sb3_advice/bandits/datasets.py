"""The six tasks of Malik et al. (2019), by name."""

import os
from collections.abc import Collection

import pandas as pd

from sb3_advice.bandits.tasks import LinearTask, MushroomTask, TableTask, Task, sample_rows
from sb3_advice.common.checks import check_name
from sb3_advice.common.tables import read_table

GENERATED = {
    "linear": LinearTask(lambda rng, shape: rng.normal(0, 0.5, shape)),
    "beta": LinearTask(lambda rng, shape: rng.beta(0.5, 2, shape) - 0.2),
}
#: The label column of each UCI set.
LABELS = {"mushroom": "class", "covertype": "cover_type", "adult": "occupation", "census": "dOccup"}
TASKS = (*GENERATED, *LABELS)


def load_task(
    name: str, csv: str | os.PathLike[str] | None = None, label: str | None = None, drop: Collection[str] = ()
) -> Task:
    """
    :param name: One of ``TASKS``.
    :param csv: A copy of the UCI set. Without one, it is downloaded.
    :param label: The label column, where the copy names it otherwise.
    :param drop: Columns that are not features.
    """
    check_name("task", name, TASKS)
    if name in GENERATED:
        if csv or label or drop:
            raise ValueError(f"The task {name!r} is generated: it takes no file and no columns.")
        return GENERATED[name]
    table = fetch(name) if csv is None else read_table(csv)
    label = label or LABELS[name]
    if name == "mushroom":
        return MushroomTask(table, label, drop)
    if name == "census":
        return TableTask(table, label, [*drop, *table.filter(regex="(?i)^caseid$")], categorical=True)
    return TableTask(table, label, drop)


def fetch(name: str) -> pd.DataFrame:
    """Download a UCI set, and return its cells as text. scikit-learn keeps its three in ``~/scikit_learn_data``."""
    from sklearn import datasets

    try:
        if name == "covertype":
            frame = datasets.fetch_covtype(as_frame=True).frame
        elif name == "census":
            from ucimlrepo import fetch_ucirepo

            frame = fetch_ucirepo(id=116).data.original
        else:
            frame = datasets.fetch_openml(name, version={"mushroom": 1, "adult": 2}[name], as_frame=True).frame
    except ModuleNotFoundError as error:
        raise ValueError(
            f"Downloading {name!r} needs `pip install {error.name}`. Or name a CSV copy of it instead."
        ) from error
    except Exception as error:  # The fetchers share no base class of errors.
        raise OSError(f"Could not download {name!r} ({error}). Name a CSV copy of it instead.") from error
    return sample_rows(frame).astype(object).fillna("").map(str)
