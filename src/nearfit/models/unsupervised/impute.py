"""Fill each gap from the nearest rows that have a value for it, which are its donors.

Distance is measured over the terms that both rows have. Under `scale="auto"`, each term counts by its
relevance: how closely it is correlated with the missing columns. The donors' numbers are then averaged, and
their categories voted on. A far value, such as −9999, sways neither the relevances nor a mean in which it is
outnumbered.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import evenly
from nearfit.data.encoder import Encoder, is_place, source_columns
from nearfit.errors import NearfitError, bad_value, choose
from nearfit.formula.syntax import quote_name
from nearfit.models.unsupervised.reference import Reference
from nearfit.neighbors.neighborhood import call_without_padding
from nearfit.neighbors.scaling import Fences
from nearfit.options import as_k
from nearfit.runtime.progress import stage
from nearfit.runtime.threads import blas_threads_for, in_chunks
from nearfit.search.duplicates import find_copies
from nearfit.search.partial import Donors, PartialSearcher, Queries
from nearfit.search.space import EPSILON
from nearfit.tables.columns import AnyColumn, Categories, Column, Numbers, numbers_in
from nearfit.tables.frames import Fills
from nearfit.tables.table import Table

DonorWeights: TypeAlias = Literal["uniform", "distance"] | Callable[[Floats], ArrayLike]

_SAMPLE = 4000  # rows that show how the columns are related
_BLOCK = 2**17  # cells of queries between reports of progress
_UNSHARED_SHARE = 0.25  # of the total between two rows at random
_METRICS = ("euclidean", "manhattan", "gower", "hamming")

_MOST_LEVELS = 30
_FLOOR = 0.05  # columns may matter in ways that no correlation shows


class DonorColumn(NamedTuple):
    """A column as values that can be averaged, or codes that can be voted on, and the way back."""

    values: Floats  # (row,), or (row, part); NaN for gaps
    is_voted: bool
    column: Callable[[Floats], AnyColumn]

    @classmethod
    def of(cls, name: str, column: AnyColumn, encoder: Encoder) -> "DonorColumn":
        if not isinstance(column, Column):  # each part of a cell is averaged
            return cls(column.values, False, lambda means: replace(column, values=means))
        if isinstance(column, Categories):
            codes = np.where(column.missing, np.nan, column.codes)
            return cls(codes, True, lambda won: replace(column, codes=won.astype(np.int32)))
        uses = [variable for term in encoder.terms for variable in term if name in variable.columns]
        if any(is_place(variable) and variable.columns[1:] == (name,) for variable in uses):
            return _longitudes(numbers_in(column, "real", name))
        factor = f"factor({quote_name(name)}"
        if any(variable.label.startswith((f"{factor})", f"{factor},")) for variable in uses):
            distinct, codes = np.unique(column.values, return_inverse=True)
            codes = np.where(column.missing, np.nan, codes)
            return cls(codes, True, lambda won: Numbers(distinct[won.astype(np.int64)], column.kind))
        return cls(column.values, False, lambda means: Numbers(means, column.kind))


class Imputer:
    """The imputer of one set of reference rows.

    A gap's kind is its column, among those of the user's table that have a value to give.
    """

    def __init__(self, reference: Reference) -> None:
        encoder = reference.encoder
        transform = reference.transform
        if encoder.text_columns:
            raise NearfitError("Imputing cannot measure by text(). Leave it out of the formula.")
        if transform.metric.name not in _METRICS:
            fault = f"cannot measure between rows with gaps. To impute, choose from {', '.join(_METRICS)}."
            raise bad_value("metric", transform.metric.name, fault)
        self._reference = reference
        self._norm = transform.norm
        width = len(encoder.owners)
        # The matrix's flags for gaps play no part.
        self._kept = np.r_[: len(encoder.numbers), width - len(encoder.coded) : width]
        self._terms = reference.encoder.terms_of_columns[self._kept]
        self._n_numbers = min(self._norm.n_numbers, len(encoder.numbers))
        order = reference.rows.content_order.rows
        self._points = self._with_gaps(reference.table, reference.matrix)[order]
        columns = {name: reference.table.any_column(name).take(order) for name in encoder.sources}
        columns = {name: column for name, column in columns.items() if not column.missing.all()}
        self._names = [*columns]
        self._can_fill = np.array([~column.missing for column in columns.values()])
        self._pools = [DonorColumn.of(name, column, encoder) for name, column in columns.items()]
        self._influences = [self._influences_in(pool) for pool in self._pools]

    def fills(self, table: Table, k: int, weights: DonorWeights) -> Fills:
        k = min(as_k(k), len(self._points))
        if not callable(weights):
            choose("weights", weights, dict.fromkeys(("uniform", "distance")))
        points = self._with_gaps(table, self._reference.encoder.encode(table))
        lacks = np.array([table.any_column(name).missing for name in self._names], bool).T
        if not lacks.any():
            return {}
        rows = np.flatnonzero(lacks.any(axis=1))
        # Equal queries are answered once: they are many just where ties, which take long, are many.
        copies = find_copies(np.column_stack([np.nan_to_num(points[rows], nan=np.inf), lacks[rows]]))
        found = self._filled(points[rows[copies.first_rows]], lacks[rows[copies.first_rows]], k, weights)
        return {
            name: (rows[is_gap], pool.column(values[copies.point_of_row[is_gap]]))
            for name, pool, values, is_gap in zip(self._names, self._pools, found, lacks[rows].T)
            if is_gap.any()
        }

    def _filled(self, points: Floats, lacks: Bools, k: int, weights: DonorWeights) -> list[Floats]:
        """Return, for each kind, a value for each query.

        Where no donor is found, it is the column's usual value.
        """
        singles = np.empty(lacks.T.shape)
        found = [
            row if usual.ndim == 0 else np.empty((len(points), len(usual)))
            for row, usual in zip(singles, self._usual)
        ]
        for values, usual in zip(found, self._usual):
            values[:] = usual
        searcher = self._searcher
        is_learned = self._reference.scale == "auto"
        relevances, unshared_cost = (self._relevance, self._unshared_cost) if is_learned else (None, 0.0)

        def gaps_of(rows: Ints) -> tuple[Queries, Ints, Ints]:
            """Return these rows as queries, and the query and the kind of each of their gaps."""
            owners, kinds = map(np.ascontiguousarray, np.nonzero(lacks[rows]))
            by_term = None if relevances is None else _summed(lacks[rows], relevances)
            return self._queries(points[rows], by_term, unshared_cost), owners, kinds

        plan = searcher.plan(points, gaps_of, k)

        def fill(start: int, stop: int) -> None:
            rows = plan.order[at + start : at + stop]
            queries, owners, kinds = gaps_of(rows)
            for near in searcher.donors(queries, owners, kinds, k, plan.walks):
                mass = near.shares * _donor_weights(near, weights, queries.rounding[owners[near.gaps]])
                for gaps, values in self._pooled(near, kinds[near.gaps], mass):
                    if values.ndim == 1:
                        singles[kinds[gaps], rows[owners[gaps]]] = values
                    else:
                        found[kinds[gaps[0]]][rows[owners[gaps]]] = values

        step = _BLOCK // points.shape[1] + 1
        with stage("Filling gaps", len(points)) as advance:
            for at in range(0, len(points), step):
                count = min(step, len(points) - at)
                in_chunks(fill, count, plan.ns_each)
                advance(count)
        return found

    def _pooled(self, near: Donors, kinds: Ints, mass: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Yield gaps and their values: all the means of single values at once, all the votes, and each
        vector.
        """
        cells, influences, batches = self._cells
        for batch in np.unique(batches):
            entries = np.flatnonzero((batches[kinds] == batch) & (mass > 0))
            if not len(entries):
                continue
            gaps = near.gaps[entries]
            rows = near.rows[entries]
            pool = self._pools[kinds[entries[0]]]
            given = cells[kinds[entries], rows] if pool.values.ndim == 1 else pool.values[rows]
            if pool.is_voted:
                yield np.unique(gaps), _votes(given, gaps, mass[entries], near.distances[entries])
            else:
                yield (
                    np.unique(gaps),
                    _fenced_means(given, gaps, mass[entries], influences[kinds[entries], rows]),
                )

    def _influences_in(self, pool: DonorColumn) -> Floats:
        """Return how much each row's value counts in a mean, which is 1 unless some part of it is far."""
        if pool.is_voted or not self._reference.is_fenced:
            return np.ones(len(pool.values))
        matrix = pool.values.reshape(len(pool.values), -1)
        return Fences.of(matrix).influences(matrix).min(axis=1)

    def _pulled_in(self, matrix: Floats) -> Floats:
        return Fences.of(matrix).pulled_in(matrix) if self._reference.is_fenced else matrix

    def _with_gaps(self, table: Table, matrix: Floats) -> Floats:
        """Return the encoded rows with NaN in place of what the encoder put in the gaps."""
        encoder = self._reference.encoder
        is_gap = encoder.unknown_cells(table)[1][:, encoder.owners[self._kept]]
        return np.ascontiguousarray(np.where(is_gap, np.nan, matrix[:, self._kept]))

    def _queries(self, points: Floats, by_term: Floats | None, unshared_cost: float) -> Queries:
        """Weigh each query's known columns, by the relevance of their terms if `by_term` gives it."""
        scale = self._norm.scale[self._kept]
        columns_in_term = np.bincount(self._terms)
        n_terms = len(columns_in_term)
        relevances = 1.0 if by_term is None else by_term[:, self._terms]
        weights = ~np.isnan(points) * (scale > 0) * relevances
        # The mean over shared terms, times the number of all: a distance between whole rows is unchanged.
        scales = scale * weights ** (1 / self._norm.power)
        shares = weights / columns_in_term[self._terms] / n_terms
        magnitudes = np.nansum((np.abs(points) * scale)[:, : self._n_numbers], axis=1)
        rounding = 4 * EPSILON * n_terms * magnitudes
        points, scales, shares = map(np.ascontiguousarray, (points, scales, shares))
        return Queries(points, scales, shares, rounding, unshared_cost)

    @cached_property
    def _searcher(self) -> PartialSearcher:
        scale = self._norm.scale[self._kept]
        return PartialSearcher(self._points, scale, self._n_numbers, self._norm.power, self._can_fill)

    @cached_property
    def _cells(self) -> tuple[Floats, Floats, Ints]:
        """The single values and their influences, each as (kind, row), and the batch that pools each kind."""
        cells = np.array([pool.values.reshape(len(self._points), -1)[:, 0] for pool in self._pools])
        batches = [
            pool.is_voted if pool.values.ndim == 1 else 2 + kind for kind, pool in enumerate(self._pools)
        ]
        return cells, np.array(self._influences), np.array(batches)

    @cached_property
    def _usual(self) -> list[Floats]:
        """The usual value of each column to fill is its mean over all the rows, or its commonest level."""
        usual = []
        for pool, influences, has_value in zip(self._pools, self._influences, self._can_fill):
            known = pool.values[has_value]
            one_gap = np.zeros(len(known), np.int64)
            ones = np.ones(len(known))
            if pool.is_voted:
                usual.append(_votes(known, one_gap, ones, ones)[0])
            else:
                usual.append(_fenced_means(known, one_gap, ones, influences[has_value])[0])
        return usual

    @cached_property
    def _sample(self) -> Floats:
        """The points of some rows at even steps, with their far numbers pulled in."""
        points = self._points[evenly(len(self._points), _SAMPLE)]
        n_numbers = len(self._reference.encoder.numbers)
        return np.hstack([self._pulled_in(points[:, :n_numbers]), points[:, n_numbers:]])

    @cached_property
    def _unshared_cost(self) -> float:
        """The cost of sharing no column. Without it, a row that shares few is often near by chance."""
        points = self._sample
        partners = np.roll(points, len(points) // 2, axis=0)
        differences = np.abs(points - partners)
        differences[:, self._n_numbers :] = np.sign(differences[:, self._n_numbers :])
        costs = np.minimum(differences * self._norm.scale[self._kept], 1e100) ** self._norm.power
        mean_costs = np.nansum(costs, axis=0) / np.maximum((costs >= 0).sum(axis=0), 1)
        return _UNSHARED_SHARE * float(mean_costs.sum())

    @cached_property
    def _relevance(self) -> Floats:
        """The relevances, as (kind, term).

        A kind's add up to 1 over the other terms, so that each gap has an equal say.
        """
        encoder = self._reference.encoder
        is_coded = np.arange(len(self._kept)) >= len(encoder.numbers)
        terms = []
        for position in range(len(encoder.terms)):
            is_own = self._terms == position
            values = self._sample[:, is_own]
            terms.append(_indicators(values[:, 0]) if is_coded[is_own].any() else values)
        rows = evenly(len(self._points), _SAMPLE)
        targets = [
            _indicators(pool.values[rows])
            if pool.is_voted
            else self._pulled_in(pool.values[rows].reshape(len(rows), -1))
            for pool in self._pools
        ]
        relevances = _squared_correlations(targets, terms)
        # A term cannot help to fill one of its own columns.
        kinds = {name: kind for kind, name in enumerate(self._names)}
        for position, term in enumerate(encoder.terms):
            own_kinds = [kinds[name] for name in source_columns([term]) if name in kinds]
            relevances[own_kinds, position] = 0
        return relevances / np.maximum(relevances.sum(axis=1, keepdims=True), 1e-300)

    def __reduce__(self) -> tuple:
        return Imputer, (self._reference,)


def _summed(lacks: Bools, relevances: Floats) -> Floats:
    """Add up the relevances over each query's gaps.

    BLAS is not used, since its rounding depends on a row's place in the batch.
    """
    sums = np.zeros((len(lacks), relevances.shape[1]))
    for is_gap, by_term in zip(lacks.T, relevances):
        sums[is_gap] += by_term
    return sums


def _longitudes(degrees: Floats) -> DonorColumn:
    """Average longitudes as directions, since 179° and −179° must not give 0°."""

    def column(directions: Floats) -> Numbers:
        angles = np.degrees(np.arctan2(*directions.T)).round(11)
        return Numbers(angles % 360 if (degrees > 180).any() else angles)

    return DonorColumn(
        np.column_stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))]), False, column
    )


