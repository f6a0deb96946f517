"""Sparse rows times a dense table. Unlike BLAS, these give a row the same bits wherever it stands."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints, Singles
from nearfit.runtime.compiling import kernel
from nearfit.runtime.simd import aligned, load, multiply_add, splat, store, summed

STRIDE = 32  # a table's width is a multiple of this, so that the loops work in whole vectors


class SparseRows(NamedTuple):
    """A matrix in compressed rows. Row i has the entries from `starts[i]` up to `starts[i + 1]`."""

    starts: Ints
    columns: Codes
    values: Singles

    @classmethod
    def of_entries(cls, rows: Ints, columns: Ints, values: Floats, n_rows: int) -> "SparseRows":
        """Build the matrix from entries whose `rows` are ascending."""
        starts = np.searchsorted(rows, np.arange(n_rows + 1))
        return cls(starts, columns.astype(np.int32), values.astype(np.float32))

    @property
    def every_row(self) -> Ints:
        return np.arange(len(self.starts) - 1)

    @property
    def entry_rows(self) -> Ints:
        """The row of each entry."""
        return np.repeat(self.every_row, np.diff(self.starts))

    def times(self, table: Singles, rows: Ints | None = None, cumulative: bool = False) -> Singles:
        """Return `self[rows] @ table`, or its cumulative sum down the rows."""
        rows = self.every_row if rows is None else rows
        out = aligned((len(rows), table.shape[1]), np.float32)
        fill_product(*self, rows, table, cumulative, out)
        return out

    def transposed_times(self, table: Singles, rows: Ints, out: Singles, cumulative: bool = False) -> Singles:
        """Apply the transpose of `times`, as backpropagation does. If `cumulative`, it overwrites `table`."""
        fill_transposed_product(*self, rows, table, cumulative, out)
        return out

    def add_dots(self, table: Singles, rows: Ints, directions: Singles, owners: Ints, out: Floats) -> None:
        """Split each `times(table, rows)[i] · directions[i]` by its entries' owners, into `out[i]`."""
        _add_dots(*self, rows, table, directions, owners, out)


@kernel
def fill_product(
    starts: Ints, columns: Codes, values: Singles, rows: Ints, table: Singles, cumulative: bool, out: Singles
) -> None:
    width = table.shape[1]
    for i in range(len(rows)):
        for at in range(0, width, STRIDE):
            total = splat(np.float32(0), STRIDE)
            if cumulative and i:
                total = load(out, (i - 1) * width + at, STRIDE)
            for entry in range(np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + 1])):
                total = multiply_add(load(table, columns[entry] * width + at, STRIDE), values[entry], total)
            store(out, i * width + at, total)


@kernel
def fill_transposed_product(
    starts: Ints, columns: Codes, values: Singles, rows: Ints, table: Singles, cumulative: bool, out: Singles
) -> None:
    width = out.shape[1]
    for at in range(0, out.size, STRIDE):
        store(out, at, splat(np.float32(0), STRIDE))
    for i in range(len(rows) - 1, -1, -1):
        for at in range(0, width, STRIDE):
            part = load(table, i * width + at, STRIDE)
            if cumulative and i:  # the transpose of a sum down the rows is a sum up them
                above = (i - 1) * width + at
                store(table, above, load(table, above, STRIDE) + part)
            for entry in range(np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + 1])):
                target = columns[entry] * width + at
                store(out, target, multiply_add(part, values[entry], load(out, target, STRIDE)))


@kernel
def _add_dots(
    starts: Ints,
    columns: Codes,
    values: Singles,
    rows: Ints,
    table: Singles,
    directions: Singles,
    owners: Ints,
    out: Floats,
) -> None:
    width = table.shape[1]
    for i in range(len(rows)):
        for entry in range(starts[rows[i]], starts[rows[i] + 1]):
            total = splat(np.float32(0), STRIDE)
            for at in range(0, width, STRIDE):
                effect = load(table, columns[entry] * width + at, STRIDE)
                total = multiply_add(effect, load(directions, i * width + at, STRIDE), total)
            out[i, owners[columns[entry]]] += values[entry] * np.float64(summed(total))
