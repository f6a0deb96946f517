"""An order for rows and columns that is fixed by their content, whatever their positions and names.

Each row, column, level, class and group gets a fingerprint that is a sum, and so has no order, over the
fingerprints of those that it meets. Equal fingerprints mean copies, or mirror images in a symmetric table.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.runtime.compiling import kernel
from nearfit.runtime.threads import in_chunks
from nearfit.search.duplicates import as_cells, cell_hash, mixed, sparse_keys

if TYPE_CHECKING:
    from nearfit.data.dataset import Dataset

_MAX_ROUNDS = 8
_MAX_MIRRORS = 3


class ContentOrder(NamedTuple):
    rows: Ints
    columns: Ints
    column_fingerprints: Ints  # a column shares its own with its copies and mirror images


def content_order(
    matrix: Floats, n_levels: tuple[int, ...], targets: Floats, weights: Floats, labels: list[Ints | Codes]
) -> ContentOrder:
    """The last columns are codes with so many levels. `labels` are the rows' classes and groups."""
    # Weights count by their coarse ratios, so that scaling them all changes nothing.
    rows = mixed((weights / weights.max()).astype(np.float32).view(np.int32).astype(np.int64))
    rows += mixed((targets + 0.0).view(np.int64)).sum(axis=1)
    prints = _Fingerprints(matrix, n_levels, rows, labels)
    prints.refine()
    rows, twins = prints.rows.copy(), prints.columns
    order = np.argsort(rows)
    if not np.diff(rows[order]).all():
        prints.break_symmetry()
        order = np.lexsort((prints.rows, rows))
    return ContentOrder(order, np.lexsort((prints.columns, twins)), twins)


def sparse_fingerprints(matrix: Any) -> Floats:
    """One for each row of a sparse matrix."""
    is_narrow = matrix.shape[1] <= 4 * matrix.nnz  # or there is no room for a mark for every column
    which = matrix.indices if is_narrow else np.unique(matrix.indices, return_inverse=True)[1]
    keys = sparse_keys(matrix, np.zeros(len(which), np.int64)).astype(np.int64)
    marks = np.zeros(which.max(initial=0) + 1, np.int64)
    np.add.at(marks, which, mixed(keys.repeat(np.diff(matrix.indptr)) + matrix.data.view(np.int64)))
    return sparse_keys(matrix, marks[which])


def row_hashes(blocks: list[Floats], order: Ints) -> Ints:
    """Of each row's cells, in whatever order. Rows that would share one are told apart by their `order`."""
    own = np.zeros(len(order), np.int64)
    for block in blocks:
        for column in block.T:
            own += mixed((column + 0.0).view(np.int64))
    by_hash = order[np.argsort(own[order], kind="stable")]
    ascending = own[by_hash]
    own[by_hash] += np.arange(len(own)) - np.searchsorted(ascending, ascending)
    return mixed(own)


class _Fingerprints:
    """A column of numbers has one mark, and a column of codes has one for each level."""

    def __init__(
        self, matrix: Floats, n_levels: tuple[int, ...], rows: Ints, labels: list[Ints | Codes]
    ) -> None:
        self.matrix, self.rows, self.labels = matrix, rows, labels
        self.n_numbers = matrix.shape[1] - len(n_levels)
        self.sizes = np.array([1] * self.n_numbers + list(n_levels), np.int64).clip(1)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.marks = np.zeros(self.sizes.sum(), np.int64)

    @property
    def columns(self) -> Ints:
        return np.add.reduceat(mixed(self.marks), self.starts)

    def refine(self) -> None:
        """Until a round tells no more marks apart."""
        n_distinct = 0
        for _ in range(_MAX_ROUNDS):
            for labels in self.labels:
                sums = np.zeros(labels.max() + 1, np.int64)
                np.add.at(sums, labels, mixed(self.rows))
                self.rows += mixed(sums)[labels]
            self._meet()
            n_before, n_distinct = n_distinct, len(np.unique(self.marks))
            if n_distinct == n_before:
                return

    def break_symmetry(self) -> None:
        """Tell mirror images apart. Which of two comes first is arbitrary, but the rest must follow suit."""
        for _ in range(_MAX_MIRRORS):
            _, firsts, counts = np.unique(self.columns, return_index=True, return_counts=True)
            if counts.max() == 1:
                break
            column = firsts[counts.argmax()]
            self.marks[self.starts[column] :][: self.sizes[column]] += 1
            self.refine()
        marks = self.marks
        self.marks = marks + mixed(np.argsort(np.argsort(marks, kind="stable")))
        self._meet()
        self.marks = marks
        for labels in self.labels:
            self.rows = mixed(self.rows) + labels

    def _meet(self) -> None:
        def run(start: int, stop: int) -> Ints:
            part, sums = slice(start, stop), np.zeros_like(self.marks)
            _meet_rows(self.matrix[part], self.n_numbers, self.starts, self.marks, self.rows[part], sums)
            return sums

        self.marks = mixed(sum(in_chunks(run, len(self.rows), 2 + len(self.starts)), self.marks))
        self.marks += np.repeat(self.columns, self.sizes)


@kernel
def _meet_rows(matrix: Floats, n_numbers: int, starts: Ints, marks: Ints, rows: Ints, sums: Ints) -> None:
    """Add to each row the marks that it meets, and the row to their sums. An unseen level counts as 0."""
    for i in range(len(matrix)):
        row = rows[i]
        for j in range(n_numbers):
            row += cell_hash(matrix[i, j], marks[j])
        for j in range(n_numbers, len(starts)):
            row += cell_hash(0.0, marks[starts[j] + max(0, int(matrix[i, j]))])
        rows[i] = row
        for j in range(n_numbers):
            sums[j] += cell_hash(matrix[i, j], row)
        for j in range(n_numbers, len(starts)):
            sums[starts[j] + max(0, int(matrix[i, j]))] += cell_hash(0.0, row)


def row_keys(rows: "Dataset", salts: Ints | None = None) -> Ints:
    """Equal for rows with equal predictors and targets. `salts` stand in for the columns' positions."""
    return keys_of(as_cells(rows.matrix), salts) + mixed(keys_of(rows.targets))


def keys_of(matrix: Floats, salts: Ints | None = None) -> Ints:
    cells = map(cell_keys, matrix.T, range(matrix.shape[1]) if salts is None else salts)
    return sum(cells, np.zeros(len(matrix), np.int64))


def cell_keys(column: Floats, salt: int = 0) -> Ints:
    return mixed(mixed((column + 0.0).view(np.int64)) + salt)
