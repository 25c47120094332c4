"""Questions in the terminal, below the training log. Between questions the terminal is as it was."""

import fcntl
import itertools
import os
import select
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from rich.color import Color
from rich.columns import Columns
from rich.console import Console, RenderableType
from rich.style import Style
from rich.text import Text

from sb3_advice.advice.teachers.base import EndAdvice
from sb3_advice.advice.teachers.human.camera import Frame
from sb3_advice.advice.teachers.human.menu import ACCEPT, ARROWS, DECLINE
from sb3_advice.advice.teachers.human.pictures import fit, to_ascii, to_cells
from sb3_advice.advice.teachers.human.screen import Screen, View

_KEYS = {b"\r": ACCEPT, b"\n": ACCEPT, b" ": DECLINE} | {
    prefix + letter: arrow
    for prefix in (b"\x1b[", b"\x1bO")
    for letter, arrow in {b"A": "up", b"B": "down", b"C": "right", b"D": "left"}.items()
}
_CLEAR_LINE, _CLEAR_BELOW = "\x1b[K", "\x1b[J"


def is_in_foreground(descriptor: int) -> bool:
    """A background job that touched the terminal would be stopped."""
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        # Not the controlling terminal, so job control does not apply.
        return True


def _writable_copy(descriptor: int) -> int:
    """A script's ``< /dev/tty`` opens the terminal for reading only."""
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        return os.open(os.ttyname(descriptor), os.O_WRONLY | os.O_NOCTTY)
    return os.dup(descriptor)


