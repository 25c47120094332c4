"""Reading a sweep file and expanding it into layers of settings. Nothing in the file is evaluated."""

import difflib
import itertools
import math
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from sb3_advice.common.checks import check_count, check_name

FORMAT_VERSION = 1
MAX_RUNS = 100_000
MAX_FILE_BYTES = 200_000
#: Aliases can make a short file hold billions of values.
MAX_VALUES = 200_000

#: What a condition with ``inherit: false`` still takes from the defaults and its environment.
PROTOCOL_KEYS = ("seeds", "episodes", "eval_every", "eval_episodes", "env_kwargs", "teacher")

Settings = dict[str, Any]


class SweepLoader(yaml.SafeLoader):
    """Safe YAML in which ``1e-4`` is a number and a key may not appear twice."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, Hashable):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"duplicate key {key.value!r}", problem_mark=key.start_mark)
                seen.add(key.value)
        return node


SweepLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


@dataclass(frozen=True)
class Entry:
    """One condition on one environment, before its grid is expanded."""

    env: str
    condition: str
    settings: Settings
    grid: dict[str, list[Any]]
    seeds: list[int]

    @property
    def n_runs(self) -> int:
        return len(self.seeds) * math.prod(len(values) for values in self.grid.values())

    def points(self) -> Iterator[Settings]:
        for values in itertools.product(*self.grid.values()):
            yield dict(zip(self.grid, values, strict=True))


def whole_numbers(value: Any) -> Any:
    """``1e3``, ``1000.0`` and ``1000`` are one setting."""
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def load_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return yaml.load(file, SweepLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"Cannot read {path}: {' '.join(str(error).split())}") from None


def read_sweep(path: Path) -> list[Entry]:
    """Read a sweep file and those that it extends. Paths in the result are absolute."""
    documents = _read_documents(path, ())
    environments, conditions = (
        next((list(document[section]) for document in reversed(documents) if document[section]), [])
        for section in ("environments", "conditions")
    )
    if not environments or not conditions:
        raise ValueError(f"{path} must name at least one entry under `environments` and one under `conditions`.")
    known_environments = {env for document in documents for env in document["environments"]}
    for document in documents:
        for name, condition in document["conditions"].items():
            for env in condition.get("environments", {}):
                check_name(f"environment, in condition {name!r},", env, sorted(known_environments))

    entries, n_runs = [], 0
    for env, condition in itertools.product(environments, conditions):
        entries.append(_merge_layers(documents, env, condition))
        n_runs += entries[-1].n_runs
        if n_runs > MAX_RUNS:
            raise ValueError(f"{path} asks for at least {n_runs:,} runs, and a sweep holds at most {MAX_RUNS:,}.")
    return entries


def _read_documents(path: Path, children: tuple[Path, ...]) -> list[Settings]:
    """:return: The file's sections, after those of the files that it extends."""
    if path.resolve() in children:
        raise ValueError(f"{path} extends itself.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is too large: a sweep file holds at most {MAX_FILE_BYTES:,} bytes.")
    content = load_yaml(path)
    try:
        _check_plain_data(content)
        content = _mapping("A sweep file", content)
        for key in content:
            check_name("key", key, ("format_version", "extends", "defaults", "environments", "conditions"))
        if str(content.get("format_version", FORMAT_VERSION)) != str(FORMAT_VERSION):
            raise ValueError(f"`format_version` is {content['format_version']!r}; this version reads {FORMAT_VERSION}.")
        if isinstance(content.get("environments"), list):
            content["environments"] = dict.fromkeys(map(str, content["environments"]))
        document = {
            "defaults": _layer("defaults", content.get("defaults"), path.parent),
            "environments": _layers("environments", content.get("environments"), path.parent),
            "conditions": _layers("conditions", content.get("conditions"), path.parent),
        }
        parent = _beside(path.parent, "extends", content["extends"]) if "extends" in content else None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    parents = _read_documents(find_sweep(parent), (*children, path.resolve())) if parent else []
    _check_inherited_names(path, document["conditions"], [name for other in parents for name in other["conditions"]])
    return [*parents, document]


def _check_inherited_names(path: Path, conditions: dict[str, Settings], inherited: list[str]) -> None:
    """A bare name picks a condition of an extended file. Misspelt, it would run the defaults under a misleading label."""
    for name, layer in conditions.items():
        if not layer and name not in inherited and (nearest := difflib.get_close_matches(name, inherited, n=1, cutoff=0.8)):
            raise ValueError(
                f"{path}: Unknown condition {name!r}. Did you mean {nearest[0]!r}? If it is a new one, give it a setting."
            )


