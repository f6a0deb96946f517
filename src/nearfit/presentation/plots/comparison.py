"""A contest: the models' errors, and the predictions of the linear model and of the better KNN."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from nearfit.presentation.plots.canvas import ACCENT, INK, POINTS, PlotPath, describe, finish, new_panels
from nearfit.presentation.plots.scores import draw_calibration, draw_confusion, draw_predictions, draw_roc
from nearfit.validation.metrics import ClassScores
from nearfit.validation.standings import LEVEL, Standings
from nearfit.validation.verdict import figure as written
from nearfit.validation.verdict import title_of
from nearfit.validation.wording import sentence


def plot_comparison(standings: Standings, verdict: str, path: PlotPath = None) -> Figure:
    figure, (errors, *panels) = new_panels(3, size=(4.3, 4.1))
    figure.suptitle(verdict, fontsize=11, color=INK)
    draw_errors(errors, standings)
    scores, measure = standings.scores[standings.best], standings.measure
    # If one of two classes is rare, a confusion matrix shows only that it is hardly ever predicted.
    is_by_chances = isinstance(scores, ClassScores) and scores.positive is not None and not measure.is_percent
    draw_chances = draw_roc if measure.is_gain else draw_calibration
    draw_finalists(panels, standings, draw_chances if is_by_chances else draw_confusion)
    return finish(figure, path)


def draw_errors(axes: Axes, standings: Standings) -> None:
    for place, (model, error) in enumerate(standings.errors.items()):
        colour = ACCENT if model == standings.best else POINTS
        axes.plot([error.lower, error.upper], [place, place], color=colour, linewidth=2)
        axes.plot(error.value, place, "o", color=colour, clip_on=False)
        label: dict = {"xytext": (7, 0), "textcoords": "offset points", "va": "center", "fontsize": 8}
        end = np.fmax(error.upper, error.value)
        axes.annotate(written(error.value, standings), (end, place), color=INK, **label)
    axes.set_yticks(range(len(standings.errors)), [*map(title_of, standings.errors)])
    axes.set(xlim=(0, 1.2 * axes.dataLim.xmax or 1), ylim=(len(standings.errors) - 0.5, -0.5))
    axes.grid(False, axis="y")
    if standings.measure.is_percent:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    title = f"On unseen rows, {'higher' if standings.measure.is_gain else 'lower'} is better"
    describe(axes, title, f"{sentence(standings.measure.title)}, with a {LEVEL:.0%} interval")


def draw_finalists(
    two_axes: list[Axes],
    standings: Standings,
    draw_classes: Callable[[Axes, ClassScores, str], None] = draw_confusion,
) -> None:
    for axes, model in zip(two_axes, standings.finalists):
        scores = standings.scores[model]
        if isinstance(scores, ClassScores):
            draw_classes(axes, scores, title_of(model))
        else:
            draw_predictions(axes, scores, title_of(model))
    ends = [end for axes in two_axes for end in axes.get_xlim()]
    spans = [abs(axes.get_xlim()[1] - axes.get_xlim()[0]) for axes in two_axes]
    # One scale makes the two comparable, unless a wild prediction would then hide both.
    if not standings.measure.is_for_classes and max(spans) < 2 * min(spans):
        for axes in two_axes:
            axes.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
