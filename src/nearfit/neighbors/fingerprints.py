"""An order for rows, columns and classes that is fixed by their content.

Each gets a fingerprint that is a sum, and so has no order, over the fingerprints of those that it
meets. Rows that end up equal are interchangeable.
"""

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.search.compiling import kernel
from nearfit.search.duplicates import cell_hash, mixed
from nearfit.search.threads import in_chunks


def content_order(
    matrix: Floats, targets: Floats, n_classes: int, weights: Floats, groups: Codes | None
) -> tuple[Ints, Ints, Ints]:
    # Weights count by their coarse ratios, so that scaling them all changes nothing.
    rows = mixed((weights / weights.max()).astype(np.float32).view(np.int32).astype(np.int64))
    labels = targets[:, 0].astype(np.int64) if n_classes else np.zeros(len(matrix), np.int64)
    if not n_classes:
        rows += mixed((targets + 0.0).view(np.int64)).sum(axis=1)
    columns = np.zeros(matrix.shape[1], np.int64)
    for _ in range(2):
        columns = _meet(matrix, rows, columns)
        classes = _sums_by(labels, rows, max(1, n_classes))
        rows += mixed(classes)[labels]
        if groups is not None:
            rows += mixed(_sums_by(groups, rows, groups.max() + 1))[groups]
    return np.argsort(rows), np.argsort(columns, kind="stable"), np.argsort(classes, kind="stable")


def _meet(matrix: Floats, rows: Ints, columns: Ints) -> Ints:
    """Update `rows`, and return new fingerprints for the columns."""

    def run(start: int, stop: int) -> Ints:
        sums = np.zeros_like(columns)
        _meet_rows(matrix[start:stop], rows[start:stop], columns, sums)
        return sums

    return mixed(np.sum(in_chunks(run, len(matrix), 2 + len(columns)), axis=0))


@kernel
def _meet_rows(matrix: Floats, rows: Ints, columns: Ints, sums: Ints) -> None:
    for i in range(len(matrix)):
        row = rows[i]
        for j in range(len(columns)):
            row += cell_hash(matrix[i, j], columns[j])
        rows[i] = row
        for j in range(len(columns)):
            sums[j] += cell_hash(matrix[i, j], row)


def _sums_by(keys: Ints | Codes, values: Ints, count: int) -> Ints:
    sums = np.zeros(count, np.int64)
    np.add.at(sums, keys, mixed(values))
    return sums
