"""
The results folder. Each file is written atomically, and none holds a path.

    sweeps/<sweep>.json                   the cells that a sweep file asks for, and their labels
    runs/<env>/<key>-<seed>.json          one finished run; ``key`` is a digest of its settings
    teachers/<env>-<algo>-<key>/          a Zoo run folder, complete once it has ``teacher.json``
    failures/<key>-<seed>.txt             why a run failed, until it succeeds
    superseded/                           runs whose defaults or teacher have changed since
"""

import json
import os
import re
import time
from pathlib import Path
from typing import Any

import pandas as pd

from sb3_advice.common.saving import write_file

FORMAT_VERSION = 1
RUN_COLUMNS = ("sweep", "env", "condition", "seed", "key", "unit", "rule", "teacher_return")
#: A run may have no value for these, and a stored one need not have ``train_uncertainty`` at all.
OPTIONAL_COLUMNS = ("teacher_return", "train_return", "uncertainty", "train_uncertainty", "threshold")


def file_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_file(path, json.dumps({"format_version": FORMAT_VERSION, **content}, separators=(",", ":")).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is damaged. Delete it, and the sweep will write it again.") from None
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}, and this version of sb3_advice reads format {FORMAT_VERSION}.")
    return content


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)

    def run_path(self, env: str, key: str, seed: int) -> Path:
        return self.folder / "runs" / file_name(env) / f"{key}-{seed}.json"

    def run_paths(self, env: str, key: str) -> list[Path]:
        """:return: The finished runs of a cell, of any seed."""
        return list(self.run_path(env, key, 0).parent.glob(f"{key}-*.json"))

    def failure_path(self, name: str) -> Path:
        return self.folder / "failures" / f"{name}.txt"

    def teacher_folder(self, recipe: dict[str, Any], key: str) -> Path:
        return self.folder / "teachers" / file_name(f"{recipe['env']}-{recipe['algo']}-{key}")

    def manifest_path(self, sweep: str) -> Path:
        return self.folder / "sweeps" / f"{sweep}.json"

    def supersede(self, run: Path) -> None:
        target = self.folder / "superseded" / f"{run.stem}-{int(time.time())}.json"
        target.parent.mkdir(exist_ok=True)
        run.replace(target)

    def manifests(self) -> dict[str, list[dict[str, Any]]]:
        """:return: Each sweep's cells: ``env``, ``condition``, ``point``, ``key`` and ``seeds``."""
        paths = sorted((self.folder / "sweeps").glob("*.json"))
        if not paths:
            raise ValueError(f"{self.folder} holds no sweep. Give the folder that `sb3-advice sweep --out` wrote.")
        return {path.stem: read_json(path)["cells"] for path in paths}


def load_results(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """
    Load a results folder as one tidy table, with a row for each evaluation of each finished run.

    Grid values get a column each, named ``grid.<key>``. A run that two sweeps share appears under both.
    """
    store = Store(folder)
    rows = []
    for sweep, cells in store.manifests().items():
        for cell in cells:
            point = {f"grid.{key}": value for key, value in cell["point"].items()}
            for seed in cell["seeds"]:
                path = store.run_path(cell["env"], cell["key"], seed)
                if not path.is_file():
                    continue
                run = read_json(path)
                unit = "episode" if run["settings"]["episodes"] else "step"
                rule = (run["defaults"] | run["settings"]["hyperparams"]).get("rule")
                values = sweep, cell["env"], cell["condition"], seed, cell["key"], unit, rule, run["teacher_return"]
                labels = dict(zip(RUN_COLUMNS, values, strict=True)) | point
                curve = run["curve"]
                rows += [labels | dict(zip(curve, row, strict=True)) for row in zip(*curve.values(), strict=True)]
    if not rows:
        raise ValueError(f"{folder} holds no finished run.")
    table = pd.DataFrame(rows)
    return table.assign(**table.reindex(columns=OPTIONAL_COLUMNS).astype(float))
