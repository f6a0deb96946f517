"""The figure, colours and axes that every plot shares.

Nothing here touches pyplot or matplotlib's settings.
"""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError, bad_value
from nearfit.io.writing import written_whole
from nearfit.options import FilePath
from nearfit.tables.formatting import harmless

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
POINTS, ACCENT = PALETTE[:2]
INK = "#222222"
MUTED = "#777777"
GRID = "#E8E8E8"

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")
MAX_POINTS = 5_000
PANEL = (4.4, 3.7)  # inches: legible when it fills a phone's width
_DENSITY = LinearSegmentedColormap.from_list("density", ["#8FC1E3", POINTS, "#03263B"])

_SUFFIXES = {12: "T", 9: "B", 6: "M", 3: "k"}
_POINTS_A_LETTER, _POINTS_A_LINE = 5.2, 24  # at the labels' size of 8


class NotebookFigure(Figure):
    """A figure that shows itself in Jupyter, which one made without pyplot otherwise does not."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4.5), constrained: bool = True
) -> tuple[Figure, Any]:
    """Return a figure of `size` inches, and its styled axes as a (rows, columns) array."""
    figure = NotebookFigure(
        figsize=size, dpi=110, layout="constrained" if constrained else None, facecolor="white"
    )
    FigureCanvasAgg(figure)
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.set_prop_cycle(color=PALETTE)
        axes.set(facecolor="white", axisbelow=True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(MUTED)
        axes.tick_params(color=MUTED, labelcolor=INK, labelsize=8)
        axes.xaxis.label.set_color(INK)
        number_ticks(axes.xaxis)
        number_ticks(axes.yaxis)
        axes.grid(color=GRID, linewidth=0.6)
    return figure, grid


def new_panels(
    count: int, per_row: int = 3, size: tuple[float, float] = PANEL, ax: Axes | None = None
) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` axes of `size` inches each, in rows of at most `per_row`.

    Given the user's own `ax`, return that and its figure instead, in the style that the user gave them.
    """
    check_axes(ax, count)
    if ax is not None:
        return cast(Figure, ax.get_figure(root=True)), [ax]
    rows = -(-count // per_row)
    columns = -(-count // rows)
    figure, grid = new_figure(rows, columns, (size[0] * columns, size[1] * rows))
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def check_axes(ax: object, count: int) -> None:
    """Refuse the user's `ax`, if there is one, unless a plot of `count` panels can be drawn on it."""
    if ax is None:
        return
    if count > 1:
        fault = f"holds one panel, and this plot has {count}. Leave it out, and use the figure that you get."
        raise bad_value("ax", ..., fault)
    if not isinstance(ax, Axes):
        fault = (
            f"must be one matplotlib Axes, not {type(ax).__name__}. Pass one of those from plt.subplots()."
        )
        raise bad_value("ax", ..., fault)


def finish(figure: Figure, path: FilePath | None) -> Figure:
    """Save the figure if there is a path, in the format that its suffix names."""
    if path is not None:
        if isinstance(path, Axes):
            raise NearfitError("The first argument is a file to save the plot in. Pass axes by name, as ax=.")
        suffix = Path(path).suffix.lower().removeprefix(".")
        if suffix not in FORMATS:
            raise NearfitError(
                f"Cannot tell the format of the plot {path}. End its name in .{', .'.join(FORMATS)}."
            )
        with written_whole(path) as temporary:
            figure.savefig(temporary, format=suffix)
    return figure


def plain(text: object, limit: int = 40) -> str:
    """Make a user's text a label, which is shortened and never read as mathematics."""
    text = harmless(str(text))
    return (text if len(text) <= limit else text[: limit - 1] + "…").replace("$", r"\$")


def ink_of(axes: Axes) -> Any:
    """Return the colour for text. On the user's own axes, it is that of the user's style."""
    return axes.xaxis.label.get_color()


def describe(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", color=ink_of(axes))
    axes.set_xlabel(x, fontsize=9, color=ink_of(axes))
    axes.set_ylabel(y, fontsize=9, color=ink_of(axes))


def legend(axes: Axes, entries: Sequence[tuple[Any, str]], **placement: Any) -> None:
    """Draw a legend of artists and their labels.

    Left to find them, matplotlib skips a label that starts with _.
    """
    style = {"fontsize": 8, "framealpha": 0.85, "edgecolor": "#CCCCCC", "labelcolor": ink_of(axes)}
    axes.legend(*zip(*entries), **style, **placement)


def name_ticks(axis: Axis, names: Sequence[str]) -> None:
    """Put users' names at 0, 1, 2 and so on, slanted if they would collide."""
    names = [plain(name, 16) for name in names]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    is_crowded = isinstance(axis, XAxis) and len(names) * max(map(len, names)) > 36
    axis.set_ticks(range(len(names)), names, **(slant if is_crowded else {}))


def log_axis(axes: Axes) -> None:
    """Make the x axis logarithmic, with ticks such as 2, 5 and 10 in plain digits."""
    axes.set_xscale("log")
    low, high = axes.dataLim.intervalx
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low <= 300 else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())


def scatter(axes: Axes, x: Floats, y: Floats, size: float = 14, cells: int = 130) -> None:
    """Draw points, or for too many to tell apart, a grid shaded by count in which a lone row shows."""
    if not (present := np.isfinite(x) & np.isfinite(y)).all():
        x = x[present]
        y = y[present]
    if len(x) <= MAX_POINTS:
        axes.scatter(x, y, s=size, color=POINTS, alpha=0.7 if len(x) < 500 else 0.35, linewidths=0)
        return
    (column, left, right) = cell_numbers(x, cells)
    (row, bottom, top) = cell_numbers(y, cells)
    counts = np.bincount(row * cells + column, minlength=cells**2).reshape(cells, cells)
    axes.use_sticky_edges = False
    axes.imshow(
        np.ma.masked_equal(counts, 0),
        cmap=_DENSITY,
        norm=LogNorm(1, max(2, counts.max())),
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        zorder=1,
    )
    axes.autoscale()


def cell_numbers(values: Floats, cells: int) -> tuple[Ints, float, float]:
    """Return which of equal cells each value is in, and the cells' outer edges."""
    low = float(values.min())
    high = float(values.max())
    if low == high:
        low = low - (abs(low) or 1) / 20
        high = high + (abs(high) or 1) / 20
    return np.minimum(((values - low) * (cells / (high - low))).astype(np.int64), cells - 1), low, high


def number_ticks(axis: Axis, most: int = 8, is_whole: bool = False) -> None:
    axis.set_major_locator(_Roomy(most, is_whole))
    axis.set_major_formatter(_Short())


def date_ticks(axis: Axis) -> None:
    """Label an axis of days since 1970 with dates."""
    axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(locator))


def tick_labels(values: Sequence[float]) -> list[str]:
    """Write ticks in one unit and with equally many decimals, such as 0, 0.5M, 1.0M."""
    ticks = np.asarray(values, float)
    largest = float(np.abs(ticks).max(initial=0))
    if not 0 < largest < math.inf:
        return [f"{tick:g}" for tick in ticks]
    step = float(np.abs(np.diff(ticks)).min(initial=largest)) or largest
    if not 1e-4 <= largest < 1e15:
        digits = math.ceil(math.log10(largest / step)) + 2
        return [f"{tick:.{digits}g}".replace("e+", "e") if abs(tick) > step / 1e6 else "0" for tick in ticks]
    power = next((p for p in _SUFFIXES if largest >= max(10**p, 1e4) and step >= 10 ** (p - 2)), 0)
    scaled = ticks / 10.0**power
    unit = step / 10.0**power
    decimals = next((d for d in range(17) if np.abs(scaled.round(d) - scaled).max() < unit / 1e3), 17)
    comma = "," if largest >= 1e4 else ""  # a year takes none
    texts = [f"{tick:z{comma}.{decimals}f}{_SUFFIXES.get(power, '')}" for tick in scaled]
    return [text if abs(tick) > unit / 1e3 or not power else "0" for tick, text in zip(scaled, texts)]


class _Short(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:,.6g}"  # under the pointer, in a window

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        return [label.replace("-", "\N{MINUS SIGN}") for label in tick_labels(values)]


class _Roomy(MaxNLocator):
    """A locator that places as many round numbers as there is room to write."""

    def __init__(self, most: int, is_whole: bool) -> None:
        super().__init__(most, steps=[1, 2, 5, 10], integer=is_whole)
        self._most = most

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        is_level = isinstance(axis, XAxis)
        length = axis.axes.bbox.size[0 if is_level else 1] * 72 / axis.axes.figure.dpi
        for count in range(self._most, 0, -1):
            self.set_params(nbins=count, min_n_ticks=min(count, 2))
            ticks = super().tick_values(vmin, vmax)
            needed = (
                (max(map(len, tick_labels(ticks))) + 2) * _POINTS_A_LETTER if is_level else _POINTS_A_LINE
            )
            if len(ticks) < 2 or length * abs(ticks[1] - ticks[0]) >= needed * abs(vmax - vmin):
                break
        return ticks
