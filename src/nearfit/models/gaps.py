"""Wider intervals and sets for rows that lack what nearly every training row had.

The calibration rows have those values, so their errors say nothing of doing without. Here some of them are
predicted again with each such column blank, and what that moves is added to their errors.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import evenly
from nearfit.data.encoder import Encoder
from nearfit.data.source import RowSource
from nearfit.models.conformal import Calibration, conformal_place
from nearfit.models.sets import true_surprises
from nearfit.neighbors.method import Method
from nearfit.search.duplicates import find_copies
from nearfit.tables.columns import UNSEEN

_PROBES, _AT_ONCE = 400, 16
_RARE = 0.02  # of the calibration rows


class Gaps:
    def __init__(self, encoder: Encoder, blend: Method, calibration: Calibration) -> None:
        self._encoder, self._blend, rows = encoder, blend, calibration.rows
        picked = rows.content_order.rows[evenly(len(rows), _PROBES)]
        self._probes, self._predictions = rows.take(picked), calibration.predictions[picked]
        self._shifts: dict[int, Floats] = {}  # by feature

    def probe(self, features: Iterable[int], source: Callable[[], RowSource]) -> None:
        """Find what doing without each of these features does to the predictions."""
        new, probes = sorted(set(features) - self._shifts.keys()), self._probes
        for start in range(0, len(new), _AT_ONCE):
            batch = new[start : start + _AT_ONCE]
            own = probes.take(np.tile(np.arange(len(probes)), 1 + len(batch)))
            predicted = self._blend.predict(
                source(), np.vstack([probes.matrix, *map(self._without, batch)]), own
            )
            whole, *without = map(self._relevant, np.split(predicted.values, 1 + len(batch)))
            self._shifts |= {feature: values - whole for feature, values in zip(batch, without)}

    def scores(self, unknown: Bools, level: float) -> Iterator[tuple[Ints, Floats]]:
        """The queries with each pattern of `unknown` features, and the score that they stay within."""
        which, first_rows, _ = find_copies(unknown.astype(np.float64))
        queries = np.split(np.argsort(which), np.cumsum(np.bincount(which))[:-1])
        probes = self._probes
        place = min(conformal_place(level, len(self._probes)), len(self._probes) - 1)
        for alike, pattern in zip(queries, unknown[first_rows]):
            if pattern.any():
                shifts = [self._shifts[feature] for feature in np.flatnonzero(pattern).tolist()]
                moved = self._relevant(self._predictions) + np.sum(shifts, axis=0)
                scores = moved if probes.n_classes else np.abs(probes.targets - moved)
                yield alike, np.partition(scores, place, axis=0)[place]

    def _relevant(self, predicted: Floats) -> Floats:
        """Of classes, only the true one's surprise matters."""
        probes, order = self._probes, self._encoder.response.order
        return true_surprises(probes.labels, order, predicted) if probes.n_classes else predicted

    def _without(self, feature: int) -> Floats:
        encoder, matrix = self._encoder, self._probes.matrix.copy()
        value, *flag = np.flatnonzero(encoder.owners == feature)
        parts = next((parts for parts in encoder.vectors if value in parts), [value])
        matrix[:, parts] = UNSEEN if encoder.features[feature].is_coded else encoder.medians.values[parts]
        matrix[:, flag] = 1
        return matrix


def rarely_missing(encoder: Encoder, matrix: Floats) -> Bools:
    """For each feature, by the rows of this matrix."""
    shares, first = np.zeros(len(encoder.features)), len(encoder.numbers)
    shares[encoder.flagged] = matrix[:, first : first + len(encoder.flagged)].mean(axis=0)
    gaps: Ints = np.array([len(encoder.features[i].levels) for i in encoder.coded], np.int64)
    shares[encoder.coded] = (matrix[:, first + len(encoder.flagged) :] == gaps).mean(axis=0)
    return (shares < _RARE) & ~np.array([feature.continues for feature in encoder.features])
