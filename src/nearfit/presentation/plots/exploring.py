"""Plots for a first look at a table: its correlation matrix, and every pair of its columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from nearfit.arrays import Floats
from nearfit.options import FilePath
from nearfit.presentation.plots.canvas import (
    ACCENT,
    GRID,
    INK,
    MUTED,
    POINTS,
    cell_numbers,
    check_axes,
    describe,
    finish,
    new_figure,
    new_panels,
    number_ticks,
    plain,
    scatter,
)
from nearfit.validation.correlations import NumericColumns

MAX_WRITTEN = 16
MAX_NAMED = 50
_DIVERGING = LinearSegmentedColormap.from_list("correlation", [ACCENT, "#FAFAFA", POINTS]).with_extremes(
    bad=GRID
)

MAX_PAIRED = 15
PANEL_INCHES = 1.35
MARGIN_INCHES = 0.85
BARS = 20


def plot_correlations(names: Sequence[str], matrix: Floats, path: FilePath | None, ax: Axes | None) -> Figure:
    side = min(11.0, 3 + 0.45 * len(names))
    figure, (axes,) = new_panels(1, size=(side + 1, side), ax=ax)
    image = axes.imshow(matrix, cmap=_DIVERGING, vmin=-1, vmax=1, interpolation="nearest")
    axes.figure.colorbar(image, shrink=0.7).ax.tick_params(labelsize=8)
    named = range(0, len(names), -(-len(names) // MAX_NAMED))
    labels = [plain(names[position], 24) for position in named]
    axes.set_xticks(named, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(named, labels)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    describe(axes, "Correlations")
    if len(names) <= MAX_WRITTEN:
        for (row, column), value in np.ndenumerate(matrix):
            _, ink = correlation_colours(value)
            axes.text(column, row, correlation_text(value), ha="center", va="center", fontsize=8, color=ink)
    return finish(figure, path)


def correlation_colours(value: float) -> tuple[Any, str]:
    """Return a cell's colour, and that of text which can be read on it."""
    return _DIVERGING((value + 1) / 2), "white" if abs(value) > 0.75 else INK


def correlation_text(value: float) -> str:
    return "NA" if np.isnan(value) else f"{value:z.2f}".replace("-", "−")


def plot_pairs(
    columns: NumericColumns, correlations: Floats, path: FilePath | None, ax: Axes | None
) -> Figure:
    """Draw scatter plots below the diagonal, histograms on it, and correlations above."""
    count = len(columns.names)
    check_axes(ax, count**2)
    side = max(5.0, count * PANEL_INCHES) + MARGIN_INCHES
    # Fixed margins: a constrained layout would measure every one of up to 225 panels.
    figure, grid = new_figure(count, count, (side, side), constrained=False)
    figure.subplots_adjust(MARGIN_INCHES / side, MARGIN_INCHES / side, 0.985, 0.985, 0.1, 0.1)
    limits = [_limits(values) for values in columns.values]
    for (row, column), axes in np.ndenumerate(grid):
        if column > row:
            _draw_correlation(axes, float(correlations[row, column]))
            continue
        if column == row:
            _draw_histogram(axes, columns.values[row])
        else:
            scatter(axes, columns.values[column], columns.values[row], size=7, cells=50)
            axes.set_ylim(limits[row])
        axes.set_xlim(limits[column])
        below = columns.names[column] if row == count - 1 else None
        beside = columns.names[row] if column == 0 else None
        _label_edges(axes, below, beside)
        if column == row:
            axes.set_yticks([])
    if columns.left_out:
        note = plain(f"Not numeric, so left out: {', '.join(columns.left_out)}", 80)
        figure.text(0.01, 0.05 / side, note, fontsize=8, color=MUTED)
    return finish(figure, path)


def _limits(values: Floats) -> tuple[float, float]:
    present = values[~np.isnan(values)]
    _, low, high = cell_numbers(present if len(present) else np.zeros(1), 1)
    return low - (high - low) / 20, high + (high - low) / 20


def _draw_histogram(axes: Axes, values: Floats) -> None:
    if len(present := values[~np.isnan(values)]):
        bars, low, high = cell_numbers(present, BARS)
        counts = np.bincount(bars, minlength=BARS)
        edges = np.linspace(low, high, BARS + 1)
        axes.stairs(counts, edges, fill=True, color=POINTS, alpha=0.55)


def _draw_correlation(axes: Axes, value: float) -> None:
    background, ink = correlation_colours(value)
    axes.set(xticks=[], yticks=[], facecolor=background)
    axes.spines[:].set_visible(False)
    axes.text(0.5, 0.5, correlation_text(value), ha="center", va="center", fontsize=11, color=ink)


def _label_edges(axes: Axes, below: str | None, beside: str | None) -> None:
    axes.grid(False)
    for axis, name in ((axes.xaxis, below), (axes.yaxis, beside)):
        if name is None:
            axis.set_ticks([])
        else:
            number_ticks(axis, most=3)
            axis.set_label_text(plain(name, 18), fontsize=9, color=INK)
