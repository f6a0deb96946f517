"""Sparse rows times a dense table. Unlike BLAS, these give a row the same bits wherever it stands."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints, Singles
from nearfit.runtime.compiling import kernel
from nearfit.runtime.simd import aligned, load, multiply_add, splat, store, summed

STRIDE = 32  # a table's width is a multiple of this


class Sparse(NamedTuple):
    """Compressed rows. Row i has the entries from `starts[i]` up to `starts[i + 1]`."""

    starts: Ints
    columns: Codes
    values: Singles

    @classmethod
    def of_entries(cls, rows: Ints, columns: Ints, values: Floats, n_rows: int) -> "Sparse":
        """`rows` are ascending."""
        starts = np.searchsorted(rows, np.arange(n_rows + 1))
        return cls(starts, columns.astype(np.int32), values.astype(np.float32))

    @property
    def every_row(self) -> Ints:
        return np.arange(len(self.starts) - 1)

    @property
    def entry_rows(self) -> Ints:
        return np.repeat(self.every_row, np.diff(self.starts))

    def times(self, table: Singles, rows: Ints | None = None, running: bool = False) -> Singles:
        """`self[rows] @ table`; if `running`, its cumulative sum down the rows."""
        rows = self.every_row if rows is None else rows
        out = aligned((len(rows), table.shape[1]), np.float32)
        fill_times(*self, rows, table, running, out)
        return out

    def pull_back(self, gradient: Singles, rows: Ints, out: Singles, running: bool = False) -> Singles:
        """The gradient by the table, from that by `times`, which is overwritten if `running`."""
        fill_pull_back(*self, rows, gradient, running, out)
        return out

    def dots(self, table: Singles, rows: Ints, directions: Singles, owners: Ints, out: Floats) -> None:
        """Add to `out[i, owner]` the part of `times(table, rows)[i] · directions[i]` from its entries."""
        _dots(*self, rows, table, directions, owners, out)


@kernel
def fill_times(
    starts: Ints, columns: Codes, values: Singles, rows: Ints, table: Singles, running: bool, out: Singles
) -> None:
    width = table.shape[1]
    for i in range(len(rows)):
        for at in range(0, width, STRIDE):
            total = splat(np.float32(0), STRIDE)
            if running and i:
                total = load(out, (i - 1) * width + at, STRIDE)
            for entry in range(np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + 1])):
                total = multiply_add(load(table, columns[entry] * width + at, STRIDE), values[entry], total)
            store(out, i * width + at, total)


@kernel
def fill_pull_back(
    starts: Ints, columns: Codes, values: Singles, rows: Ints, gradient: Singles, running: bool, out: Singles
) -> None:
    width = out.shape[1]
    for at in range(0, out.size, STRIDE):
        store(out, at, splat(np.float32(0), STRIDE))
    for i in range(len(rows) - 1, -1, -1):
        for at in range(0, width, STRIDE):
            pull = load(gradient, i * width + at, STRIDE)
            if running and i:
                above = (i - 1) * width + at
                store(gradient, above, load(gradient, above, STRIDE) + pull)
            for entry in range(np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + 1])):
                place = columns[entry] * width + at
                store(out, place, multiply_add(pull, values[entry], load(out, place, STRIDE)))


@kernel
def _dots(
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