def _donor_weights(near: Donors, weights: DonorWeights, rounding: Floats) -> Floats | float:
    """Weigh each donor as the user asked. By distance, exact matches share all the weight."""
    if weights == "uniform" or not len(near.gaps):
        return 1.0
    starts, which = _runs(near.gaps)
    distances = np.where(near.distances <= rounding, 0, np.minimum(near.distances, 1e300))
    if not callable(weights):
        least = np.minimum.reduceat(distances, starts)[which]
        return np.divide(least, distances, out=np.ones(len(which)), where=distances > 0)
    is_donor = np.arange((counts := np.bincount(which)).max()) < counts[:, None]
    padded = np.zeros(is_donor.shape)
    padded[is_donor] = distances
    fault = "The weights function must take an array of distances, and give a weight for each."
    return call_without_padding(weights, is_donor, padded, by_slot=True, fault=fault)[is_donor]


def _fenced_means(values: Floats, gaps: Ints, mass: Floats, influences: Floats) -> Floats:
    """Average each gap's donors, with far values weighed down unless the gap lies among them.

    It does if two or more have most of the weight. A lone far value is likely a mistake, however near it is.
    """
    means = _weighted_means(values, gaps, mass)
    is_far = influences < 1
    if not is_far.any():
        return means
    starts, _ = _runs(gaps)
    n_far = np.add.reduceat(is_far, starts, dtype=np.int64)
    is_among_far = (n_far > 1) & (_weighted_means(is_far.astype(float), gaps, mass) > 0.5)
    is_weighed_down = (n_far > 0) & ~is_among_far
    # Not by `_weighted_means`, which measures from the first donor: if that is far, the others lose digits.
    weights = mass * influences
    weighed_down = (np.add.reduceat(values.T * weights, starts, -1) / np.add.reduceat(weights, starts)).T
    means[is_weighed_down] = weighed_down[is_weighed_down]
    return means


