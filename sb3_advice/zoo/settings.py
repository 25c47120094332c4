"""Reading settings as people write them, in a YAML file or after ``-params``."""

import argparse
import inspect
import re
from typing import Any

from rl_zoo3.utils import StoreDict

from sb3_advice.common.checks import check_name

#: The settings that the Zoo acts on itself. All others go to the algorithm.
ZOO_SETTINGS = (
    *("n_timesteps", "n_envs", "normalize", "frame_stack", "env_wrapper", "vec_env_wrapper"),
    *("env_kwargs", "monitor_kwargs", "callback", "noise_type", "noise_std"),
)
#: The algorithm's arguments that the Zoo fills from its own flags.
_FLAGS = {"env": "--env", "seed": "--seed", "verbose": "--verbose", "device": "--device", "tensorboard_log": "-tb"}

# YAML 1.1 takes 1e-4 for text: it wants a dot and a signed exponent.
_SCIENTIFIC = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")
_CONSTANTS = {"none": None, "null": None, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_CALL_OR_CONTAINER = re.compile(r"[\w.]*[(\[{]")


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


def check_settings(settings: dict[str, Any], algorithm: type) -> None:
    """Refuse settings that ``algorithm`` would fail on later, such as a misspelt name or text in place of a number."""
    parameters = dict(inspect.signature(algorithm).parameters)
    takes_anything = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if settings.get("normalize") and settings.get("frame_stack") and "buffer_size" in parameters:
        stack = {"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": settings["frame_stack"]}}
        raise ValueError(
            "The Zoo stacks frames after it normalises, which a replay buffer cannot store. "
            f"Stack first: replace `frame_stack` with `vec_env_wrapper: {stack}`."
        )
    for name, value in settings.items():
        if name in _FLAGS:
            raise ValueError(f"Set `{name}` with {_FLAGS[name]}, not as a hyperparameter.")
        if not takes_anything:
            check_name("hyperparameter", name, [key for key in [*ZOO_SETTINGS, *parameters] if key not in _FLAGS])
        if name in parameters and isinstance(value, str | None) and not str(value).startswith("lin_"):
            default, annotation = parameters[name].default, str(parameters[name].annotation)
            if isinstance(default, int | float) and ("None" if value is None else "str") not in annotation:
                raise ValueError(f"`{name}` takes a value such as {default!r}, not {value!r}.")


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
