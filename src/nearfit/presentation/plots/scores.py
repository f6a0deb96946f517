"""Predictions against the truth: a scatter for numbers; the confusion matrix and ROC curves for classes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from nearfit.arrays import Ints
from nearfit.presentation.plots.canvas import (
    ACCENT,
    INK,
    MUTED,
    PALETTE,
    POINTS,
    PlotPath,
    describe,
    finish,
    legend,
    name_ticks,
    new_panels,
    plain,
    scatter,
)
from nearfit.tables.columns import level_text
from nearfit.validation.metrics import ClassScores, NumberScores, Scores
from nearfit.validation.wording import amount, percent, share

MAX_TARGETS, MAX_CLASSES, MAX_WRITTEN = 9, 25, 12
_SHARES = LinearSegmentedColormap.from_list("shares", ["#FAFAFA", POINTS])


def plot_scores(scores: Scores, path: PlotPath = None) -> Figure:
    if isinstance(scores, ClassScores):
        figure, (confusion, roc) = new_panels(2, size=(5, 4.4))
        draw_confusion(confusion, scores, "Confusion matrix")
        draw_roc(roc, scores, "ROC")
    else:
        figure, panels = new_panels(min(len(scores.targets), MAX_TARGETS), size=(5, 4.4))
        for target, axes in enumerate(panels):
            draw_predictions(axes, scores, "Predicted against actual", target)
    return finish(figure, path)


def draw_predictions(axes: Axes, scores: NumberScores, title: str, target: int = 0) -> None:
    actual, predicted = scores.actual[:, target], scores.predicted[:, target]
    name = plain(scores.targets[target])
    scatter(axes, actual, predicted)
    limits = (*axes.get_xlim(), *axes.get_ylim())
    ends = (min(limits), max(limits))
    axes.axline((ends[0], ends[0]), slope=1, color=ACCENT, linewidth=1.2, linestyle="--")
    axes.set(xlim=ends, ylim=ends)
    describe(axes, f"{title}: RMSE {amount(scores.rmse[target], 3)}", f"Actual {name}", f"Predicted {name}")


def draw_confusion(axes: Axes, scores: ClassScores, title: str) -> None:
    """Cells are shaded by their share of the actual class, so that rare classes show too."""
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
    drawn = [i for i in _commonest(scores, len(PALETTE)) if scores.classes[i] in scores.roc]
    if len(scores.classes) == 2:
        drawn = drawn[-1:]  # the first class's curve is the mirror image of the second's
    entries = []
    for i in drawn:
        (line,) = axes.plot(*scores.roc[scores.classes[i]], linewidth=1.6)
        entries.append((line, f"{plain(level_text(scores.classes[i]), 20)}: {share(scores.auc[i])}"))
    axes.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8, linestyle=":")
    if entries:
        heading = "AUC" if len(scores.classes) <= len(PALETTE) else "AUC, commonest classes"
        legend(axes, entries, loc="lower right", title=heading, title_fontsize=8)
    describe(axes, f"{title}: AUC {share(scores.means['auc'])}", "False positive rate", "True positive rate")


def _commonest(scores: ClassScores, count: int) -> Ints:
    return np.sort(np.argsort(-scores.confusion.sum(axis=1), kind="stable")[:count])
