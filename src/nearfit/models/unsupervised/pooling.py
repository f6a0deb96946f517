"""From the donors of a gap to its value: the mean of numbers, and the vote of categories."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearfit.arrays import Floats, Ints
from nearfit.data.encoder import Encoder, is_place
from nearfit.formula.syntax import quote_name
from nearfit.neighbors.neighborhood import call_without_padding
from nearfit.search.partial import Donors
from nearfit.tables.columns import Categories, Column, Numbers, numbers_in
from nearfit.tables.vectors import Vectors

DonorWeights: TypeAlias = Literal["uniform", "distance"] | Callable[[Floats], ArrayLike]


class DonorColumn(NamedTuple):
    """A column as values that can be averaged, or codes that can be voted on, and the way back."""

    values: Floats  # (row,), or (row, part); NaN for gaps
    is_voted: bool
    column: Callable[[Floats], Column | Vectors]

    @classmethod
    def of(cls, name: str, column: Column | Vectors, encoder: Encoder) -> "DonorColumn":
        if isinstance(column, Vectors):
            return cls(column.values, False, Vectors)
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

    def usual(self) -> Floats:
        """Of all the rows."""
        known = self.values[~np.isnan(self.values.reshape(len(self.values), -1)[:, 0])]
        gaps, mass = np.zeros(len(known), np.int64), np.ones(len(known))
        return (votes(known, gaps, mass, mass) if self.is_voted else means(known, gaps, mass))[0]


def _longitudes(degrees: Floats) -> DonorColumn:
    """As directions: 179° and −179° must not give 0°."""

    def column(directions: Floats) -> Numbers:
        angles = np.degrees(np.arctan2(*directions.T)).round(11)
        return Numbers(angles % 360 if (degrees > 180).any() else angles)

    return DonorColumn(
        np.column_stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))]), False, column
    )


def strengths(near: Donors, weights: DonorWeights, rounding: Floats) -> Floats | float:
    """By distance, exact matches share all the weight."""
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


def means(values: Floats, gaps: Ints, mass: Floats) -> Floats:
    """One for each gap, from entries that are in order of their gaps."""
    starts, which = _runs(gaps)
    first = values[starts]  # measured from one of them, equal values stay exact
    shares = mass / np.add.reduceat(mass, starts)[which]
    return first + np.add.reduceat((values - first[which]).T * shares, starts, -1).T


def votes(codes: Floats, gaps: Ints, mass: Floats, distances: Floats) -> Floats:
    """A tied vote goes to the closer level, and then to the first. Rounding must not decide it."""
    n_codes = int(codes.max()) + 1
    keys, which = np.unique(gaps * n_codes + codes.astype(np.int64), return_inverse=True)
    owners, levels = np.divmod(keys, n_codes)
    totals, remoteness = np.bincount(which, mass), np.bincount(which, mass * np.minimum(distances, 1e290))
    order = np.lexsort((levels, _coarse(remoteness), -_coarse(totals), owners))
    return 1.0 * levels[order[_runs(owners)[0]]]


def _runs(ascending: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal numbers starts, and the run that each is in."""
    is_first = np.diff(ascending, prepend=-1) > 0
    return np.flatnonzero(is_first), np.cumsum(is_first) - 1


def _coarse(values: np.ndarray) -> Ints:
    """In the same order, but equal where they agree to about ten digits."""
    return (values.view(np.int64) + 2**19) >> 20
