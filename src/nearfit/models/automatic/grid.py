"""From rows to slots. A number is shared between the knots on either side of it, and a level has its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearfit.arrays import Bools, Codes, Floats, Ints, Singles
from nearfit.errors import require
from nearfit.models.automatic.sparse import Sparse
from nearfit.runtime.compiling import kernel

_BEYOND = 0.25  # of a column's range


@dataclass(frozen=True, eq=False)
class Grid:
    """A value beyond a column's knots counts as the nearest, and all levels that have no slot share one."""

    columns: Ints  # of the matrix, in an order fixed by their content
    n_numbers: int  # the matrix has codes from this column on
    starts: Ints  # each column's first slot, and then the number of slots
    knots: Floats  # ascending in each column; for codes, those that have a slot and then infinity
    slots: Ints  # of each knot

    @property
    def n_slots(self) -> int:
        return len(self.knots)

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(start, stop) for start, stop in zip(self.starts.tolist(), self.starts[1:].tolist())]

    @cached_property
    def is_coded(self) -> Bools:
        return self.columns >= self.n_numbers

    @cached_property
    def owners(self) -> Ints:
        """The column of the matrix for each slot."""
        return np.repeat(self.columns, np.diff(self.starts))

    def cells(self, matrix: Floats) -> Sparse:
        """(row, slot). A column's shares add up to 1."""
        most, starts = 2 * len(matrix) * len(self.columns), np.zeros(len(matrix) + 1, np.int64)
        slots, shares = np.empty(most, np.int32), np.empty(most, np.float32)
        layout = self.columns, self.n_numbers, self.starts, self.knots, self.slots
        _fill_cells(np.require(matrix, np.float64, ["C", "W"]), *layout, starts, slots, shares)
        return Sparse(starts, slots[: starts[-1]], shares[: starts[-1]])

    def simplified(self, matrix: Floats) -> Floats:
        """Rows that have the same slots become equal."""
        out = np.zeros_like(matrix)
        for j, span in zip(self.columns, self.spans):
            values, knots = matrix[:, j], self.knots[span]
            is_number = j < self.n_numbers
            out[:, j] = (
                values.clip(*knots[[0, -1]]) if is_number else np.where(np.isin(values, knots), values, -1)
            )
        return out

    def is_beyond(self, matrix: Floats) -> Bools:
        """Whether some number is well outside its column's knots."""
        is_number = ~self.is_coded
        low, high = self.knots[self.starts[:-1][is_number]], self.knots[self.starts[1:][is_number] - 1]
        values, margin = matrix[:, self.columns[is_number]], _BEYOND * (high - low)
        return np.asarray(((values < low - margin) | (values > high + margin)).any(axis=1))

    def check(self) -> None:
        starts, what = self.starts, "The grid's knots"
        require(len(starts) == len(self.columns) + 1 and starts[0] == 0, what)
        require((np.diff(starts) > 1).all() and starts[-1] == len(self.knots) == len(self.slots), what)
        require(np.array_equal(np.sort(self.slots), np.arange(self.n_slots)), what)
        for span, is_coded in zip(self.spans, self.is_coded):
            knots = self.knots[span]
            require(
                (knots[1:] > knots[:-1]).all() and (np.abs(knots[: len(knots) - is_coded]) < 1e305).all(),
                what,
            )


@kernel
def _fill_cells(
    matrix: Floats,
    columns: Ints,
    n_numbers: int,
    firsts: Ints,
    knots: Floats,
    slot_of_knot: Ints,
    starts: Ints,
    slots: Codes,
    shares: Singles,
) -> None:
    entry = 0
    for i in range(len(matrix)):
        for j in range(len(columns)):
            value, at, last = matrix[i, columns[j]], firsts[j], firsts[j + 1] - 1
            left = last + 1 - at
            while left > 1:
                half = left >> 1
                at += half * (knots[np.uint64(at + half)] <= value)
                left -= half
            share = 0.0
            if columns[j] >= n_numbers:
                at = at if knots[at] == value else last
            elif at < last and value > knots[at]:
                share = (value - knots[at]) / (knots[at + 1] - knots[at])
                slots[entry], shares[entry] = slot_of_knot[at + 1], share
                entry += 1
            slots[entry], shares[entry] = slot_of_knot[at], 1 - share
            entry += 1
        starts[i + 1] = entry
