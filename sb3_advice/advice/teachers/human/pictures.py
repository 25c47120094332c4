"""From rendered frames to a still that shows motion, and to the cells of a terminal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

#: Each glyph's index has a bit for every quarter of the cell that it inks: top left, top right, bottom left.
QUADRANTS = " ▘▝▀▖▌▞▛"
_INKED = (np.arange(len(QUADRANTS))[:, None] >> np.arange(4) & 1).astype(np.float32)
SHADES = " .:+*#"


class Cells(NamedTuple):
    """Arrays ``(rows, columns)``; colours have a last axis for red, green and blue."""

    glyphs: np.ndarray
    ink: np.ndarray
    paper: np.ndarray


def background(frame: np.ndarray) -> np.ndarray:
    """:return: The commonest colour."""
    pixels = frame[:: len(frame) // 32 + 1, :: frame.shape[1] // 32 + 1].reshape(-1, 3)
    colours, counts = np.unique(pixels, axis=0, return_counts=True)
    return colours[counts.argmax()]


def _differs(frame: np.ndarray, colour: np.ndarray) -> np.ndarray:
    return (frame[..., 0] != colour[0]) | (frame[..., 1] != colour[1]) | (frame[..., 2] != colour[2])


def with_trail(frames: Sequence[np.ndarray], opacity: float = 0.3) -> np.ndarray:
    """:return: The last frame, with the earlier ones ever fainter behind it. Only its background is drawn on."""
    still, colour = frames[-1].copy(), background(frames[-1])
    free = ~_differs(still, colour)
    for age, frame in enumerate(reversed(frames[:-1]), start=1):
        if frame.shape == still.shape:
            ghost = free & _differs(frame, colour)
            still[ghost] = colour + (frame[ghost].astype(np.float32) - colour) * opacity / age
            free &= ~ghost
    return still


def _resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """The mean of the pixels that each new one covers, or the nearest where it is enlarged."""
    for axis, size in enumerate((height, width)):
        edges = np.arange(size) * image.shape[axis] // size
        counts = np.maximum(np.diff(edges, append=image.shape[axis]), 1)
        image = np.add.reduceat(image, edges, axis, np.float32) / counts.reshape(-1, *[1] * (2 - axis))
    return image


def _shrink(frame: np.ndarray, height: int, width: int) -> np.ndarray:
    """:return: The frame's difference from its background, with thin lines made heavier so that they survive."""
    colour = background(frame)
    cover = _resize(_differs(frame, colour)[..., None], height, width)
    return (_resize(frame, height, width) - colour) / np.sqrt(np.maximum(cover, 1e-6))


def fit(frame: np.ndarray, max_rows: int, max_columns: int) -> tuple[int, int]:
    """:return: The most rows and columns that keep the frame's shape, in cells twice as tall as they are wide."""
    scale = min(max_columns / frame.shape[1], 2 * max_rows / frame.shape[0])
    return max(round(frame.shape[0] * scale / 2), 1), max(round(frame.shape[1] * scale), 1)


def to_cells(frame: np.ndarray, rows: int, columns: int) -> Cells:
    """Give each cell the glyph and the two colours that come closest to its four quarters."""
    pixels = _shrink(frame, 2 * rows, 2 * columns) + background(frame)
    quarters = pixels.reshape(rows, 2, columns, 2, 3).transpose(0, 2, 1, 3, 4).reshape(rows, columns, 4, 3)
    ink, paper = (mask @ quarters / np.maximum(mask.sum(axis=1, keepdims=True), 1) for mask in (_INKED, 1 - _INKED))
    drawn = np.where(_INKED[..., None], ink[..., None, :], paper[..., None, :])
    # Rounded, so that a plain cell is a space whatever the last digits say.
    best = np.square(drawn - quarters[:, :, None]).sum(axis=(3, 4)).round().argmin(axis=2)
    ink, paper = (np.take_along_axis(colours, best[..., None, None], axis=2)[:, :, 0] for colours in (ink, paper))
    return Cells(np.array(list(QUADRANTS))[best], *(colours.round().clip(0, 255).astype(int) for colours in (ink, paper)))


def to_ascii(frame: np.ndarray, rows: int, columns: int) -> list[str]:
    """For a terminal without colours: the further a cell is from the background, the denser its character."""
    contrast = abs(_shrink(frame, rows, columns)).max(axis=2) / 255
    shades = np.ceil(contrast.clip(0, 1) * (len(SHADES) - 1) - 0.1).astype(int)
    return ["".join(SHADES[shade] for shade in row) for row in shades]
