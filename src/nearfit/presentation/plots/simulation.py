"""The trade between bias and variance as k changes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearfit.options import FilePath
from nearfit.presentation.plots.canvas import (
    ACCENT,
    INK,
    MUTED,
    PALETTE,
    POINTS,
    describe,
    finish,
    legend,
    log_axis,
    name_ticks,
    new_panels,
    scatter,
)
from nearfit.tables.formatting import sentence
from nearfit.validation.simulation import Decomposition

MAX_STRIPS = 12


def plot_decomposition(parts: Decomposition, setting: str, path: FilePath | None, ax: Axes | None) -> Figure:
    figure, (by_k, against_line, *spread) = new_panels(3 if len(parts.truth) == 1 else 2, ax=ax)
    figure.suptitle(sentence(setting), fontsize=11, color=INK)
    _draw_parts(by_k, parts)
    _draw_against_line(against_line, parts)
    for axes in spread:
        _draw_estimates(axes, parts)
    return finish(figure, path)


def _draw_parts(axes: Axes, parts: Decomposition) -> None:
    curves = {
        "Error": (parts.error, POINTS),
        "Squared bias": (parts.squared_bias, PALETTE[2]),
        "Variance": (parts.variance, PALETTE[4]),
    }
    entries: list = [
        (axes.plot(parts.ks, values[:-1], ".-", color=colour)[0], name)
        for name, (values, colour) in curves.items()
    ]
    entries.append((axes.axhline(parts.noise_variance, color=MUTED, linestyle=":"), "Noise"))
    log_axis(axes)
    legend(axes, entries)
    describe(axes, "Bias against variance", "Neighbours, k", "Mean squared error")


def _draw_against_line(axes: Axes, parts: Decomposition) -> None:
    (curve,) = axes.plot(1 / parts.ks, parts.error[:-1], ".-", color=POINTS)
    line = axes.axhline(parts.error[-1], color=ACCENT, linestyle="--")
    axes.set_ylim(0, 1.08 * parts.error.max() or 1)
    log_axis(axes)
    legend(axes, [(curve, "KNN"), (line, "Linear model")])
    describe(axes, "KNN against the linear model", "Flexibility, 1/k", "Mean squared error")


def _draw_estimates(axes: Axes, parts: Decomposition) -> None:
    shown = np.unique(np.linspace(0, len(parts.ks) - 1, MAX_STRIPS).round().astype(int))
    estimates = parts.estimates[:, [*shown, -1]]
    places = np.arange(len(shown) + 1) + np.random.default_rng(0).uniform(-0.25, 0.25, estimates.shape)
    scatter(axes, places.ravel(), estimates.ravel(), size=7)
    (means,) = axes.plot(estimates.mean(axis=0), "_", color=INK, markersize=18, markeredgewidth=2)
    truth = axes.axhline(parts.truth[0], color=ACCENT, linestyle="--")
    name_ticks(axes.xaxis, [*map(str, parts.ks[shown]), "line"])
    legend(axes, [(truth, "Truth"), (means, "Mean")])
    describe(axes, "Each data set's estimate", "Neighbours, k", "Estimate")
