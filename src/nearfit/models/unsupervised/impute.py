"""Filling each gap from the nearest rows that have a value for it, which are its donors."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import evenly
from nearfit.data.encoder import is_place
from nearfit.errors import bad_value, choose
from nearfit.models.unsupervised.reference import Reference
from nearfit.models.unsupervised.relevance import indicators, relevance
from nearfit.neighbors.neighborhood import call_without_padding
from nearfit.options import as_k
from nearfit.runtime.progress import stage
from nearfit.runtime.threads import in_chunks
from nearfit.search.duplicates import find_copies
from nearfit.search.partial import Donors, PartialSearcher, Queries
from nearfit.search.space import EPSILON
from nearfit.tables.columns import Categories, Column, Numbers, numbers_in
from nearfit.tables.filling import Fills
from nearfit.tables.table import Table
from nearfit.tables.vectors import Vectors

DonorWeights: TypeAlias = Literal["uniform", "distance"] | Callable[[Floats], ArrayLike]

_SAMPLE = 4000  # rows that show how the columns are related
_BLOCK = 2**17  # cells of queries between reports of progress
_DOUBT = 0.25  # of the total between two rows at random
_METRICS = ("euclidean", "manhattan", "gower", "hamming")


class Imputer:
    def __init__(self, reference: Reference) -> None:
        encoder, transform = reference.encoder, reference.transform
        if transform.metric.name not in _METRICS:
            fault = f"cannot measure between rows with gaps. To impute, choose from {', '.join(_METRICS)}."
            raise bad_value("metric", transform.metric.name, fault)
        self._reference, self._norm, width = reference, transform.norm, len(encoder.owners)
        # The matrix's flags for gaps play no part.
        self._kept = np.r_[: len(encoder.numbers), width - len(encoder.coded) : width]
        self._terms = reference.terms_of_columns[self._kept]
        order = reference.rows.content_order.rows
        self._points = self._opened(reference.table, reference.matrix)[order]
        columns = {name: reference.table.any_column(name).take(order) for name in encoder.sources}
        places = (variable for term in encoder.terms for variable in term if is_place(variable))
        self._longitudes = {
            place.columns[1]: columns[place.columns[1]] for place in places if len(place.columns) == 2
        }
        columns |= {name: _as_directions(column) for name, column in self._longitudes.items()}
        self._donors = {name: column for name, column in columns.items() if not column.missing.all()}

    def fills(self, table: Table, k: int, weights: DonorWeights) -> Fills:
        """A column that is blank in all the reference rows cannot be filled."""
        k = min(as_k(k), len(self._points))
        if not callable(weights):
            choose("weights", weights, dict.fromkeys(("uniform", "distance")))
        points = self._opened(table, self._reference.encoder.encode(table))
        lacks = np.array([table.any_column(name).missing for name in self._donors], bool).T
        if not lacks.any():
            return {}
        rows = np.flatnonzero(lacks.any(axis=1))
        # Equal queries are answered once: they are many just where ties, which take long, are many.
        copies = find_copies(np.column_stack([np.nan_to_num(points[rows], nan=np.inf), lacks[rows]]))
        firsts = rows[copies.first_rows]
        found = self._filled(points[firsts], lacks[firsts], k, weights)
        fills: dict[str, tuple[Ints, Column | Vectors]] = {}
        for kind, (name, donors) in enumerate(self._donors.items()):
            if (is_gap := lacks[rows, kind]).any():
                places = (np.cumsum(lacks[firsts, kind]) - 1)[copies.point_of_row[is_gap]]
                if (degrees := self._longitudes.get(name)) is not None:
                    fills[name] = rows[is_gap], _as_degrees(found[kind][places], degrees)
                else:
                    fills[name] = rows[is_gap], _like(donors, found[kind][places])
        return fills

    def _filled(self, points: Floats, lacks: Bools, k: int, weights: DonorWeights) -> list[Floats]:
        """For each column, the values for its gaps."""
        searcher, donors, places = self._searcher, [*self._donors.values()], np.cumsum(lacks, axis=0) - 1
        found = [np.repeat(usual, count, axis=0) for usual, count in zip(self._usual, lacks.sum(axis=0))]
        shared, doubt = (self._relevance, self._doubt) if self._reference.scale == "auto" else (None, 0.0)

        def fill(start: int, stop: int) -> None:
            part = slice(at + start, at + stop)
            owners, kinds = map(np.ascontiguousarray, np.nonzero(lacks[part]))
            queries = self._queries(
                points[part], None if shared is None else _summed(lacks[part], shared), doubt
            )
            for near in searcher.donors(queries, owners, kinds, k):
                mass = near.shares * _strengths(near, weights, queries.rounding[owners[near.gaps]])
                entries = np.flatnonzero(mass > 0)
                entries = entries[np.argsort(kinds[near.gaps[entries]], kind="stable")]
                present, starts = np.unique(kinds[near.gaps[entries]], return_index=True)
                for kind, own in zip(present, np.split(entries, starts[1:])):
                    gaps, which = np.unique(near.gaps[own], return_inverse=True)
                    values = _pooled(donors[kind].take(near.rows[own]), which, mass[own], near.distances[own])
                    found[kind][places[part][owners[gaps], kind]] = values

        step = _BLOCK // points.shape[1] + 1
        with stage("Filling gaps", len(points)) as advance:
            for at in range(0, len(points), step):
                # A nanosecond would do for ten cells, but short chunks would spend their time in Python.
                in_chunks(fill, count := min(step, len(points) - at), self._points.size / 40 + 200)
                advance(count)
        return found

    def _opened(self, table: Table, matrix: Floats) -> Floats:
        """With NaN in place of what the encoder put in the gaps."""
        encoder = self._reference.encoder
        is_gap = encoder.unknown_cells(table)[1][:, encoder.owners[self._kept]]
        return np.ascontiguousarray(np.where(is_gap, np.nan, matrix[:, self._kept]))

    def _queries(self, points: Floats, term_weights: Floats | None, doubt: float) -> Queries:
        scale, power, sizes = self._norm.scale[self._kept], self._norm.power, np.bincount(self._terms)
        weights = (
            ~np.isnan(points) * (scale > 0) * (1.0 if term_weights is None else term_weights[:, self._terms])
        )
        # The mean over shared terms, times the number of all: a distance between whole rows is unchanged.
        shares = weights / sizes[self._terms] / len(sizes)
        is_measured = np.arange(len(scale)) < self._n_numbers
        rounding = (
            4 * EPSILON * len(sizes) * (np.abs(np.nan_to_num(points)) * scale * is_measured).sum(axis=1)
        )
        points, scales, shares = map(np.ascontiguousarray, (points, scale * weights ** (1 / power), shares))
        return Queries(points, scales, shares, rounding, doubt)

    @property
    def _n_numbers(self) -> int:
        return min(self._norm.n_numbers, len(self._reference.encoder.numbers))

    @cached_property
    def _searcher(self) -> PartialSearcher:
        can_fill = np.array([~column.missing for column in self._donors.values()])
        return PartialSearcher(self._points, self._n_numbers, self._norm.power, can_fill)

    @cached_property
    def _usual(self) -> list[Floats]:
        """Each column's mean or commonest level, for a gap that has no donor."""
        known = (column.take(~column.missing) for column in self._donors.values())
        return [_pooled(c, np.zeros(len(c), np.int64), np.ones(len(c)), np.zeros(len(c))) for c in known]

    @cached_property
    def _doubt(self) -> float:
        """What a row pays for sharing no column. Otherwise one that shares few is often near by chance."""
        points = self._points[evenly(len(self._points), _SAMPLE)]
        sizes = np.abs(points - np.roll(points, len(points) // 2, axis=0))
        sizes[:, self._n_numbers :] = np.sign(sizes[:, self._n_numbers :])
        sizes = (sizes * self._norm.scale[self._kept]) ** self._norm.power
        return _DOUBT * float(np.sum(np.nansum(sizes, axis=0) / np.maximum((sizes >= 0).sum(axis=0), 1)))

    @cached_property
    def _relevance(self) -> Floats:
        """(column, term). A column's add up to 1 over the other terms, so that each gap has an equal say."""
        encoder, rows = self._reference.encoder, evenly(len(self._points), _SAMPLE)
        points, is_coded = self._points[rows], np.arange(len(self._kept)) >= len(encoder.numbers)
        terms = [
            indicators(points[:, own][:, 0]) if is_coded[own].any() else points[:, own]
            for own in self._terms == np.arange(len(encoder.terms))[:, None]
        ]
        targets = [
            indicators(np.where(column.missing, np.nan, column.codes))
            if isinstance(column, Categories)
            else column.values.reshape(len(rows), -1)
            for column in (each.take(rows) for each in self._donors.values())
        ]
        uses = [
            [any(name in variable.columns for variable in term) for term in encoder.terms]
            for name in self._donors
        ]
        found = np.where(uses, 0, relevance(targets, terms))
        return found / np.maximum(found.sum(axis=1, keepdims=True), 1e-300)


def _summed(lacks: Bools, relevances: Floats) -> Floats:
    """Not by BLAS, whose rounding depends on a row's place in the batch."""
    owners, kinds = np.nonzero(lacks)
    return np.add.reduceat(relevances[kinds], np.flatnonzero(np.diff(owners, prepend=-1)))


def _strengths(near: Donors, weights: DonorWeights, rounding: Floats) -> Floats | float:
    """By distance, exact matches share all the weight."""
    if weights == "uniform" or not len(near.gaps):
        return 1.0
    _, starts, which = np.unique(near.gaps, return_index=True, return_inverse=True)
    distances = np.where(near.distances <= rounding, 0, np.minimum(near.distances, 1e300))
    if not callable(weights):
        least = np.minimum.reduceat(distances, starts)[which]
        return np.divide(least, distances, out=np.ones(len(which)), where=distances > 0)
    is_donor = np.arange((counts := np.bincount(which)).max()) < counts[:, None]
    padded = np.zeros(is_donor.shape)
    padded[is_donor] = distances
    fault = "The weights function must take an array of distances, and give a weight for each."
    return call_without_padding(weights, is_donor, padded, by_slot=True, fault=fault)[is_donor]


def _pooled(donors: Column | Vectors, gaps: Ints, mass: Floats, distances: Floats) -> Floats:
    """For gaps numbered in order from 0: the mean, or the code that wins the vote."""
    starts, totals = np.flatnonzero(np.diff(gaps, prepend=-1)), np.bincount(gaps, mass)
    if not isinstance(donors, Categories):
        first = donors.values[starts]  # measured from one of them, equal values stay exact
        return first + np.add.reduceat((donors.values - first[gaps]).T * (mass / totals[gaps]), starts, -1).T
    keys, which = np.unique(gaps * len(donors.levels) + donors.codes, return_inverse=True)
    owners, codes = np.divmod(keys, len(donors.levels))
    votes, remoteness = np.bincount(which, mass), np.bincount(which, mass * np.minimum(distances, 1e290))
    # A tied vote goes to the closer level, and then to the first. Rounding must not decide it.
    order = np.lexsort((codes, _coarse(remoteness), -_coarse(votes), owners))
    return codes[order[np.flatnonzero(np.diff(owners, prepend=-1))]]


def _coarse(values: np.ndarray) -> Ints:
    """In the same order, but equal where they agree to about ten digits."""
    return (values.view(np.int64) + 2**19) >> 20


def _as_directions(longitudes: Column | Vectors) -> Vectors:
    """Which can be averaged: 179° and −179° must not give 0°."""
    angles = np.radians(numbers_in(longitudes, "real", "longitude"))
    return Vectors(np.column_stack([np.sin(angles), np.cos(angles)]))


def _as_degrees(directions: Floats, known: Column | Vectors) -> Numbers:
    degrees = np.degrees(np.arctan2(*directions.T)).round(11)
    return Numbers(degrees % 360 if (numbers_in(known, "real", "longitude") > 180).any() else degrees)


def _like(column: Column | Vectors, values: Floats) -> Column | Vectors:
    if isinstance(column, Categories):
        return replace(column, codes=values.astype(np.int32))
    return Numbers(values, column.kind) if isinstance(column, Numbers) else Vectors(values)