def _weighted_means(values: Floats, gaps: Ints, mass: Floats) -> Floats:
    """Return a weighted mean for each gap, from entries that are in order of their gaps."""
    starts, which = _runs(gaps)
    first = values[starts]  # measured from one of them, equal values stay exact
    shares = mass / np.add.reduceat(mass, starts)[which]
    return first + np.add.reduceat((values - first[which]).T * shares, starts, -1).T


def _votes(codes: Floats, gaps: Ints, mass: Floats, distances: Floats) -> Floats:
    """Return the winning level for each gap.

    A tied vote goes to the closer level, and then to the first. Rounding must not decide it.
    """
    n_codes = int(codes.max()) + 1
    keys, which = np.unique(gaps * n_codes + codes.astype(np.int64), return_inverse=True)
    owners, levels = np.divmod(keys, n_codes)
    totals = np.bincount(which, mass)
    remoteness = np.bincount(which, mass * np.minimum(distances, 1e290))
    order = np.lexsort((levels, _coarse(remoteness), -_coarse(totals), owners))
    return 1.0 * levels[order[_runs(owners)[0]]]


def _runs(ascending: Ints) -> tuple[Ints, Ints]:
    """Find where each run of equal numbers starts, and the run that each number is in."""
    is_first = np.diff(ascending, prepend=-1) > 0
    return np.flatnonzero(is_first), np.cumsum(is_first) - 1


