"""Environments whose frames say which step they show."""

import numpy as np

from tests.helpers import Recorder


class Painter(Recorder):
    """Renders its step count, into the same array each time."""

    def __init__(self):
        super().__init__(length=10)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 24}
        self.canvas = np.zeros((4, 4, 3), np.uint8)

    def render(self):
        self.canvas[:] = len(self.executed)
        return self.canvas if self.render_mode == "rgb_array" else None


class Writer(Recorder):
    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012

    def render(self):
        return f"\x1b[41m[step]\x1b[0m {len(self.executed)}\n" if self.render_mode == "ansi" else None
