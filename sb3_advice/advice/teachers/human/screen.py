"""What a window and a terminal have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from sb3_advice.advice.teachers.human.camera import Frame
from sb3_advice.advice.teachers.human.menu import Choice


@dataclass(frozen=True, eq=False)
class View:
    """
    :param title: The task, and where in it the question arose.
    :param readings: The observation's numbers, each with its name.
    :param proposed: The choice that the student proposes, if its action is one of them.
    :param commands: The other keys, and what they do.
    :param is_open: Whether a key would answer now. It would not while the lead-up plays.
    """

    title: str
    calls_left: str
    readings: Sequence[str]
    menu: Sequence[Choice]
    proposed: Choice | None
    proposal: str
    commands: Sequence[tuple[str, str]]
    frame: Frame | None = None
    status: str = ""
    is_open: bool = False


class Screen(ABC):
    """Shows views and reads keys. Making one opens nothing. Any method raises ``EndAdvice`` once it has been closed."""

    def can_ask(self) -> bool:
        return True

    def keyboard(self) -> AbstractContextManager[None]:
        """Held for the length of one question."""
        return nullcontext()

    @abstractmethod
    def show(self, view: View) -> None: ...

    @abstractmethod
    def key(self, seconds: float) -> str | None:
        """:return: The next key within that time: a lower-case character, ``"enter"``, ``"space"`` or an arrow's name."""

    @abstractmethod
    def rest(self, message: str = "") -> None:
        """Take the question down."""

    def close(self) -> None:  # noqa: B027
        """Called when ``learn`` has no more questions."""
