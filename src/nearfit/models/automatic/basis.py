"""The basis: from an encoded row to a few weighted bins, which are all that the model sees of it.

A number has a bin at each of its knots, and is shared between the two knots on either side of it:

    share of the upper bin = (x − lower knot) / (upper knot − lower knot)

A level has a bin of its own. So a table with one row for each bin stands for a sum of piecewise linear
curves and level effects. The additive model is such a table, and so is each network's first layer.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearfit.arrays import Bools, Codes, Floats, Ints, Singles
from nearfit.errors import require
from nearfit.models.automatic.sparse import SparseRows
from nearfit.runtime.compiling import kernel


@dataclass(frozen=True, eq=False)
class Basis:
    """The bins of some columns.

    A number beyond its column's knots counts as the nearest knot. All levels without a bin share one.
    """

    columns: Ints  # of the matrix, in an order fixed by their content
    n_numbers: int  # the matrix has codes from this column on
    starts: Ints  # each column's first bin, and then the number of bins
    knots: Floats  # ascending in each column; for codes, those that have a bin and then infinity
    bins: Ints  # of each knot

    @property
    def n_bins(self) -> int:
        return len(self.knots)

    @cached_property
    def spans(self) -> list[slice]:
        """Each column's bins."""
        return [slice(start, stop) for start, stop in zip(self.starts.tolist(), self.starts[1:].tolist())]

    @cached_property
    def is_coded(self) -> Bools:
        return self.columns >= self.n_numbers

    @cached_property
    def owners(self) -> Ints:
        """The column of the matrix that each bin belongs to."""
        return np.repeat(self.columns, np.diff(self.starts))

    def expand(self, matrix: Floats) -> SparseRows:
        """Return each row's shares of the bins. Within one column, they add up to 1."""
        most = 2 * len(matrix) * len(self.columns)
        starts = np.zeros(len(matrix) + 1, np.int64)
        bins = np.empty(most, np.int32)
        shares = np.empty(most, np.float32)
        layout = self.columns, self.n_numbers, self.starts, self.knots, self.bins
        _expand(np.require(matrix, np.float64, ["C", "W"]), *layout, starts, bins, shares)
        return SparseRows(starts, bins[: starts[-1]], shares[: starts[-1]])

    def effects(self, matrix: Floats, table: Floats) -> Floats:
        """Return what each column adds to `expand(matrix) @ table`, as (row, column, output)."""
        expanded = self.expand(matrix)
        parts = table[expanded.columns] * expanded.values[:, None]
        out = np.zeros((*matrix.shape, table.shape[1]))
        np.add.at(out, (expanded.entry_rows, self.owners[expanded.columns]), parts)
        return out

    def level_bins(self, column: int, codes: Floats) -> Ints:
        """Return the bin of each of these codes, which are of that column of the matrix."""
        span = self.spans[self.columns.tolist().index(column)]
        knots = self.knots[span]
        found = np.searchsorted(knots, codes)
        return self.bins[span][np.where(knots[found] == codes, found, -1)]

    def simplified(self, matrix: Floats) -> Floats:
        """Return rows that are equal wherever their bins and shares are."""
        out = np.zeros_like(matrix)
        for j, span in zip(self.columns, self.spans):
            values, knots = matrix[:, j], self.knots[span]
            if j < self.n_numbers:
                out[:, j] = values.clip(knots[0], knots[-1])
            else:
                out[:, j] = np.where(np.isin(values, knots), values, -1)
        return out

    def check(self) -> None:
        starts, what = self.starts, "The basis's knots"
        require(len(starts) == len(self.columns) + 1 and starts[0] == 0, what)
        require((np.diff(starts) > 1).all() and starts[-1] == len(self.knots) == len(self.bins), what)
        require(np.array_equal(np.sort(self.bins), np.arange(self.n_bins)), what)
        for span, is_coded in zip(self.spans, self.is_coded):
            knots = self.knots[span]
            require((knots[1:] > knots[:-1]).all(), what)
            require((np.abs(knots[: len(knots) - is_coded]) < 1e305).all(), what)


@kernel
def _expand(
    matrix: Floats,
    columns: Ints,
    n_numbers: int,
    first_bins: Ints,
    knots: Floats,
    bin_of_knot: Ints,
    starts: Ints,
    bins: Codes,
    shares: Singles,
) -> None:
    entry = 0
    for i in range(len(matrix)):
        for j in range(len(columns)):
            value = matrix[i, columns[j]]
            last = first_bins[j + 1] - 1
            # Find the last knot that is not above the value, by a binary search without branches.
            at = first_bins[j]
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
                bins[entry] = bin_of_knot[at + 1]
                shares[entry] = share
                entry += 1
            bins[entry] = bin_of_knot[at]
            shares[entry] = 1 - share
            entry += 1
        starts[i + 1] = entry
