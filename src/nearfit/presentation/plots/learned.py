"""Plots of what a nearest-neighbour model learned: its errors by k, its column weights and its effects."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearfit.errors import NearfitError
from nearfit.models.tuning import KCurve
from nearfit.options import FilePath
from nearfit.presentation.plots.canvas import (
    ACCENT,
    MUTED,
    PALETTE,
    POINTS,
    date_ticks,
    describe,
    finish,
    ink_of,
    legend,
    log_axis,
    name_ticks,
    new_panels,
    number_ticks,
    plain,
)
from nearfit.tables.columns import CALENDAR, SECONDS_PER_DAY, Numbers
from nearfit.tables.formatting import LOSSES, sentence
from nearfit.validation.effects import Effect, Effects
from nearfit.validation.error_curves import ErrorsByK

MAX_BARS = 20

MAX_PANELS = 9
MAX_LEVELS = 12


def plot_tuning(curve: KCurve, k_in_use: int | None, path: FilePath | None, ax: Axes | None) -> Figure:
    figure, (axes,) = new_panels(1, size=(6.4, 4), ax=ax)
    draw_tuning(axes, curve, k_in_use)
    return finish(figure, path)


def draw_tuning(axes: Axes, curve: KCurve, k_in_use: int | None) -> None:
    axes.plot(curve.ks, curve.losses, ".-", color=POINTS, linewidth=1.4, markersize=4)
    best = axes.scatter(curve.best_k, curve.losses.min(), s=50, color=ACCENT, zorder=3)
    entries: list = [(best, f"best: k = {curve.best_k:,}")]
    if k_in_use and k_in_use != curve.best_k:
        line = axes.axvline(k_in_use, color=ink_of(axes), linewidth=0.9, linestyle="--")
        entries.append((line, f"in use: k = {k_in_use:,}"))
    log_axis(axes)
    legend(axes, entries)
    describe(axes, "Textbook KNN: held-out loss", "Neighbours, k", sentence(LOSSES[curve.loss_name]))


def plot_errors_by_k(errors: ErrorsByK, path: FilePath | None, ax: Axes | None) -> Figure:
    figure, (axes,) = new_panels(1, size=(6.4, 4), ax=ax)
    style: dict = {"linewidth": 1.4, "markersize": 4}
    (training,) = axes.plot(errors.ks, errors.training, ".--", color=POINTS, **style)
    (test,) = axes.plot(errors.ks, errors.test, ".-", color=ACCENT, **style)
    best = axes.scatter(errors.best_k, errors.test.min(), s=50, color=ACCENT, zorder=3)
    log_axis(axes)
    legend(axes, [(training, "Training rows"), (test, "Test rows"), (best, f"lowest: k = {errors.best_k:,}")])
    describe(axes, "Training and test error", "Neighbours, k", sentence(errors.measure))
    return finish(figure, path)


def plot_weights(weights: Mapping[str, float], path: FilePath | None, ax: Axes | None) -> Figure:
    figure, (axes,) = new_panels(1, size=(6.4, 1.3 + 0.26 * min(len(weights), MAX_BARS)), ax=ax)
    draw_weights(axes, weights)
    return finish(figure, path)


def draw_weights(axes: Axes, weights: Mapping[str, float]) -> None:
    shown = dict(islice(weights.items(), MAX_BARS))
    bars = axes.barh(range(len(shown)), list(shown.values()), height=0.68, color=POINTS)
    axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8, color=ink_of(axes))
    axes.set_yticks(range(len(shown)), [plain(name, 22) for name in shown])
    axes.set(xlim=(0, 1.12), ylim=(len(shown) - 0.4, -0.6))
    axes.grid(False, axis="y")
    part = f": top {len(shown)} of {len(weights):,}" if len(shown) < len(weights) else ""
    describe(axes, f"Column weights{part}", "Weight, against the heaviest")


def plot_effects(effects: Effects, path: FilePath | None, ax: Axes | None) -> Figure:
    if not (count := len(drawable(effects)[:MAX_PANELS])):
        raise NearfitError(
            "Every column is a vector or a place, which has no curve. Print the effects instead."
        )
    figure, panels = new_panels(count, size=(6, 4) if count == 1 else (3.7, 2.9), ax=ax)
    draw_effects(panels, effects)
    return finish(figure, path)


def drawable(effects: Effects) -> list[Effect]:
    return [effect for effect in effects.columns if len(effect.values)]


def draw_effects(panels: Sequence[Axes], effects: Effects) -> None:
    for axes, effect in zip(panels, drawable(effects)):
        axes.axhline(0, color=MUTED, linewidth=0.8)
        draw = _draw_curve if isinstance(effect.steps, Numbers) else _draw_levels
        marks = draw(axes, effect)
        describe(axes, plain(effect.name, 32), "", f"Effect on {plain(effects.unit, 26)}")
        if axes is panels[0] and len(effects.outputs) > 1:
            legend(axes, [(mark, plain(name, 16)) for mark, name in zip(marks, effects.outputs)], ncols=2)
    ends = [end for axes in panels for end in axes.get_ylim()]
    for axes in panels:
        axes.set_ylim(min(ends), max(ends))


def _draw_curve(axes: Axes, effect: Effect) -> list:
    steps = effect.steps
    values = effect.values[:, : len(PALETTE)]
    assert isinstance(steps, Numbers)
    places = steps.values / (SECONDS_PER_DAY if steps.kind == "datetime" else 1)
    lines = axes.plot(places, values, ".-" if len(places) <= MAX_LEVELS else "-", linewidth=1.8)
    # The steps are quantiles, so their marks show where the rows are.
    heights = np.full(len(places), 0.02)
    axes.plot(places, heights, "|", color=ink_of(axes), alpha=0.35, transform=axes.get_xaxis_transform())
    if steps.missing.any():
        for line, value in zip(lines, values[-1]):
            axes.axhline(value, color=line.get_color(), linewidth=1, linestyle=":")
        axes.set_title("dotted: missing", loc="right", fontsize=8, color=MUTED)
    if steps.kind in CALENDAR:
        date_ticks(axes.xaxis)
    else:
        number_ticks(axes.xaxis, is_whole=steps.kind == "integer")
    return lines


def _draw_levels(axes: Axes, effect: Effect) -> list:
    shown = np.sort(np.argsort(-effect.counts, kind="stable")[:MAX_LEVELS])
    labels = effect.labels
    if effect.steps.kind == "text" and effect.values.shape[1] == 1:
        shown = shown[np.argsort(effect.values[shown, 0], kind="stable")]
    name_ticks(axes.xaxis, [labels[i] for i in shown])
    axes.set_xlim(-0.6, len(shown) - 0.4)
    if len(shown) < len(labels):
        axes.set_title(f"{len(shown)} commonest", loc="right", fontsize=8, color=MUTED)
    return axes.plot(effect.values[shown, : len(PALETTE)], "o", markersize=5)
