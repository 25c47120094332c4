"""What the commands' figures share."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sb3_advice.common.checks import check_name
from sb3_advice.common.saving import atomic_write

STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    # A dollar sign in a condition's name is a dollar sign.
    "text.parse_math": False,
}


def draw_band(axes: Axes, x: Any, mean: Any, error: Any, color: Any, **line_style: Any) -> Line2D:
    """Draw ``mean`` as a line, in a band that reaches ``error`` to either side."""
    axes.fill_between(x, mean - error, mean + error, color=color, alpha=0.15, linewidth=0)
    return axes.plot(x, mean, color=color, **line_style)[0]


def picture_format(path: Path) -> str:
    """:return: The format that the suffix names, if Matplotlib can write it."""
    name = path.suffix[1:].lower()
    check_name("picture format", name, FigureCanvasBase.get_supported_filetypes())
    return name


def save_figure(figure: Figure, path: Path, dpi: int = 130) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=picture_format(path), dpi=dpi)
