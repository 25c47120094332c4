"""Checks of users' arguments, with messages that name the cause."""

import difflib
import math
from collections.abc import Collection
from numbers import Real


def check_name(what: str, name: object, known: Collection[str]) -> None:
    """Refuse a ``name`` that is not among ``known``, and suggest the nearest one."""
    if isinstance(name, str) and name in known:
        return
    nearest = difflib.get_close_matches(str(name), list(known), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise ValueError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(known)}.")


def check_optional_flag(what: str, value: object) -> None:
    """Refuse text such as ``"false"``, which would count as true."""
    if not isinstance(value, bool | None):
        raise ValueError(f"`{what}` must be True, False or None, not {value!r}.")


def check_number(what: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return ``value`` if it is a finite number from ``low`` to ``high``, both included."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"`{what}` must be a finite number, not {value!r}.")
    if not low <= float(value) <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"`{what}` must be {bounds}, not {value!r}.")
    return float(value)


def check_count(what: str, value: object, low: int = 0, high: float = math.inf) -> int:
    """Return ``value`` as an ``int`` if it is a whole number (``1e3`` is one) from ``low`` to ``high``."""
    number = check_number(what, value, low, high)
    if not number.is_integer():
        raise ValueError(f"`{what}` must be a whole number, not {value!r}.")
    return int(number)
