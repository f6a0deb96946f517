"""Checks and summaries of a whole matrix, in as few passes over its memory as possible."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.threads import in_chunks

_BLOCK = 2**15  # elements that stay in the cache between being copied and being checked
_SUMMARY_BLOCK = 2**18
_WORTH_NARROWING = 2**22  # elements; float32 rows need kernels of their own


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A two-dimensional array of real numbers, not copied and not yet converted to float64."""
    if is_sparse(values):
        raise NearfitError(f"{name} is sparse, and this needs dense data. Convert it with {name}.toarray().")
    try:
        array = np.asarray(values)
        if isinstance(values, np.ma.MaskedArray):
            array = np.ma.filled(values.astype(np.float64), np.nan)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        array = array.astype(np.float64) if array.dtype.kind == "O" else array
    except (TypeError, ValueError, OverflowError) as error:
        raise NearfitError(
            f"{name} must be a matrix of real numbers, but {error}. For tables, use nf.knn."
        ) from None
    if array.ndim != 2:
        raise NearfitError(
            f"{name} must have rows and columns, but its shape is {array.shape}. "
            "Use reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    return array


def is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsr")


def dense(matrix: Any) -> Floats:
    """Return a matrix as an array, whether or not it is sparse."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def are_equal(first: Any, second: Any) -> bool:
    """Say whether two matrices are dense and equal. Most that differ are told apart by their first rows."""
    if is_sparse(first) or is_sparse(second) or first.shape != second.shape:
        return False
    return first is second or (np.array_equal(first[:1], second[:1]) and np.array_equal(first, second))


def as_sparse(values: Any, name: str) -> Any:
    """A copy in CSR form, of float64, with sorted columns and no duplicate or zero entry."""
    from scipy.sparse import csr_array

    if not is_sparse(values):
        values = as_numbers(values, name).astype(np.float64, copy=False)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise NearfitError(
            f"{name} must be a matrix of real numbers, but it is {values.dtype} of shape {values.shape}."
        )
    matrix = csr_array(values, dtype=np.float64, copy=True)
    try:
        matrix.check_format(full_check=True)  # the kernels trust its indices
    except ValueError as error:
        raise NearfitError(f"{name} is a damaged sparse matrix: {error}. Build it again.") from None
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def checked_floats(
    array: np.ndarray, copy: bool, largest: float = sys.float_info.max, dtype: Any = np.float64
) -> tuple[Floats, bool]:
    """The array as the kernels need it, and whether none of it is NaN or beyond ±`largest`."""
    is_ready = not copy and array.dtype == dtype and array.flags.c_contiguous and array.flags.writeable
    if array.size <= _BLOCK:
        out = array if is_ready else np.array(array, dtype, order="C")
        return out, _is_within(out, largest)
    out = array if is_ready else np.empty(array.shape, dtype)
    step = _BLOCK // max(1, array.shape[1]) + 1

    def run(start: int, stop: int) -> bool:
        finite = True
        for at in range(start, stop, step):
            block = slice(at, min(stop, at + step))
            if out is not array:
                out[block] = array[block]
            finite &= _is_within(out[block], largest)
        return finite

    return out, all(in_chunks(run, len(array), array.shape[1] / 2))


def narrowed(array: np.ndarray) -> Floats | None:
    """A float32 copy of a large, finite array, if that changes no value, as with pixels or counts."""
    if array.size < _WORTH_NARROWING:
        return None
    out: Any = np.empty(array.shape, np.float32)
    step = _BLOCK // array.shape[1] + 1

    def copies_exactly(start: int, stop: int) -> bool:
        for at in range(start, stop, step):
            block = slice(at, min(stop, at + step))
            with np.errstate(over="ignore"):
                out[block] = array[block]
            if not (np.array_equal(out[block], array[block]) and _is_within(out[block], sys.float_info.max)):
                return False
        return True

    return (
        out if copies_exactly(0, 1) and all(in_chunks(copies_exactly, len(array), array.shape[1])) else None
    )


def stacked(columns: Sequence[np.ndarray]) -> Floats:
    """`np.column_stack`, a block of rows at a time, so that the strided writes stay in the cache."""
    out = np.empty((len(columns[0]), len(columns)))
    step = max(512, 2 * _BLOCK // len(columns))

    def run(start: int, stop: int) -> None:
        for at in range(start, stop, step):
            block = slice(at, min(stop, at + step))
            out[block] = np.array([column[block] for column in columns], np.float64).T

    in_chunks(run, len(out), len(columns), step)
    return out


def column_moments(matrix: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, to a few ulps whatever the order of the rows.

    Plain sums would differ by more than that between orders, and so break ties between columns.
    """
    n, width = matrix.shape
    step = _SUMMARY_BLOCK // width + 1

    def run(first: int, last: int) -> Floats:
        parts = np.zeros((last - first, 6, width))
        for part, block in zip(parts, range(first, last)):
            _moments(matrix[block * step : (block + 1) * step], part)
        return parts

    parts = np.concatenate(in_chunks(run, -(-n // step), min(n, step) * width * 2))
    counts = np.minimum(step, n - step * np.arange(len(parts)))[:, None]
    origins, units, means, variances = (
        parts[:, :4].transpose(1, 2, 0).copy()
    )  # pairwise sums need the last axis
    unit = np.maximum(units.max(axis=1), np.abs(origins - origins[:, :1]).max(axis=1))[:, None]
    unit[unit == 0] = 1
    means = (origins - origins[:, :1]) / unit + means * (units / unit)
    variances = variances * (units / unit) ** 2
    mean = (means * counts.T).sum(axis=1, keepdims=True) / n
    squares = (variances + counts.T * (means - mean) ** 2).sum(axis=1, keepdims=True)
    return (origins[:, :1] + mean * unit).ravel(), (np.sqrt(squares / max(1, n - 1)) * unit).ravel()


@kernel
def _is_within(matrix: Floats, largest: float) -> bool:
    faults, values = 0, matrix.flat
    for i in range(matrix.size):
        faults += not abs(values[i]) <= largest
    return faults == 0


@inlined
def _add(totals: Floats, errors: Floats, j: int, value: float) -> None:
    """Kahan's compensated sum."""
    value -= errors[j]
    total = totals[j] + value
    errors[j] = (total - totals[j]) - value
    totals[j] = total


@kernel
def _moments(block: Floats, out: Floats) -> None:
    """The mean and the sum of squares about it, measured from the first row in units of the widest offset."""
    origin, unit, mean, squares, errors, per_unit = out[0], out[1], out[2], out[3], out[4], out[5]
    n, width = block.shape
    for j in range(width):
        origin[j] = block[0, j]
    for i in range(n):
        for j in range(width):
            offset = block[i, j] - origin[j]
            unit[j] = abs(offset) if abs(offset) > unit[j] else unit[j]
            _add(mean, errors, j, offset)
    for j in range(width):
        per_unit[j] = 1 / max(unit[j], 1e-300)
        mean[j], errors[j] = mean[j] * per_unit[j] / n, 0.0
    for i in range(n):
        for j in range(width):
            deviation = (block[i, j] - origin[j]) * per_unit[j] - mean[j]
            _add(squares, errors, j, deviation * deviation)
