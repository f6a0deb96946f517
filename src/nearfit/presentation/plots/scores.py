"""Plots of predictions against the truth, for one model or for the models of a comparison."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from nearfit.arrays import Ints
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
    name_ticks,
    new_panels,
    plain,
    scatter,
)
from nearfit.presentation.verdict import figure as written
from nearfit.presentation.verdict import title_of
from nearfit.tables.columns import Label, level_text
from nearfit.tables.formatting import amount, percent, sentence, share
from nearfit.validation.metrics import ClassScores, NumberScores, Scores
from nearfit.validation.ranking import LEVEL, Ranking
from nearfit.validation.smoothing import Curve

MAX_TARGETS = 9
MAX_CLASSES = 25
MAX_WRITTEN = 12
_CHANCE: dict = {"color": MUTED, "linewidth": 0.8, "linestyle": ":"}
_SHARES = LinearSegmentedColormap.from_list("shares", ["#FAFAFA", POINTS])


def plot_scores(scores: Scores, path: FilePath | None, ax: Axes | None) -> Figure:
    if isinstance(scores, ClassScores):
        figure, (confusion, roc, precision, calibration) = new_panels(4, 2, size=(4.8, 4), ax=ax)
        draw_confusion(confusion, scores, "Confusion matrix")
        draw_roc(roc, scores, "ROC")
        draw_precision(precision, scores, "Precision and recall")
        draw_calibration(calibration, scores, "Calibration")
    else:
        figure, panels = new_panels(min(len(scores.targets), MAX_TARGETS), size=(5, 4.4), ax=ax)
        for target, axes in enumerate(panels):
            draw_predictions(axes, scores, "Predicted against actual", target)
    return finish(figure, path)


def draw_predictions(axes: Axes, scores: NumberScores, title: str, target: int = 0) -> None:
    actual = scores.actual[:, target]
    predicted = scores.predicted[:, target]
    name = plain(scores.targets[target])
    scatter(axes, actual, predicted)
    limits = (*axes.get_xlim(), *axes.get_ylim())
    ends = (min(limits), max(limits))
    axes.axline((ends[0], ends[0]), slope=1, color=ACCENT, linewidth=1.2, linestyle="--")
    axes.set(xlim=ends, ylim=ends)
    describe(axes, f"{title}: RMSE {amount(scores.rmse[target], 3)}", f"Actual {name}", f"Predicted {name}")


def draw_confusion(axes: Axes, scores: ClassScores, title: str) -> None:
    """Draw the confusion matrix.

    Cells are shaded by their share of the actual class, so that rare classes show too.
    """
    shown = _commonest(scores, MAX_CLASSES)
    counts = scores.confusion[np.ix_(shown, shown)]
    shares = counts / np.maximum(scores.confusion.sum(axis=1)[shown, None], 1)
    axes.imshow(shares, cmap=_SHARES, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    names = [level_text(scores.classes[i]) for i in shown]
    name_ticks(axes.xaxis, names)
    name_ticks(axes.yaxis, names)
    axes.tick_params(length=0, labelsize=8 if len(names) <= MAX_WRITTEN else 6)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    if len(names) <= MAX_WRITTEN:
        size = min(10.0, 300 / len(names) / len(f"{counts.max():,}"))
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.65 else INK if count else MUTED
            axes.text(column, row, f"{count:,}", ha="center", va="center", fontsize=size, color=colour)
    part = f" ({len(shown)} commonest classes)" if len(shown) < len(scores.classes) else ""
    describe(axes, f"{title}: {percent(scores.accuracy)} right", f"Predicted{part}", "Actual")


def draw_roc(axes: Axes, scores: ClassScores, title: str) -> None:
    _draw_curves(axes, scores, scores.roc, "auc", "lower right")
    axes.plot([0, 1], [0, 1], **_CHANCE)
    area = scores.overall["auc"]
    describe(axes, f"{title}: AUC {share(area)}", "False positive rate", "True positive rate")


def draw_precision(axes: Axes, scores: ClassScores, title: str) -> None:
    area = scores.overall["pr_auc"]
    corner = "lower left" if area > 0.5 else "upper right"
    _draw_curves(axes, scores, scores.precision_recall, "pr_auc", corner, "steps-post")
    if scores.positive is not None and scores.positive in scores.precision_recall:
        axes.axhline(scores.precision_recall[scores.positive][1][0], **_CHANCE)  # the share of that class
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    describe(axes, f"{title}: PR-AUC {share(area)}", "Recall", "Precision")


def draw_calibration(axes: Axes, scores: ClassScores, title: str) -> None:
    given, observed, lower, upper = scores.reliability
    axes.vlines(given, lower, upper, color=POINTS, linewidth=1, alpha=0.5)
    axes.plot(given, observed, "o-", color=POINTS, linewidth=1.4, markersize=4, clip_on=False)
    end = min(1.0, 1.1 * max(given.max(), upper.max()))
    axes.plot([0, end], [0, end], **_CHANCE)
    asked = "the predicted class" if scores.positive is None else plain(level_text(scores.positive), 20)
    heading = f"{title}: Brier score {amount(scores.brier, 3)}"
    describe(axes, heading, f"Probability given to {asked}", "Share that came true")


def _draw_curves(
    axes: Axes, scores: ClassScores, curves: dict[Label, Curve], area: str, loc: str, style: str = "default"
) -> None:
    """Draw the positive class's curve, or else those of the commonest classes."""
    drawn = _commonest(scores, len(PALETTE)).tolist()
    if scores.positive is not None:
        drawn = [scores.classes.index(scores.positive)]
    entries = []
    for i in (i for i in drawn if scores.classes[i] in curves):
        (line,) = axes.plot(*curves[scores.classes[i]], linewidth=1.6, drawstyle=style)
        name = plain(level_text(scores.classes[i]), 20)
        entries.append((line, f"{name}: {share(scores.by_class[area][i])}"))
    if entries:
        is_cut = scores.positive is None and len(drawn) < len(scores.classes)
        legend(axes, entries, loc=loc, title="Commonest classes" if is_cut else None, title_fontsize=8)


def _commonest(scores: ClassScores, count: int) -> Ints:
    return np.sort(np.argsort(-scores.confusion.sum(axis=1), kind="stable")[:count])


def plot_comparison(ranking: Ranking, verdict: str, path: FilePath | None, ax: Axes | None) -> Figure:
    figure, (errors, *panels) = new_panels(3, size=(4.3, 4.1), ax=ax)
    figure.suptitle(verdict, fontsize=11, color=INK)
    draw_errors(errors, ranking)
    scores = ranking.scores[ranking.best]
    measure = ranking.measure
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
    # One scale makes the two comparable, unless an outlying prediction would then hide both.
    if not ranking.measure.is_for_classes and max(spans) < 2 * min(spans):
        for axes in two_axes:
            axes.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
