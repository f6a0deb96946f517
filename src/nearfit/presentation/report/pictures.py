"""The page's pictures. Each has a single panel, so that they can sit side by side or stack on a phone."""

import base64
import io
from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from nearfit.presentation.plots.canvas import PANEL, new_figure

_DPI = 220  # sharp on dense screens; unlike SVG, the size does not grow with the rows


class Picture(NamedTuple):
    source: str
    description: str
    width: int
    height: int


def pictures(
    count: int, draw: Callable[..., None], *data: Any, size: tuple[float, float] = PANEL
) -> list[Picture]:
    """Call `draw` with a list of `count` axes, and then `data`."""
    panels = [_new_panel(size) for _ in range(count)]
    draw(panels, *data)
    return [_encoded(axes) for axes in panels]


def picture(draw: Callable[..., None], *data: Any, height: float = PANEL[1]) -> Picture:
    draw(axes := _new_panel((PANEL[0], height)), *data)
    return _encoded(axes)


def _new_panel(size: tuple[float, float]) -> Axes:
    return new_figure(size=size)[1][0, 0]


def _encoded(axes: Axes) -> Picture:
    figure, png = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(png, format="png", dpi=_DPI, metadata={"Software": None})
    width, height = (round(100 * inches) for inches in figure.get_size_inches())
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return Picture(source, axes.get_title("left"), width, height)
