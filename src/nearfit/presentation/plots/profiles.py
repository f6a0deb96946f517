"""A nearest-neighbour model's curves, surface or decision regions, over its training rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from nearfit.arrays import Floats, Ints
from nearfit.options import FilePath
from nearfit.presentation.plots.canvas import (
    ACCENT,
    INK,
    MUTED,
    PALETTE,
    date_ticks,
    describe,
    finish,
    legend,
    name_ticks,
    new_panels,
    number_ticks,
    plain,
    scatter,
)
from nearfit.validation.profiles import MAX_SWEEPS, Profile, Ruler, Slice

MAX_OVERLAID = 1_500  # more points would hide what lies under them
_COLOURS = to_rgba_array([*PALETTE[:7], "#BBBBBB"])  # the last is shared by the rarest of many classes


def plot_profile(profile: Profile, path: FilePath | None, ax: Axes | None) -> Figure:
    notes = []
    first = profile.slices[0]
    colours = _colour_numbers(profile)
    if len(first.rulers) == 2:
        figure, (axes,) = new_panels(1, size=(7, 5), ax=ax)
        _draw_map(axes, profile, first, colours)
    else:
        sweeps = [(sweep, t) for t in range(len(profile.targets[:MAX_SWEEPS])) for sweep in profile.slices]
        size = (7, 4.5) if len(sweeps) == 1 else (3.7, 2.9)
        figure, panels = new_panels(len(sweeps), size=size, ax=ax)
        for axes, (sweep, target) in zip(panels, sweeps):
            _draw_sweep(axes, profile, sweep, target, colours)
        if profile.n_columns > 1:
            notes.append(
                "Each curve varies one column and averages over the others, so it need not follow the dots."
            )
        if len(profile.slices) < profile.n_columns:
            notes.append(f"These are {len(profile.slices)} of {profile.n_columns:,} columns.")
    if len(profile.actual) > MAX_OVERLAID and (profile.classes or len(first.rulers) == 2):
        notes.append(f"Points are {MAX_OVERLAID:,} of {len(profile.actual):,} rows.")
    if ax is None:
        _label_figure(figure, profile, colours, " ".join(notes))
    else:
        _label_axes(ax, profile, colours, notes)
    return finish(figure, path)


def _label_figure(figure: Figure, profile: Profile, colours: Ints, note: str) -> None:
    if profile.classes:
        keys, names = zip(*_class_keys(profile, colours))
        figure.legend(keys, names, loc="outside right center", fontsize=8, frameon=False)
    figure.suptitle(_title(plain(profile.formula, 70), profile), fontsize=11, color=INK)
    if note:
        figure.supxlabel(note, fontsize=8, color=MUTED)


def _label_axes(axes: Axes, profile: Profile, colours: Ints, notes: list[str]) -> None:
    """Label the user's own axes, and leave the rest of their figure alone.

    They may be narrow, so the title names the response and not the whole formula.
    """
    if profile.classes:
        legend(axes, _class_keys(profile, colours), loc="best")
    title = _title(plain(profile.targets[0], 24), profile)
    describe(axes, title, "\n".join([axes.get_xlabel(), *notes]), axes.get_ylabel())


def _title(subject: str, profile: Profile) -> str:
    return f"{subject}, {profile.setting}" if profile.setting else subject


def _draw_sweep(axes: Axes, profile: Profile, sweep: Slice, target: int, colours: Ints) -> None:
    (ruler,) = sweep.rulers
    x = ruler.training_places
    style = "o" if ruler.levels else "-"
    if ruler.levels:
        x = x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
    if profile.classes:
        rows = _overlaid_rows(profile)
        marks = colours[profile.actual[rows, 0].astype(np.int64)]
        axes.scatter(x[rows], 1.07 + 0.04 * marks, c=_COLOURS[marks], marker="|", s=18, linewidths=0.7)
        for colour in np.unique(colours):
            chances = sweep.predictions[:, colours == colour].sum(axis=1)
            axes.plot(ruler.places, chances, style, color=_COLOURS[colour], linewidth=1.6)
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
    else:
        scatter(axes, x, profile.actual[:, target], size=14 if len(profile.slices) == 1 else 7)
        axes.plot(ruler.places, sweep.predictions[:, target], style, color=ACCENT, linewidth=1.8)
    outcome = "Probability" if profile.classes else plain(profile.targets[target])
    describe(axes, "", plain(ruler.name), outcome)
    _mark(axes.xaxis, ruler)


def _draw_map(axes: Axes, profile: Profile, surface: Slice, colours: Ints) -> None:
    across, up = surface.rulers
    rows = _overlaid_rows(profile)
    points = (across.training_places[rows], up.training_places[rows])
    actual = profile.actual[rows, 0]
    grid = surface.predictions.swapaxes(0, 1)
    placing: dict = {"extent": (*_edges(across.places), *_edges(up.places)), "origin": "lower"}
    placing |= {"aspect": "auto", "interpolation": "nearest"}
    dots: dict = {"s": 24 if len(rows) < 500 else 10, "edgecolors": "white", "linewidths": 0.5}
    if profile.classes:
        axes.imshow(_COLOURS[colours[grid.argmax(axis=2)]], alpha=0.25, **placing)
        axes.scatter(*points, c=_COLOURS[colours[actual.astype(np.int64)]], clip_on=False, **dots)
    else:
        norm = Normalize(min(actual.min(), grid.min()), max(actual.max(), grid.max()))
        bar = axes.figure.colorbar(axes.imshow(grid[..., 0], cmap="viridis", norm=norm, **placing))
        bar.set_label(plain(profile.targets[0]), fontsize=9)
        bar.ax.tick_params(labelsize=8)
        number_ticks(bar.ax.yaxis)
        axes.scatter(*points, c=actual, cmap="viridis", norm=norm, clip_on=False, **dots)
    axes.grid(False)
    describe(axes, "", plain(across.name), plain(up.name))
    _mark(axes.xaxis, across)
    _mark(axes.yaxis, up)


def _mark(axis: Axis, ruler: Ruler) -> None:
    if ruler.levels:
        name_ticks(axis, ruler.levels)
    elif ruler.is_calendar:
        date_ticks(axis)


def _colour_numbers(profile: Profile) -> Ints:
    """Give each class a position in `_COLOURS`."""
    numbers = np.full(len(profile.classes), len(_COLOURS) - 1)
    if profile.classes:
        sizes = np.bincount(profile.actual[:, 0].astype(np.int64), minlength=len(numbers))
        commonest = np.sort(np.argsort(-sizes, kind="stable")[: len(_COLOURS) - 1])
        numbers[commonest] = np.arange(len(commonest))
    return numbers


def _class_keys(profile: Profile, colours: Ints) -> list[tuple[Patch, str]]:
    """Return a legend's entry for each colour."""
    keys = []
    for colour in np.unique(colours):
        first, *more = np.flatnonzero(colours == colour)
        name = f"{len(more) + 1:,} others" if more else plain(profile.classes[first], 20)
        keys.append((Patch(color=_COLOURS[colour]), name))
    return keys


def _overlaid_rows(profile: Profile) -> Ints:
    count = len(profile.actual)
    return np.random.default_rng(0).choice(count, min(count, MAX_OVERLAID), replace=False)


def _edges(places: Floats) -> tuple[float, float]:
    half_step = (places[1] - places[0]) / 2
    return places[0] - half_step, places[-1] + half_step
