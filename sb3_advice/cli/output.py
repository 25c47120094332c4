"""Where the commands' results and remarks go."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path


def unused_path(stem: str, suffix: str = "") -> Path:
    """:return: The first of ``stem``, ``stem_2`` and so on, with ``suffix``, that does not exist."""
    paths = (Path(f"{stem}{suffix}" if number == 1 else f"{stem}_{number}{suffix}") for number in count(1))
    return next(path for path in paths if not path.exists())


def check_overwrite(target: Path, overwrite: bool) -> None:
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists. Name another --out, or pass --overwrite.")


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """A warning about a user's file is printed without the line of code that raised it."""
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        yield
    for note in notes:
        print(f"Note: {note.message}", file=sys.stderr)
