"""Pearson's correlations, each over the rows that have both of its columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.formula.values import numeric
from nearfit.tables.columns import Numbers
from nearfit.tables.table import Table

MAX_COLUMNS = 2_000
BLOCK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class NumericColumns:
    names: tuple[str, ...]
    values: tuple[Floats, ...]
    left_out: tuple[str, ...]


def numeric_columns(table: Table, names: Sequence[str] | None, limit: int) -> NumericColumns:
    """Return the named columns, or else all that hold numbers, dates or logicals."""
    asked = table.names if names is None else (names,) if isinstance(names, str) else tuple(map(str, names))
    is_numeric = {name: isinstance(table[name], Numbers) or table[name].kind == "logical" for name in asked}
    kept = tuple(name for name in is_numeric if is_numeric[name])
    left_out = tuple(name for name in is_numeric if not is_numeric[name])
    if left_out and names is not None:
        raise NearfitError(f"Column {left_out[0]!r} holds categories. Choose columns of numbers.")
    if not 2 <= len(kept) <= limit:
        raise NearfitError(
            f"This takes from 2 to {limit:,} numeric columns, not {len(kept):,}. Choose them with `columns`."
        )
    if table.n_rows < 2:
        raise NearfitError(f"Relating columns takes two rows or more, not {table.n_rows}. Pass more data.")
    values = tuple(numeric(table[name]) for name in kept)
    for name, column in zip(kept, values):
        if (infinite := np.isinf(column)).any():
            raise NearfitError(
                f"Column {name!r} is infinite in row {infinite.argmax()}. Correct it, or make it missing."
            )
    return NumericColumns(kept, values, left_out)


@np.errstate(divide="ignore", invalid="ignore")
def correlate(columns: Sequence[Floats]) -> tuple[Floats, Ints]:
    """Return the correlations, which are NaN for a constant column, and the number of rows behind each."""
    counts, sums, squares, products = np.zeros((4, len(columns), len(columns)))
    for block in _standardised_blocks(columns):
        present = ~np.isnan(block)
        block[~present] = 0
        # Without gaps, every pair has the same rows and one column of ones stands for all.
        mask = np.ones((1, block.shape[1])) if present.all() else present.astype(float)
        counts += mask @ mask.T
        sums += block @ mask.T
        squares += block**2 @ mask.T
        products += block @ block.T
    variation = squares - sums**2 / counts
    spread = np.sqrt(np.where(variation > 1e-13 * squares, variation, np.nan))
    matrix = np.clip((products - sums * sums.T / counts) / (spread * spread.T), -1, 1)
    np.fill_diagonal(matrix, np.round(matrix.diagonal()))
    return matrix, counts.astype(np.int64)


def _standardised_blocks(columns: Sequence[Floats]) -> Iterator[Floats]:
    """Yield blocks of rows, centred so that sums of squares do not cancel, and scaled so that they do not
    overflow.
    """
    centres, scales = np.array([_centre_and_scale(column) for column in columns]).T
    size = BLOCK_CELLS // len(columns)
    for start in range(0, len(columns[0]), size):
        block = np.array([column[start : start + size] for column in columns])
        yield (block - centres[:, None]) / scales[:, None]


def _centre_and_scale(column: Floats) -> tuple[float, float]:
    present = column[~np.isnan(column)]
    if not len(present):
        return 0.0, 1.0
    return float(np.median(present[:: 1 + len(present) // 1000])), float(np.abs(present).max()) or 1.0
