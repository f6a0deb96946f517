"""Tied votes."""

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.options import TieBreak

_ROUNDING = 1e-11


def settle(
    probabilities: Floats, remoteness: Floats, class_sizes: Ints, tie_break: TieBreak, seed: int
) -> Floats:
    """Give the winner of each tied vote one more ulp, so that the prediction is always the argmax."""
    top = np.take_along_axis(probabilities, probabilities.argmax(axis=1)[:, None], axis=1)
    leads = probabilities >= top - _ROUNDING
    if np.count_nonzero(leads) == len(leads):
        return probabilities
    tied = np.flatnonzero(np.count_nonzero(leads, axis=1) > 1)
    leads, top = leads[tied], top[tied]
    probabilities[tied] = np.where(leads, top, probabilities[tied])
    if tie_break == "random":
        leads = _lowest(np.random.default_rng(seed).random(leads.shape), leads)
    else:
        leads = _lowest(1 / (1 + class_sizes), _lowest(remoteness[tied], leads))
    probabilities[tied, leads.argmax(axis=1)] = np.nextafter(top[:, 0], 2)
    return probabilities


def _lowest(scores: Floats, among: Bools) -> Bools:
    scores = np.where(among, scores, np.inf)
    return among & (scores <= scores.min(axis=1, keepdims=True) * (1 + _ROUNDING))
