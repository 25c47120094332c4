"""Reading settings as people write them, in a YAML file or after ``-params``."""

import argparse
import inspect
import re
import types
import typing
from functools import cache
from typing import Any

from rl_zoo3.utils import StoreDict

from sb3_advice.common.checks import check_name

#: The settings that the Zoo acts on itself, and their types. All others go to the algorithm.
ZOO_SETTINGS: dict[str, Any] = {
    "n_timesteps": int,
    "n_envs": int,
    "frame_stack": int | None,
    "normalize": bool | dict | None,
    "env_kwargs": dict,
    "monitor_kwargs": dict,
    "noise_type": str,
    "noise_std": float,
    "env_wrapper": Any,
    "vec_env_wrapper": Any,
    "callback": Any,
}
#: The Zoo evaluates text that is given for these.
_EVALUATED = ("normalize", "monitor_kwargs", "policy_kwargs", "replay_buffer_class", "replay_buffer_kwargs")
_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")
#: The algorithm's arguments that the Zoo fills from its own flags.
_FLAGS = {"env": "--env", "seed": "--seed", "verbose": "--verbose", "device": "--device", "tensorboard_log": "-tb"}

# YAML 1.1 takes 1e-4 for text: it wants a dot and a signed exponent.
_SCIENTIFIC = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")
_CONSTANTS = {"none": None, "null": None, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_CALL_OR_CONTAINER = re.compile(r"[\w.]*[(\[{]")
_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    dict: "a mapping",
    list: "a list",
    tuple: "a list",
    types.NoneType: "null",
}


def _whole_as_int(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _from_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _from_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_text(item) for item in value]
    if isinstance(value, str) and _SCIENTIFIC.fullmatch(value):
        return _whole_as_int(float(value))
    return None if isinstance(value, str) and value == "None" else value


def with_numbers(settings: dict[str, Any]) -> dict[str, Any]:
    """Return ``settings`` with ``"1e-4"`` as a float, ``"1e5"`` and ``1e5`` as integers, and ``"None"`` as ``None``."""
    return {key: _whole_as_int(_from_text(value)) for key, value in settings.items()}


@cache
def constructor_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """:return: The arguments of ``cls``, with those that it passes on to its parent."""
    named: dict[str, inspect.Parameter] = {}
    for constructor in (vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)):
        own = list(inspect.signature(constructor).parameters.values())[1:]
        named = {p.name: p for p in own if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)} | named
        if own and own[-1].kind is not inspect.Parameter.VAR_KEYWORD:
            break
    return named


def check_type(name: str, value: Any, annotation: Any) -> None:
    """Refuse plain data that ``annotation`` does not allow. Other objects are left to the constructor."""
    if name in _SCHEDULES and isinstance(value, str) and re.fullmatch(r"lin_[\d.]+([eE][-+]?\d+)?", value):
        return
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    options = [typing.get_origin(option) or option for option in (typing.get_args(annotation) if is_union else [annotation])]
    allowed = [option for option in options if option in _TYPE_NAMES]
    kind = type(_whole_as_int(value))
    fits = any(kind is option or (kind, option) in ((int, float), (list, tuple)) for option in allowed)
    if allowed and kind in _TYPE_NAMES and not fits:
        raise ValueError(f"`{name}` must be {' or '.join(_TYPE_NAMES[option] for option in allowed)}, not {value!r}.")


def check_settings(settings: dict[str, Any], algorithm: type) -> None:
    """Refuse settings that ``algorithm`` would fail on later, such as a misspelt name or text in place of a number."""
    parameters = constructor_parameters(algorithm)
    annotations = {name: parameter.annotation for name, parameter in parameters.items() if name not in _FLAGS} | ZOO_SETTINGS
    if settings.get("normalize") and settings.get("frame_stack") and "buffer_size" in parameters:
        stack = {"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": settings["frame_stack"]}}
        raise ValueError(
            "The Zoo stacks frames after it normalises, which a replay buffer cannot store. "
            f"Stack first: replace `frame_stack` with `vec_env_wrapper: {stack}`."
        )
    for name, value in settings.items():
        if name in _FLAGS:
            raise ValueError(f"Set `{name}` with {_FLAGS[name]}, not as a hyperparameter.")
        check_name("hyperparameter", name, annotations)
        if not (name in _EVALUATED and isinstance(value, str)):
            check_type(name, value, annotations[name])


class StoreSettings(StoreDict):
    """The Zoo's ``name:python_expression`` arguments, where a word or a path needs no quotes and a repeated flag adds up."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: Any, option_string: str | None = None
    ) -> None:
        settings = getattr(namespace, self.dest) or {}
        for argument in values:
            name, _, text = argument.partition(":")
            if not name or not text:
                raise argparse.ArgumentError(self, f"expected name:value with no space, not {argument!r}")
            settings[name] = self._value(parser, text)
        setattr(namespace, self.dest, settings)

    def _value(self, parser: argparse.ArgumentParser, text: str) -> Any:
        if text.isidentifier():
            # Never evaluated: `max` and `input` would be Python's functions.
            return _CONSTANTS.get(text.lower(), text)
        evaluated = argparse.Namespace()
        try:
            super().__call__(parser, evaluated, [f"value:{text}"])
        except Exception as error:
            if _CALL_OR_CONTAINER.match(text):
                raise argparse.ArgumentError(self, f"cannot evaluate {text!r}: {error}") from error
            return text
        return getattr(evaluated, self.dest)["value"]