class Terminal(Screen):
    """
    Draws on the terminal that it reads from, so that the log can be piped elsewhere.

    :param band: The part of a frame's height to show.
    """

    def __init__(self, band: tuple[float, float]) -> None:
        self.band = band
        self._descriptor = sys.stdin.fileno()
        self._console = Console(force_terminal=True, force_jupyter=False, highlight=False)
        self._has_blocks = sys.stdin.encoding.lower().startswith("utf")
        self._has_keyboard = False
        self._lines: list[str] = []
        self._picture: tuple[Frame | None, tuple[int, int], list[str]] = (None, (0, 0), [])

    def can_ask(self) -> bool:
        return is_in_foreground(self._descriptor)

    @contextmanager
    def keyboard(self) -> Iterator[None]:
        with self._connected():
            modes = termios.tcgetattr(self._descriptor)
        # After a step that the person took, the last view is still up. Draw over all of it: keys have been echoed since.
        self._lines = ["?"] * len(self._lines)
        self._has_keyboard = True
        try:
            with self._connected():
                tty.setcbreak(self._descriptor, termios.TCSAFLUSH)
            yield
        except BaseException:
            with suppress(EndAdvice):
                self.rest()
            raise
        finally:
            self._has_keyboard = False
            with suppress(termios.error):
                termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, modes)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except (OSError, termios.error) as error:
            raise EndAdvice("The terminal has gone.") from error

    def key(self, seconds: float) -> str | None:
        with self._connected():
            if self._has_keyboard:
                # Again, because the shell puts its own modes back when the job is suspended.
                tty.setcbreak(self._descriptor, termios.TCSANOW)
            typed = self._read(seconds)
            # Over a network, an arrow's bytes may arrive apart.
            while typed in (b"\x1b", b"\x1b[", b"\x1bO") and (more := self._read(0.1)):
                typed += more
        if not typed:
            return None
        first = typed[:3] if typed.startswith(b"\x1b") else typed[:1]
        return _KEYS.get(first, first.decode("latin-1").lower())

    def _read(self, seconds: float) -> bytes:
        if not select.select([self._descriptor], [], [], seconds)[0]:
            return b""
        typed = os.read(self._descriptor, 1024)
        # Between questions, nothing is also what Ctrl-D gives.
        if not typed and not os.isatty(self._descriptor):
            raise OSError("hung up")
        return typed

    def show(self, view: View) -> None:
        with self._connected():
            columns, rows = os.get_terminal_size(self._descriptor)
        # The last row is the cursor's, and a progress bar's. A full line would wrap on some terminals.
        rows, columns = (rows or 24) - 1, (columns or 80) - 1
        self._console.size = columns, rows
        panel = self._panel(view)[-rows:]
        picture = self._draw_frame(view.frame, (rows - len(panel), columns))
        if not view.is_open:
            panel = [""] * (len(panel) - 1) + panel[-1:]
        self._replace(picture + panel)

    def rest(self, message: str = "") -> None:
        if self._has_keyboard:
            self._replace([])
        # Otherwise the log may have been written below the view, which then has to stay.
        self._lines = []
        if message and self.can_ask():
            self._write(f"{message}\n")

    def _panel(self, view: View) -> list[str]:
        arrows = ARROWS if self._has_blocks else {}
        choices = [
            Text.assemble(
                (f" {' '.join(arrows.get(key, key) for key in choice.keys)} ", "reverse"),
                (f" {choice.name}", "bold cyan" if choice is view.proposed else ""),
            )
            for choice in view.menu
        ]
        commands = [Text.assemble((key, "bold"), f" {meaning}") for key, meaning in view.commands]
        return self._render(
            Columns([Text(reading, "dim") for reading in view.readings], padding=(0, 3)),
            Text.assemble(f"{view.title}   ", (view.calls_left, "bold")),
            Text.assemble("The student proposes: ", (view.proposal, "bold cyan")),
            Columns(choices, padding=(0, 3)),
            Columns(commands, padding=(0, 3)),
            Text(view.status or " ", "dim", no_wrap=True, overflow="crop"),
        )

    def _draw_frame(self, frame: Frame | None, room: tuple[int, int]) -> list[str]:
        if frame is not self._picture[0] or room != self._picture[1]:
            lines = [] if frame is None or room[0] < 1 else self._frame_lines(frame, *room)
            self._picture = frame, room, self._render(*lines, no_wrap=True, overflow="crop") if lines else []
        return self._picture[2]

    def _frame_lines(self, frame: Frame, rows: int, columns: int) -> list[Text]:
        if isinstance(frame, str):
            return [Text(line) for line in frame.splitlines()[:rows]]
        top, bottom = (round(part * len(frame)) for part in self.band)
        frame = frame[top:bottom]
        if self._console.color_system is None or self._console.no_color or not self._has_blocks:
            return [Text(line) for line in to_ascii(frame, *fit(frame, rows, columns))]
        return [_coloured(*row) for row in zip(*to_cells(frame, *fit(frame, rows, columns)), strict=True)]

    def _render(self, *parts: RenderableType, **options: object) -> list[str]:
        with self._console.capture() as capture:
            for part in parts:
                self._console.print(part, **options)  # type: ignore[arg-type]
        return capture.get().splitlines()

    def _replace(self, lines: list[str]) -> None:
        """Send only the lines that changed, and in one write: the connection may be slow."""
        up = f"\x1b[{len(self._lines)}A" if self._lines else ""
        changed = ["" if self._lines[row : row + 1] == [line] else line + _CLEAR_LINE for row, line in enumerate(lines)]
        self._write(f"\r{up}" + "".join(f"{line}\n" for line in changed) + _CLEAR_BELOW)
        self._lines = lines

    def _write(self, text: str) -> None:
        with self._connected(), open(_writable_copy(self._descriptor), "wb") as file:
            file.write(text.encode(sys.stdin.encoding, "replace"))


def _coloured(glyphs: np.ndarray, ink: np.ndarray, paper: np.ndarray) -> Text:
    line = Text()
    for (glyph, front, back), run in itertools.groupby(zip(glyphs.tolist(), ink.tolist(), paper.tolist(), strict=True)):
        line.append(glyph * len(list(run)), Style.from_color(Color.from_rgb(*front), Color.from_rgb(*back)))
    return line
