"""R's four diagnostic panels for a linear or generalised linear model."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearfit.errors import first_few
from nearfit.options import FilePath
from nearfit.presentation.plots.canvas import (
    ACCENT,
    INK,
    MAX_POINTS,
    MUTED,
    POINTS,
    describe,
    finish,
    new_panels,
    plain,
    scatter,
)
from nearfit.validation.residuals import Diagnostics, Panel
from nearfit.validation.smoothing import Curve

_LABELS = (
    ("Residuals against fitted", "Fitted value", "Residual"),
    ("Normal Q-Q", "Theoretical quantile", "Standardised residual"),
    ("Scale-location", "Fitted value", "√|standardised residual|"),
    ("Residuals against leverage", "Leverage", "Standardised residual"),
)
_GENERALIZED_LABELS = (
    ("Residuals against fitted", "Linear predictor", "Pearson residual"),
    ("Half-normal Q-Q", "Theoretical quantile", "|Standardised deviance residual|"),
    ("Scale-location", "Linear predictor", "√|standardised Pearson residual|"),
    ("Residuals against leverage", "Leverage", "Standardised Pearson residual"),
)
LABEL_GAP, CLOSE = 0.04, (0.25, 0.1)  # as shares of the panel
_LEADER = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.5, "shrinkA": 0}
_BARE_LEGEND: dict = {"frameon": False, "borderpad": 0, "borderaxespad": 0.2, "labelspacing": 0.1}


def plot_diagnostics(diagnostics: Diagnostics, path: FilePath | None, ax: Axes | None) -> Figure:
    figure, panels = new_panels(4, 2, (5, 4), ax)
    figure.suptitle(plain(diagnostics.formula, 100), fontsize=11, color=INK)
    draw_diagnostics(panels, diagnostics)
    if shown := first_few(map(str, diagnostics.exact_rows), 8):
        figure.supxlabel(f"Rows of leverage 1 are in the first panel only: {shown}", fontsize=8, color=MUTED)
    return finish(figure, path)


def draw_diagnostics(four_axes: Sequence[Axes], diagnostics: Diagnostics) -> None:
    residuals, quantiles, spread, leverage = four_axes
    for axes, labels in zip(four_axes, _GENERALIZED_LABELS if diagnostics.is_generalized else _LABELS):
        describe(axes, *labels)
    _draw_smoothed(residuals, diagnostics.residuals)
    _draw_quantiles(quantiles, diagnostics.quantiles)
    _draw_smoothed(spread, diagnostics.spread)
    _draw_smoothed(leverage, diagnostics.leverage)
    _draw_contours(leverage, diagnostics.cooks_contours)
    leverage.locator_params(axis="x", nbins=5)  # with many rows, each tick has many digits
    for axes in (residuals, leverage):
        axes.axhline(0, color=MUTED, linewidth=0.8, linestyle=":")
    panels = (diagnostics.residuals, diagnostics.quantiles, diagnostics.spread, diagnostics.leverage)
    for axes, panel in zip(four_axes, panels):
        _label_extremes(axes, panel)


def _draw_smoothed(axes: Axes, panel: Panel) -> None:
    scatter(axes, panel.x, panel.y)
    axes.plot(*panel.guide, color=ACCENT, linewidth=1.5)


def _draw_quantiles(axes: Axes, panel: Panel) -> None:
    # The points are sorted and crowd in the middle: even steps along the axis keep every one in the tails.
    steps = np.searchsorted(panel.x, np.linspace(panel.x[0], panel.x[-1], MAX_POINTS))
    shown = np.unique(steps) if len(panel.x) > MAX_POINTS else slice(None)
    axes.scatter(panel.x[shown], panel.y[shown], s=14, color=POINTS, alpha=0.7, linewidths=0)
    axes.plot(*panel.guide, color=ACCENT, linewidth=1.2, linestyle="--")


def _draw_contours(axes: Axes, contours: dict[float, Curve]) -> None:
    """Draw the contours of Cook's distance that come into view, which the rows alone decide."""
    axes.set(xlim=(0, axes.get_xlim()[1]), ylim=axes.get_ylim())
    reach = max(map(abs, axes.get_ylim()))
    for (level, (hat, residual)), style in zip(contours.items(), ("--", "-.")):
        if residual.min() < reach:
            axes.plot(hat, residual, style, color=MUTED, linewidth=0.9, label=f"Cook's distance {level:g}")
            axes.plot(hat, -residual, style, color=MUTED, linewidth=0.9)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), fontsize=7, **_BARE_LEGEND)


def _label_extremes(axes: Axes, panel: Panel) -> None:
    """Label the most extreme rows.

    Labels go on the side that faces the middle. Those of close rows stack, clear of all of them.
    """
    axes.autoscale_view()
    extremes = sorted(panel.extremes.items(), key=lambda item: -item[1][1])
    places = axes.transLimits.transform([point for _, point in extremes])
    heights = places[:, 1].copy()
    for i, (row, point) in enumerate(extremes):
        close = (np.abs(places - places[i]) < CLOSE).all(axis=1)
        heights[i] = heights[:i][close[:i]].min(initial=heights[i] + LABEL_GAP) - LABEL_GAP
        on_left = places[close, 0].mean() > 0.5
        x = places[close, 0].min() - LABEL_GAP if on_left else places[close, 0].max() + LABEL_GAP
        axes.scatter(*point, s=26, facecolors="none", edgecolors=INK, linewidths=0.7, zorder=3)
        axes.annotate(
            str(row),
            point,
            (x, heights[i]),
            textcoords="axes fraction",
            ha="right" if on_left else "left",
            va="center",
            fontsize=8,
            color=INK,
            arrowprops={**_LEADER, "relpos": (float(on_left), 0.5)},
        ).set_in_layout(False)
