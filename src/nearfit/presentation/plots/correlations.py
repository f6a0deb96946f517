"""A correlation matrix as a grid of coloured cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from nearfit.arrays import Floats
from nearfit.options import FilePath
from nearfit.presentation.plots.canvas import describe, finish, new_figure, plain
from nearfit.presentation.plots.colours import ACCENT, GRID, INK, POINTS

MAX_WRITTEN, MAX_NAMED = 16, 50
_DIVERGING = LinearSegmentedColormap.from_list("correlation", [ACCENT, "#FAFAFA", POINTS]).with_extremes(
    bad=GRID
)


def plot_correlations(names: Sequence[str], matrix: Floats, path: FilePath | None) -> Figure:
    side = min(11.0, 3 + 0.45 * len(names))
    figure, ((axes,),) = new_figure(size=(side + 1, side))
    image = axes.imshow(matrix, cmap=_DIVERGING, vmin=-1, vmax=1, interpolation="nearest")
    figure.colorbar(image, shrink=0.7).ax.tick_params(labelsize=8)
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
    """A cell's colour, and that of text which can be read on it."""
    return _DIVERGING((value + 1) / 2), "white" if abs(value) > 0.75 else INK


def correlation_text(value: float) -> str:
    return "NA" if np.isnan(value) else f"{value:z.2f}".replace("-", "−")
