"""Takes the pictures in docs/human.md. It needs Debian's xvfb, xdotool, xterm and fonts-dejavu-core."""

import os
import subprocess
import tempfile
import termios
import time
from pathlib import Path

from tests.human.drivers import virtual_desktop, wait_for

IMAGES = Path(__file__).parents[2] / "docs" / "images"
TRAIN = "sb3-advice train --algo advised_dqn --seed 0 -params teacher:human budget:50 rule:early --env"


def window(desktop, folder):
    command = [*TRAIN.split(), "LunarLander-v3"]
    with subprocess.Popen(command, cwd=folder, env={**os.environ, "DISPLAY": desktop.display}) as run:
        try:
            for calls_left, key in zip(range(50, 0, -1), ["0", "0", "Left", None], strict=False):
                found = wait_for(lambda: desktop.find(f"{calls_left} calls left"))  # noqa: B023
                if key:
                    desktop.press(found, key)
            desktop.photograph(found).save(IMAGES / "human_window.png", optimize=True)
        finally:
            run.terminate()


def terminal(desktop, folder):
    look = ["-fa", "DejaVu Sans Mono", "-fs", "12", "-bg", "#1c2026", "-fg", "#eceff3", "-b", "10", "-geometry", "80x24"]
    command = ["xterm", "-T", "terminal", "-tn", "xterm-256color", *look, "-e", f"tty > tty; DISPLAY= {TRAIN} CartPole-v1"]
    with subprocess.Popen(command, cwd=folder, env={**os.environ, "DISPLAY": desktop.display, "LANG": "C.UTF-8"}) as run:
        try:
            found = wait_for(lambda: desktop.find("terminal"))
            time.sleep(1)
            with open(Path(folder, "tty").read_text().strip()) as device:
                # A question turns line editing off.
                wait_for(lambda: not termios.tcgetattr(device)[3] & termios.ICANON)
            time.sleep(3)
            desktop.press(found, "Left")
            time.sleep(3)
            desktop.photograph(found).save(IMAGES / "human_terminal.png", optimize=True)
        finally:
            run.terminate()


if __name__ == "__main__":
    with virtual_desktop() as desktop, tempfile.TemporaryDirectory() as folder:
        window(desktop, folder)
        terminal(desktop, folder)
