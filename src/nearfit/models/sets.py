"""Sets of classes that hold the true one as often as they say.

Each class gets a score for how surprising it would be. A set has the classes whose score is no higher than
the true class's nearly always was among the calibration rows.
"""

from collections.abc import Sequence

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.models.conformal import Calibration, conformal_place
from nearfit.models.decisions import ROUNDING, median_class

_STEP = 1e-6  # the surprise of one more class away from the median


def surprises(probabilities: Floats, order: Sequence[int]) -> Floats:
    """Minus the probability. For ordered classes, the probability that lies on the median's side."""
    if not order:
        return -probabilities
    ranked = probabilities[:, order]
    up_to, ranks = ranked.cumsum(axis=1), np.argsort(order)
    steps = np.arange(len(order)) - ranks[median_class(probabilities, order), None]
    return (np.where(steps > 0, up_to - ranked, (1 - up_to) * (steps < 0)) + _STEP * np.abs(steps))[:, ranks]


def true_surprises(labels: Ints, order: Sequence[int], probabilities: Floats) -> Floats:
    return np.take_along_axis(surprises(probabilities, order), labels[:, None], axis=1)


def limits(
    calibration: Calibration, order: Sequence[int], probabilities: Floats, level: float, by_class: bool
) -> Floats:
    """(query, class): the highest surprise that a set admits."""
    labels, held_out = calibration.rows.labels, calibration.predictions
    scores = true_surprises(labels, order, held_out)[:, 0]
    overall = np.sort(scores)[calibration.place(level)]
    if not by_class:
        return np.full(probabilities.shape, overall)
    # Classes with too few rows for a limit of their own share one.
    sizes = np.bincount(labels, minlength=held_out.shape[1])
    is_rare = np.array([conformal_place(level, size) >= size for size in sizes.tolist()])
    by_label = np.full(len(sizes), _limit(scores[is_rare[labels]], level, overall))
    for label in np.flatnonzero(~is_rare):
        by_label[label] = _limit(scores[labels == label], level, overall)
    # On average, the sure rows would make up for the misses among the least sure.
    doubtful = np.quantile(held_out.max(axis=1), 0.25) + ROUNDING
    in_doubt = _limit(scores[held_out.max(axis=1) <= doubtful], level, overall)
    return np.maximum(by_label, np.where(probabilities.max(axis=1) <= doubtful, in_doubt, -np.inf)[:, None])


def sets(probabilities: Floats, order: Sequence[int], highest: Floats) -> Bools:
    """The predicted class is always in. Ordered classes make a run, with no gap."""
    scores = surprises(probabilities, order)
    members = scores <= np.maximum(highest + ROUNDING, scores.min(axis=1, keepdims=True))
    if order:
        ranked = members[:, order]
        members[:, order] = (ranked.cumsum(axis=1) > 0) & (ranked[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    return members


def _limit(scores: Floats, level: float, overall: float) -> float:
    """With too few scores for the level, it admits all of them, and no less than the overall limit."""
    place = conformal_place(level, len(scores))
    return np.sort(scores)[place] if place < len(scores) else scores.max(initial=overall)
