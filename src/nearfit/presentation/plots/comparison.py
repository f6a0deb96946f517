"""A comparison: the models' errors, and the predictions of the linear model and of the better KNN."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from nearfit.options import FilePath
from nearfit.presentation.plots.canvas import describe, finish, new_panels
from nearfit.presentation.plots.colours import ACCENT, INK, POINTS
from nearfit.presentation.plots.scores import draw_calibration, draw_confusion, draw_predictions, draw_roc
from nearfit.validation.metrics import ClassScores
from nearfit.validation.ranking import LEVEL, Ranking
from nearfit.validation.verdict import figure as written
from nearfit.validation.verdict import title_of
from nearfit.validation.wording import sentence


def plot_comparison(ranking: Ranking, verdict: str, path: FilePath | None) -> Figure:
    figure, (errors, *panels) = new_panels(3, size=(4.3, 4.1))
    figure.suptitle(verdict, fontsize=11, color=INK)
    draw_errors(errors, ranking)
    scores, measure = ranking.scores[ranking.best], ranking.measure
    # If one of two classes is rare, a confusion matrix shows only that it is hardly ever predicted.
    is_by_chances = isinstance(scores, ClassScores) and scores.positive is not None and not measure.is_percent
    draw_chances = draw_roc if measure.is_gain else draw_calibration
    draw_finalists(panels, ranking, draw_chances if is_by_chances else draw_confusion)
    return finish(figure, path)


def draw_errors(axes: Axes, ranking: Ranking) -> None:
    for place, (model, error) in enumerate(ranking.errors.items()):
        colour = ACCENT if model == ranking.best else POINTS
        axes.plot([error.lower, error.upper], [place, place], color=colour, linewidth=2)
        axes.plot(error.value, place, "o", color=colour, clip_on=False)
        label: dict = {"xytext": (7, 0), "textcoords": "offset points", "va": "center", "fontsize": 8}
        end = np.fmax(error.upper, error.value)
        axes.annotate(written(error.value, ranking), (end, place), color=INK, **label)
    axes.set_yticks(range(len(ranking.errors)), [*map(title_of, ranking.errors)])
    axes.set(xlim=(0, 1.2 * axes.dataLim.xmax or 1), ylim=(len(ranking.errors) - 0.5, -0.5))
    axes.grid(False, axis="y")
    if ranking.measure.is_percent:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    title = f"On unseen rows, {'higher' if ranking.measure.is_gain else 'lower'} is better"
    describe(axes, title, f"{sentence(ranking.measure.title)}, with a {LEVEL:.0%} interval")


def draw_finalists(
    two_axes: list[Axes],
    ranking: Ranking,
    draw_classes: Callable[[Axes, ClassScores, str], None] = draw_confusion,
) -> None:
    for axes, model in zip(two_axes, ranking.finalists):
        scores = ranking.scores[model]
        if isinstance(scores, ClassScores):
            draw_classes(axes, scores, title_of(model))
        else:
            draw_predictions(axes, scores, title_of(model))
    ends = [end for axes in two_axes for end in axes.get_xlim()]
    spans = [abs(axes.get_xlim()[1] - axes.get_xlim()[0]) for axes in two_axes]
    # One scale makes the two comparable, unless a wild prediction would then hide both.
    if not ranking.measure.is_for_classes and max(spans) < 2 * min(spans):
        for axes in two_axes:
            axes.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
