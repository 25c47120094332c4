import sys

import pytest

from sb3_advice.advice.teachers.human import session
from tests.human.drivers import PseudoTerminal


@pytest.fixture(autouse=True)
def at_no_desk(tmp_path, monkeypatch):
    """No test reaches the display of whoever runs it, and answers are saved in a folder of the test's own."""
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "NO_COLOR", "COLORTERM"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("TERM", "xterm-256color")


@pytest.fixture
def terminal(monkeypatch):
    """A pseudo-terminal as standard input, with questions that open at once."""
    terminal = PseudoTerminal()
    monkeypatch.setattr(session, "QUIET", 0.001)
    with open(terminal.slave, encoding="utf-8", closefd=False) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield terminal
    terminal.close()