def find_sweep(path: Path) -> Path:
    """:return: ``path``, or the sweep file that ships with the package if ``path`` is only its name, like ``smoke``."""
    if path.suffix or path.is_file():
        return path
    from sb3_advice.zoo import CONFIG_DIR

    check_name("sweep", path.name, sorted(file.stem for file in (CONFIG_DIR / "sweeps").glob("*.yml")))
    return CONFIG_DIR / "sweeps" / f"{path.name}.yml"


def _check_plain_data(content: Any) -> None:
    pending = [content]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, dict):
            for key in value:
                if not isinstance(key, str):
                    raise ValueError(f"The key {key!r} is not text: put it in quotes, or take the comma out of a number.")
            pending.extend(value.values())
        elif isinstance(value, list):
            pending.extend(value)
        elif not isinstance(value, str | int | float | None):
            raise ValueError(f"{value!r} is not text, a number, a list or a mapping: put it in quotes.")
        if len(pending) > MAX_VALUES:
            break
    raise ValueError(f"The file expands to more than {MAX_VALUES:,} values.")


def _mapping(what: str, value: Any) -> Settings:
    if not isinstance(value, dict | None):
        raise ValueError(f"{what} must be a mapping of keys to values, not {value!r:.60}.")
    return dict(value or {})


def _beside(folder: Path, key: str, value: Any) -> Path:
    if not isinstance(value, str):
        raise ValueError(f"`{key}` must be a path, not {value!r}.")
    return folder / Path(value).expanduser()


def _layers(where: str, value: Any, folder: Path) -> dict[str, Settings]:
    return {name: _layer(f"{where}: {name}", layer, folder) for name, layer in _mapping(f"`{where}`", value).items()}


def _layer(where: str, value: Any, folder: Path) -> Settings:
    layer = {key: _anchor(key, setting, folder) for key, setting in _mapping(f"`{where}`", value).items()}
    if "environments" in layer:
        layer["environments"] = _layers(f"{where}: environments", layer["environments"], folder)
    grid = _mapping(f"`{where}: grid`", layer.pop("grid", None))
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise ValueError(f"`{where}: grid: {key}` must be a list of values, not {values!r}.")
        if key in layer:
            raise ValueError(f"`{where}` sets `{key}` twice: once in its grid and once outside.")
        layer[key] = _Axis(_anchor(key, setting, folder) for setting in values)
    return layer


class _Axis(list):
    """The values that a grid gives to one setting. Like any value, a later layer can replace them."""


def _anchor(key: str, value: Any, folder: Path) -> Any:
    """Paths count from the file that states them."""
    if key in ("conf_file", "path") and value is not None:
        return _beside(folder, key, value).resolve()
    if key == "teacher" and isinstance(value, str) and not value.isidentifier():
        value = {"path": value}
    if key == "teacher" and isinstance(value, dict):
        return {name: _anchor(name, setting, folder) for name, setting in value.items()}
    return value


def _merge_layers(documents: list[Settings], env: str, condition: str) -> Entry:
    own_layers = [dict(document["conditions"].get(condition, {})) for document in documents]
    inherit = [True, *(layer.pop("inherit") for layer in own_layers if "inherit" in layer)][-1]
    if not isinstance(inherit, bool):
        raise ValueError(f"`inherit` in condition {condition!r} must be true or false, not {inherit!r}.")
    settings: Settings = {}
    stated: Settings = {}
    for document, own in zip(documents, own_layers, strict=True):
        shared = document["defaults"] | document["environments"].get(env, {})
        here = own.pop("environments", {}).get(env, {})
        settings |= {key: value for key, value in shared.items() if inherit or key in PROTOCOL_KEYS} | own | here
        stated |= own | here
    # A file that swaps the teacher of the sweep that it extends must not hand one to that sweep's controls.
    if "teacher" in stated:
        settings["teacher"] = stated["teacher"]
    seeds = _seeds(settings.pop("seeds", 5))
    grid = {key: list(settings.pop(key)) for key in list(settings) if isinstance(settings[key], _Axis)}
    return Entry(env, condition, settings, grid, seeds)


def _seeds(value: Any) -> list[int]:
    if isinstance(value, list) and value:
        return list(dict.fromkeys(check_count("seeds", seed) for seed in value))
    count = check_count("seeds", value, 1)
    if count > MAX_RUNS:
        raise ValueError(f"`seeds` asks for {count:,} runs, and a sweep holds at most {MAX_RUNS:,}.")
    return list(range(count))


def read_grid_filter(arguments: list[str]) -> dict[str, list[Any]]:
    """From ``["budget=1e2", "budget=200"]`` to ``{"budget": [100, 200]}``."""
    grid: dict[str, list[Any]] = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not equals:
            raise ValueError(f"--grid takes KEY=VALUE, not {argument!r}.")
        try:
            value = yaml.load(text, SweepLoader)
        except yaml.YAMLError:
            value = text
        grid.setdefault(key, []).append(whole_numbers(value) if isinstance(value, int | float) else text)
    return grid
