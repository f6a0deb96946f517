"""The robust smoother that R draws through a scatter plot."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats

MAX_ROWS = 5_000
MAX_ANCHORS = 100
SPAN = 2 / 3  # the share of the rows behind each local line, as in R


class Curve(NamedTuple):
    x: Floats
    y: Floats


def lowess(x: Floats, y: Floats, robust_steps: int = 3) -> Curve:
    """Smooth by Cleveland's local lines, at up to 100 places and on up to 5,000 rows.

    Incomplete rows are skipped.
    """
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(rows) > MAX_ROWS:
        rows = np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False)
    x = x[rows]
    y = y[rows]
    anchors = _anchors(x)
    if len(anchors) < 2:
        return Curve(anchors, np.full(len(anchors), np.median(y) if len(y) else np.nan))
    offsets = (x - anchors[:, None]) / np.ptp(x)
    nearness = _tricube(np.abs(offsets), max(2, int(SPAN * len(x) + 1e-7)))
    smooth = _local_lines(offsets, y, nearness)
    for _ in range(robust_steps):
        misses = np.abs(y - np.interp(x, anchors, smooth))
        limit = 6 * np.median(misses)
        if limit <= 1e-7 * misses.mean():  # most rows are on the curve already
            break
        weights = nearness * (1 - np.minimum(misses / limit, 1) ** 2) ** 2
        smooth = _local_lines(offsets, y, np.where(weights.any(axis=1, keepdims=True), weights, nearness))
    return Curve(anchors, smooth)


def _anchors(x: Floats) -> Floats:
    distinct = np.unique(x)
    if len(distinct) <= MAX_ANCHORS:
        return distinct
    # Half follow the rows and half the axis, so that neither a crowd nor a long tail is skipped.
    steps = np.linspace(0, 1, MAX_ANCHORS // 2)
    return np.union1d(np.quantile(distinct, steps), distinct[0] + steps[1:-1] * np.ptp(distinct))


def _tricube(distances: Floats, count: int) -> Floats:
    reach = np.partition(distances, count - 1, axis=1)[:, count - 1, None]
    shares = np.divide(distances, reach, out=np.sign(distances), where=reach > 0)
    weights = (1 - np.minimum(shares, 1) ** 3) ** 3
    return np.where(weights.any(axis=1, keepdims=True), weights, distances <= reach)


def _local_lines(offsets: Floats, y: Floats, weights: Floats) -> Floats:
    """Return the height of each weighted line at offset 0. Rows with next to no spread give their mean."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    centres = (weights * offsets).sum(axis=1)
    centred = offsets - centres[:, None]
    variances = (weights * centred**2).sum(axis=1)
    slopes = (weights * centred) @ y / np.where(variances > 1e-6, variances, np.inf)
    return weights @ y - slopes * centres
