"""A column whose every cell is a vector of the same length, such as an embedding."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError, require, row_number


@dataclass(frozen=True, eq=False)
class Vectors:
    """A missing row is all NaN, and no other has any."""

    values: Floats  # (row, dimension)
    kind: Literal["vector"] = "vector"

    def __len__(self) -> int:
        return len(self.values)

    @property
    def missing(self) -> Bools:
        return np.isnan(self.values[:, 0])

    def take(self, rows: Ints | Bools | slice) -> "Vectors":
        return Vectors(self.values[rows])

    def copy(self) -> "Vectors":
        return Vectors(self.values.copy())

    def check(self) -> None:
        require(self.values.ndim == 2 and self.values.shape[1], "The vectors of a column")


def vectors_of(flat: Any, lengths: Ints, name: str) -> Vectors:
    """From the rows' numbers end to end, and each row's count of them. An empty row is missing."""
    present = np.flatnonzero(lengths)
    dimension = int(lengths[present[0]]) if len(present) else 1
    if len(uneven := present[lengths[present] != dimension]):
        raise NearfitError(
            f"Column {name!r} has {dimension} numbers in row {row_number(present[0])}, but "
            f"{lengths[uneven[0]]} in row {row_number(uneven[0])}. Give every vector the same length.",
            column=name,
        )
    values = np.asarray(flat, np.float64).reshape(len(present), dimension)
    gaps = np.isnan(values).sum(axis=1)
    if len(partial := present[(gaps > 0) & (gaps < dimension)]):
        raise NearfitError(
            f"Column {name!r} lacks some numbers of its vector in row {row_number(partial[0])}. "
            "Fill them in, or make the whole cell missing.",
            column=name,
        )
    if len(present) == len(lengths):
        return Vectors(values)
    padded = np.full((len(lengths), dimension), np.nan)
    padded[present] = values
    return Vectors(padded)


def not_single_values(name: str | None = None) -> NearfitError:
    return NearfitError(
        f"{'A column' if name is None else f'Column {name!r}'} holds vectors, where single values are "
        "needed. Leave it out, or give each of its numbers a column.",
        column=name,
    )


class SparseVectors(Vectors):
    """Its values are `SparseRows`."""

    @property
    def missing(self) -> Bools:
        return np.zeros(len(self), bool)

    def take(self, rows: Ints | Bools | slice) -> "SparseVectors":
        return SparseVectors(self.values[rows])

    def copy(self) -> "SparseVectors":
        return self  # it was copied on the way in
