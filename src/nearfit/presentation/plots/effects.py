"""Each column's effect in a model's trend. All panels have one scale, so that their heights compare."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearfit.errors import NearfitError
from nearfit.options import FilePath
from nearfit.presentation.plots.canvas import describe, finish, legend, name_ticks, new_panels, plain
from nearfit.presentation.plots.colours import INK, MUTED, PALETTE
from nearfit.presentation.plots.ticks import date_ticks, number_ticks
from nearfit.tables.columns import CALENDAR, SECONDS_PER_DAY, Numbers
from nearfit.validation.effects import Effect, Effects

MAX_PANELS, MAX_LEVELS = 9, 12


def plot_effects(effects: Effects, path: FilePath | None) -> Figure:
    if not (count := len(drawable(effects)[:MAX_PANELS])):
        raise NearfitError(
            "Every column is a vector or a place, which has no curve. Print the effects instead."
        )
    figure, panels = new_panels(count, size=(6, 4) if count == 1 else (3.7, 2.9))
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
    steps, values = effect.steps, effect.values[:, : len(PALETTE)]
    assert isinstance(steps, Numbers)
    places = steps.values / (SECONDS_PER_DAY if steps.kind == "datetime" else 1)
    lines = axes.plot(places, values, ".-" if len(places) <= MAX_LEVELS else "-", linewidth=1.8)
    # The steps are quantiles, so their marks show where the rows are.
    heights = np.full(len(places), 0.02)
    axes.plot(places, heights, "|", color=INK, alpha=0.35, transform=axes.get_xaxis_transform())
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
    shown, labels = np.sort(np.argsort(-effect.counts, kind="stable")[:MAX_LEVELS]), effect.labels
    if effect.steps.kind == "text" and effect.values.shape[1] == 1:
        shown = shown[np.argsort(effect.values[shown, 0], kind="stable")]
    name_ticks(axes.xaxis, [labels[i] for i in shown])
    axes.set_xlim(-0.6, len(shown) - 0.4)
    if len(shown) < len(labels):
        axes.set_title(f"{len(shown)} commonest", loc="right", fontsize=8, color=MUTED)
    return axes.plot(effect.values[shown, : len(PALETTE)], "o", markersize=5)
