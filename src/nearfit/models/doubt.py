"""Doubt grows with distance: wider intervals and sets for rows that lie beyond what calibration saw.

The calibration rows' errors say nothing of a blank that they never had, or of a value past their range. So
some of them, the *probes*, are predicted again with one column's value taken away. What that moves each
prediction is the column's *shift*. A query at distance d in that column (see `support.py`) is then expected
to err as the probes would with d times their shifts added:

    limit(d) = the conformal quantile of the probes' scores after adding Σ over columns of d × shift

An interval's margin m becomes √(m² + limit(d)² − limit(0)²), and a set admits limit(d) − limit(0) more.
So nothing changes at distance 0, and a column that the model hardly uses widens little.

For a new cluster, a probe is moved as far as to the nearest other clusters, and as far the opposite way. In
the mean of the two shifts a smooth effect cancels, and what the model learned of each cluster by heart stays.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import evenly
from nearfit.data.encoder import Encoder
from nearfit.data.restrictions import BLANK
from nearfit.data.source import RowSource
from nearfit.models.conformal import Calibration, conformal_rank, true_class_scores
from nearfit.models.support import CLUSTER, UNMATCHED, Doubt
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.method import Method
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.transform import ScaledTransform
from nearfit.search.duplicates import find_copies
from nearfit.tables.columns import UNSEEN

_PROBES = 400
_CAUSES_AT_ONCE = 16
_QUERIES_AT_ONCE = 4096
_NEAREST_CLUSTERS = 3


class Probes:
    """Some calibration rows, and the shifts that have been found for them so far."""

    def __init__(
        self, encoder: Encoder, method: Method, calibration: Calibration, cluster_columns: Ints
    ) -> None:
        self._encoder = encoder
        self._method = method
        self._cluster_columns = cluster_columns
        order = calibration.rows.content_order.rows
        picked = order[evenly(len(order), _PROBES)]
        self._rows = calibration.rows.take(picked)
        self._clusters = calibration.rows.matrix[:, cluster_columns] if len(cluster_columns) else None
        self._unshifted = self._judged(calibration.predictions[picked])
        self._shifts: dict[int, Floats] = {}  # by cause

    def find_shifts(self, causes: Iterable[int], source: Callable[[], RowSource]) -> None:
        """Predict the probes from `source()` without each of these features, unless that has been done."""
        new = sorted(set(causes) - self._shifts.keys())
        rows = self._rows
        for start in range(0, len(new), _CAUSES_AT_ONCE):
            changed = {cause: self._changed(cause) for cause in new[start : start + _CAUSES_AT_ONCE]}
            matrices = [rows.matrix, *(matrix for each in changed.values() for matrix in each)]
            own = rows.take(np.tile(np.arange(len(rows)), len(matrices)))
            predicted = self._method.predict(source(), np.vstack(matrices), own).values
            judged = iter(map(self._judged, np.split(predicted, len(matrices))))
            as_they_are = next(judged)
            for cause, each in changed.items():
                self._shifts[cause] = np.mean([next(judged) for _ in each], axis=0) - as_they_are

    def limits(self, doubts: Sequence[Doubt], level: float) -> tuple[Ints, Floats, Floats]:
        """Return the queries that are doubted, limit(d) for each as (query, target), and limit(0)."""
        causes = sorted({doubt.cause for doubt in doubts})
        shifts = np.array([self._shifts[cause] for cause in causes])
        queries = np.unique(np.concatenate([doubt.queries for doubt in doubts]))
        limits = np.empty((len(queries), self._unshifted.shape[1]))
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            block = queries[start : start + _QUERIES_AT_ONCE]
            squares = np.zeros((len(block), len(causes)))
            for doubt in doubts:
                inside = slice(*np.searchsorted(doubt.queries, [block[0], block[-1] + 1]))
                rows = np.searchsorted(block, doubt.queries[inside])
                squares[rows, causes.index(doubt.cause)] += doubt.distances[inside] ** 2
            which, first_rows, _ = find_copies(squares)  # blanks and new levels give few distinct patterns
            moves = np.einsum("qc,cpt->qpt", np.sqrt(squares[first_rows]), shifts)
            limits[start : start + len(block)] = self._quantile(self._unshifted + moves, level)[which]
        return queries, limits, self._quantile(self._unshifted[None], level)[0]

    def _judged(self, predicted: Floats) -> Floats:
        """Reduce class probabilities to the true class's score, which is all that a set's limit needs."""
        rows = self._rows
        return (
            true_class_scores(rows.labels, self._encoder.response.order, predicted)
            if rows.n_classes
            else predicted
        )

    def _quantile(self, judged: Floats, level: float) -> Floats:
        """Return the conformal quantile of the scores of (query, probe, target) predictions."""
        scores = judged if self._rows.n_classes else np.abs(self._rows.targets - judged)
        rank = min(conformal_rank(level, len(self._rows)), len(self._rows) - 1)
        return np.partition(scores, rank, axis=1)[:, rank]

    def _changed(self, cause: int) -> list[Floats]:
        """Return one or more versions of the probes, whose mean prediction gives the shift."""
        if cause == UNMATCHED:
            matrix = self._rows.matrix.copy()
            matrix[:, self._encoder.keys] = BLANK
            return [matrix]
        return self._in_other_clusters() if cause == CLUSTER else [self._without(cause)]

    def _without(self, feature: int) -> Floats:
        encoder, matrix = self._encoder, self._rows.matrix.copy()
        value, *flag = np.flatnonzero(encoder.owners == feature)
        parts = next((parts for parts in encoder.vectors if value in parts), [value])
        if encoder.features[feature].kind == "score":  # a text's scores all go with it
            term = encoder.features[feature].term
            parts = np.flatnonzero(encoder.terms_of_columns[: len(encoder.numbers)] == term)
        matrix[:, parts] = UNSEEN if encoder.features[feature].is_coded else encoder.medians.values[parts]
        matrix[:, flag] = 1
        return matrix

    def _in_other_clusters(self) -> list[Floats]:
        assert self._clusters is not None
        is_coded = self._cluster_columns >= self._rows.matrix.shape[1] - len(self._rows.n_levels)
        numbers_first = np.argsort(is_coded, kind="stable")
        columns = self._cluster_columns[numbers_first]
        clusters = np.ascontiguousarray(self._clusters[:, numbers_first])
        clusters = clusters[find_copies(clusters).first_rows]

        spans = np.where(is_coded[numbers_first], 1, np.ptp(clusters, axis=0))
        scale = 1 / np.maximum(spans, 1e-300)
        transform = ScaledTransform(Euclidean(), np.zeros(len(columns)), scale, (2,) * is_coded.sum())
        index = NeighborIndex.of_matrix(clusters, transform)
        asked = np.ascontiguousarray(self._rows.matrix[:, columns])
        nearest = index.nearest(asked, min(1 + _NEAREST_CLUSTERS, len(clusters)))[1]
        others = nearest[:, len(clusters) > 1 :]  # the nearest is the probe's own

        # Each column follows another of those clusters, or the probe would be one that the model knows.
        positions = np.arange(len(columns))
        theirs = clusters[others[:, positions % others.shape[1]], positions]
        towards, away = self._rows.matrix.copy(), self._rows.matrix.copy()
        towards[:, columns] = theirs
        away[:, columns] = np.where(is_coded[numbers_first], theirs, 2 * asked - theirs)
        return [towards, away]