def _coarse(values: np.ndarray) -> Ints:
    """Return keys in the values' order, which are equal where those agree to about ten digits."""
    return (values.view(np.int64) + 2**19) >> 20


def _squared_correlations(targets: Sequence[Floats], terms: Sequence[Floats]) -> Floats:
    """Return squared correlations, as (target, term), over the rows that have both, less what chance gives.

    Each is given as (row, part), with NaN for gaps.
    """
    (y, y_has, y_starts) = _standardised(targets)
    (x, x_has, x_starts) = _standardised(terms)
    with blas_threads_for(x.shape[1]), np.errstate(all="ignore"):
        counts = y_has.T @ x_has
        y_sums = y.T @ x_has
        x_sums = y_has.T @ x
        products = y.T @ x - y_sums * x_sums / counts
        y_squares = (y * y).T @ x_has - y_sums**2 / counts
        x_squares = y_has.T @ (x * x) - x_sums**2 / counts
        spreads = y_squares * x_squares
        squares = np.where(spreads > 1e-9, products**2 / spreads - 1 / counts, 0)
    explained = np.add.reduceat(squares, x_starts, axis=1).clip(0, 1)
    sizes = np.diff(y_starts, append=y.shape[1])
    return np.add.reduceat(explained, y_starts) / sizes[:, None] + _FLOOR


def _indicators(codes: Floats) -> Floats:
    """Return 0/1 columns for the commonest levels, or for one level where there are two."""
    is_known = ~np.isnan(codes)
    levels, counts = np.unique(codes[is_known], return_counts=True)
    if not len(levels):
        return codes[:, None]
    common = levels[np.argsort(-counts, kind="stable")[: 1 if len(levels) == 2 else _MOST_LEVELS]]
    return np.where(is_known[:, None], codes[:, None] == common, np.nan)


def _standardised(blocks: Sequence[Floats]) -> tuple[Floats, Floats, list[int]]:
    """Return the blocks side by side with 0 for gaps, a 1 for each value, and where each block starts."""
    values = np.hstack(blocks)
    has = ~np.isnan(values)
    values = np.where(has, values, 0)
    values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
    values = np.where(has, values - values.sum(axis=0) / np.maximum(has.sum(axis=0), 1), 0)
    values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
    return values, 1.0 * has, np.cumsum([0, *(block.shape[1] for block in blocks[:-1])]).tolist()
