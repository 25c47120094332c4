"""Reading settings as people write them, in a YAML file or after ``-params``."""

import argparse
import re
from typing import Any

from rl_zoo3.utils import StoreDict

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
