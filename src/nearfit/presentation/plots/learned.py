"""What a nearest-neighbour model learned: its loss by k, and its column weights."""

from collections.abc import Mapping
from itertools import islice

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearfit.models.tuning import KCurve
from nearfit.options import FilePath
from nearfit.presentation.plots.canvas import describe, finish, legend, log_axis, new_figure, plain
from nearfit.presentation.plots.colours import ACCENT, INK, POINTS
from nearfit.validation.wording import LOSSES, sentence

MAX_BARS = 20


def plot_tuning(curve: KCurve, k_in_use: int | None, path: FilePath | None) -> Figure:
    figure, ((axes,),) = new_figure(size=(6.4, 4))
    draw_tuning(axes, curve, k_in_use)
    return finish(figure, path)


def draw_tuning(axes: Axes, curve: KCurve, k_in_use: int | None) -> None:
    axes.plot(curve.ks, curve.losses, ".-", color=POINTS, linewidth=1.4, markersize=4)
    best = axes.scatter(curve.best_k, curve.losses.min(), s=50, color=ACCENT, zorder=3)
    entries: list = [(best, f"best: k = {curve.best_k:,}")]
    if k_in_use and k_in_use != curve.best_k:
        line = axes.axvline(k_in_use, color=INK, linewidth=0.9, linestyle="--")
        entries.append((line, f"in use: k = {k_in_use:,}"))
    log_axis(axes)
    legend(axes, entries)
    describe(axes, "Textbook KNN: held-out loss", "Neighbours, k", sentence(LOSSES[curve.loss_name]))


def plot_weights(weights: Mapping[str, float], path: FilePath | None) -> Figure:
    figure, ((axes,),) = new_figure(size=(6.4, 1.3 + 0.26 * min(len(weights), MAX_BARS)))
    draw_weights(axes, weights)
    return finish(figure, path)


def draw_weights(axes: Axes, weights: Mapping[str, float]) -> None:
    shown = dict(islice(weights.items(), MAX_BARS))
    bars = axes.barh(range(len(shown)), list(shown.values()), height=0.68, color=POINTS)
    axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8, color=INK)
    axes.set_yticks(range(len(shown)), [plain(name, 22) for name in shown])
    axes.set(xlim=(0, 1.12), ylim=(len(shown) - 0.4, -0.6))
    axes.grid(False, axis="y")
    part = f": top {len(shown)} of {len(weights):,}" if len(shown) < len(weights) else ""
    describe(axes, f"Column weights{part}", "Weight after standardising")
