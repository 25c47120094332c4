"""Questions in a window."""

import time
from dataclasses import replace
from pathlib import Path

import matplotlib
import pygame

from sb3_advice.advice.teachers.base import EndAdvice
from sb3_advice.advice.teachers.human.camera import Frame
from sb3_advice.advice.teachers.human.menu import ACCEPT, ARROWS, DECLINE
from sb3_advice.advice.teachers.human.screen import Screen, View

CAPTION = "sb3-advice"
SIZE = (1040, 620)
STAGE = pygame.Rect(20, 60, 660, 450)
READINGS = pygame.Rect(20, 520, 660, 56)
PANEL = pygame.Rect(704, 60, 316, 516)
PAPER, KEYCAP, INK, FAINT, ACCENT = "#1c2026", "#39404b", "#eceff3", "#8b94a1", "#5cc8ff"

_KEYS = {
    pygame.K_RETURN: ACCEPT,
    pygame.K_KP_ENTER: ACCEPT,
    pygame.K_SPACE: DECLINE,
    pygame.K_LEFT: "left",
    pygame.K_RIGHT: "right",
    pygame.K_UP: "up",
    pygame.K_DOWN: "down",
}
# Matplotlib's, because pygame's own font has no arrows.
_FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")


def can_open_window() -> bool:
    """Connects to the display, and opens nothing on it."""
    try:
        pygame.display.init()
    except pygame.error:
        return False
    return pygame.display.get_driver() not in ("dummy", "offscreen")


class Window(Screen):
    """Opens with the first question, and stays until there are no more."""

    def __init__(self) -> None:
        self._surface: pygame.Surface | None = None
        self._view: View | None = None

    def _is_open(self) -> bool:
        # Closing any of Gymnasium's classic environments shuts down all of pygame.
        return self._surface is not None and pygame.display.get_init() and pygame.display.get_surface() is self._surface

    def _open(self) -> pygame.Surface:
        if not self._is_open():
            pygame.display.init()
            pygame.font.init()
            pygame.display.set_caption(CAPTION)
            self._surface = pygame.display.set_mode(SIZE)
            pygame.key.set_repeat(300, 100)
            self._fonts = {
                style: pygame.font.Font(_FONTS / f"DejaVu{name}.ttf", size)
                for style, (name, size) in {"large": ("Sans-Bold", 20), "plain": ("Sans", 16), "small": ("Sans", 13)}.items()
            }
        assert self._surface is not None
        return self._surface

    def close(self) -> None:
        if self._is_open():
            pygame.display.quit()
        self._surface = None

    def key(self, seconds: float) -> str | None:
        deadline = time.monotonic() + seconds
        while self._is_open():
            # Short waits, because Python handles Ctrl-C only between them.
            milliseconds = int(min(deadline - time.monotonic(), 0.1) * 1000)
            event = pygame.event.wait(milliseconds) if milliseconds > 0 else pygame.event.poll()
            if event.type == pygame.QUIT:
                raise EndAdvice("The window was closed.")
            if event.type == pygame.KEYDOWN:
                if event.key == pygame.K_c and event.mod & pygame.KMOD_CTRL:
                    raise KeyboardInterrupt
                # Alt+Space and the like are meant for the desktop.
                if not event.mod & (pygame.KMOD_CTRL | pygame.KMOD_ALT | pygame.KMOD_GUI):
                    return _KEYS.get(event.key, event.unicode.lower())
            elif event.type == pygame.WINDOWEXPOSED:
                pygame.display.flip()
            elif event.type == pygame.NOEVENT and milliseconds <= 0:
                break
        return None

    def rest(self, message: str = "") -> None:
        view = self._view or View("", "", (), (), None, "", ())
        self.show(replace(view, status=message or "Training", is_open=False))

    def show(self, view: View) -> None:
        surface, self._view = self._open(), view
        surface.fill(PAPER)
        self._text(view.title, STAGE.left, 20, INK, "large", STAGE.width)
        self._text(view.calls_left, PANEL.left, 20, INK, "large")
        if view.frame is not None:
            self._draw_frame(surface, view.frame)
        for index, reading in enumerate(view.readings):
            row, column = divmod(index, 4)
            self._text(reading, READINGS.left + column * READINGS.width // 4, READINGS.top + 19 * row, FAINT, "small", 160)
        self._draw_panel(surface, view)
        self._text(view.status, STAGE.left, READINGS.bottom + 10, INK)
        pygame.display.flip()
        # A taskbar then shows that somebody is wanted.
        pygame.display.set_caption(f"{CAPTION}: {view.calls_left}. {view.status}" if view.is_open else CAPTION)

    def _draw_frame(self, surface: pygame.Surface, frame: Frame) -> None:
        if isinstance(frame, str):
            font = pygame.font.Font(_FONTS / "DejaVuSansMono.ttf", 24)
            lines = [font.render(line, True, INK) for line in frame.splitlines()]
            size = max((line.get_width() for line in lines), default=0) + 1, font.get_linesize() * len(lines) + 1
            picture = pygame.Surface(size)
            picture.blits([(line, (0, row * font.get_linesize())) for row, line in enumerate(lines)])
        else:
            picture = pygame.image.frombuffer(frame.tobytes(), frame.shape[1::-1], "RGB")
        place = picture.get_rect().fit(STAGE)
        # Smoothing would blur a game of few pixels.
        scale = pygame.transform.scale if place.width >= 2 * picture.get_width() else pygame.transform.smoothscale
        surface.blit(scale(picture, place.size), place)

    def _draw_panel(self, surface: pygame.Surface, view: View) -> None:
        ink, accent = (INK, ACCENT) if view.is_open else (FAINT, FAINT)
        if view.proposal:
            self._text("The student proposes", PANEL.left, PANEL.top, FAINT)
            self._text(view.proposal, PANEL.left, PANEL.top + 22, accent, "large" if view.proposed else "plain", PANEL.width)
        top, bottom = PANEL.top + 68, PANEL.bottom - 30 * len(view.commands)
        n_columns = -(-len(view.menu) // 11) or 1
        n_rows, width = -(-len(view.menu) // n_columns), PANEL.width // n_columns
        for index, choice in enumerate(view.menu):
            column, row = divmod(index, n_rows)
            place = pygame.Rect(PANEL.left + column * width, top + row * min((bottom - top - 8) // n_rows, 36), width, 24)
            keys = " ".join(ARROWS.get(key, key) for key in choice.keys)
            colour = accent if choice is view.proposed else ink
            self._draw_key(surface, place, keys, choice.name, colour, *((64, "plain") if n_columns == 1 else (34, "small")))
        for row, (key, meaning) in enumerate(view.commands):
            self._draw_key(
                surface, pygame.Rect(PANEL.left, bottom + 30 * row, PANEL.width, 24), key, meaning, ink, 64, "plain"
            )

    def _draw_key(
        self, surface: pygame.Surface, place: pygame.Rect, key: str, meaning: str, colour: str, width: int, style: str
    ) -> None:
        cap = pygame.draw.rect(surface, KEYCAP, (*place.topleft, width, place.height), border_radius=5)
        label = self._fonts[style].render(key, True, colour)
        top = surface.blit(label, label.get_rect(center=cap.center)).top
        self._text(meaning, cap.right + width // 6, top, colour, style, place.right - cap.right - width // 6)

    def _text(self, text: str, left: int, top: int, colour: str, style: str = "plain", width: int = SIZE[0]) -> None:
        font = self._fonts[style]
        while len(text) > 1 and font.size(text)[0] > width:
            text = f"{text[:-2]}…"
        self._open().blit(font.render(text, True, colour), (left, top))
