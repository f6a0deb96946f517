"""Hashes of rows and cells, and the order of rows and columns that their content fixes.

A model must not depend on how its table was sorted, or on what its columns are called. So whatever samples
rows, deals them into folds or adds them up does so in the *content order*, which sorts by fingerprints.

The fingerprints come from colour refinement, as in the Weisfeiler-Leman test of graphs. Each row has one, and
so has each *node*: a column of numbers, or one level of a column of codes. A row's starts as a hash of its
targets and weight, and a node's starts as 0. With a hash function h, each round does

    row[i]  += h(sum of h(row[k]) over the rows k of the same class), and likewise for the group
    row[i]  += sum over the nodes t of row i of h(x[i, t], node[t])
    node[t]  = h(node[t] + sum over the rows i that have t of h(x[i, t], row[i]))
    node[t] += sum of h(node[u]) over the nodes u of the same column

until no more nodes are told apart. The sums wrap around in 64 bits, so they are exact in any order, and no
position or name enters them. Equal fingerprints then mean copies, or *mirror images*: columns that can be
swapped without changing the set of rows, as in a noiseless grid. Only those are ordered by their positions.

A *key* is a cheaper hash, of one row or cell alone. It can be compared across the partitions of a Dask frame
and across tables, but it depends on the positions of the columns.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.runtime.compiling import kernel
from nearfit.runtime.threads import in_chunks
from nearfit.search.duplicates import as_cells, cell_hash, mixed, sparse_keys

if TYPE_CHECKING:
    from nearfit.data.dataset import Dataset

# Each round is a pass over the matrix, so these two bound the cost of a table with much symmetry.
_MAX_ROUNDS = 8  # of one refinement
_MAX_MIRRORS = 3  # the columns that are singled out from their mirror images, with a refinement for each

# A sparse matrix with more columns than this for each stored value has its empty columns skipped.
_MAX_COLUMNS_PER_VALUE = 4


# Keys.


def cell_keys(column: Floats, salt: int = 0) -> Ints:
    """Return a key for each cell. Equal values have equal keys, given the same `salt`."""
    return mixed(mixed(_bits(column)) + salt)


def keys_of(matrix: Floats, salts: Ints | None = None) -> Ints:
    """Return a key for each row of a dense matrix, which is the sum of its cells' keys.

    Each column is salted with its position, unless `salts` gives it another number.
    """
    column_salts = range(matrix.shape[1]) if salts is None else salts
    keys = np.zeros(len(matrix), np.int64)
    for column, salt in zip(matrix.T, column_salts):
        keys += cell_keys(column, salt)
    return keys


def row_keys(rows: "Dataset", salts: Ints | None = None) -> Ints:
    """Return keys that are equal for rows with equal predictors and targets. See `keys_of` for `salts`."""
    predictor_keys = keys_of(as_cells(rows.matrix), salts)
    target_keys = keys_of(rows.targets)
    return predictor_keys + mixed(target_keys)


def row_hashes(blocks: list[Floats], order: Ints) -> Ints:
    """Return a different hash for each row, from its cells in the (row, column) `blocks`.

    The order of the columns plays no part. Nor do the other rows, so one row more or less leaves the rest
    as they were, except that rows whose hashes would be equal are told apart by their turn in `order`.
    """
    hashes = np.zeros(len(order), np.int64)
    for block in blocks:
        for column in block.T:
            hashes += mixed(_bits(column))
    by_hash = order[np.argsort(hashes[order], kind="stable")]
    hashes[by_hash] += ranks_among_equals(hashes[by_hash])
    return mixed(hashes)


def ranks_among_equals(ascending: Ints) -> Ints:
    """Return, for each of these sorted values, how many equal ones come before it."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)


def _bits(values: Floats) -> Ints:
    """Return each float's bits as an integer. Adding 0 first turns −0 into 0."""
    return (values + 0.0).view(np.int64)


# The content order.


class ContentOrder(NamedTuple):
    """The positions of a table's rows, and of its columns, sorted by their fingerprints."""

    rows: Ints
    columns: Ints
    column_fingerprints: Ints  # a column shares its own with its copies and mirror images


def content_order(
    matrix: Floats, n_levels: tuple[int, ...], targets: Floats, weights: Floats, labels: list[Ints | Codes]
) -> ContentOrder:
    """Sort the rows and the columns by their fingerprints.

    The last columns of `matrix` hold codes, and `n_levels` counts the levels of each. `labels` has the rows'
    groups and classes, numbered from 0. Like codes, they count only by which rows share one.
    """
    # Weights count by their coarse ratios, so that scaling them all changes nothing.
    ratios = (weights / weights.max()).astype(np.float32)
    initial = mixed(ratios.view(np.int32).astype(np.int64))
    initial += mixed(_bits(targets)).sum(axis=1)

    fingerprints = _Fingerprints(matrix, n_levels, initial, labels)
    fingerprints.refine()
    row_fingerprints = fingerprints.rows.copy()
    column_fingerprints = fingerprints.columns

    row_order = np.argsort(row_fingerprints)
    has_ties = not np.diff(row_fingerprints[row_order]).all()
    if has_ties:
        # The new fingerprints depend on positions, so they only settle the ties of the first ones.
        fingerprints.break_symmetry()
        row_order = np.lexsort((fingerprints.rows, row_fingerprints))
    column_order = np.lexsort((fingerprints.columns, column_fingerprints))
    return ContentOrder(row_order, column_order, column_fingerprints)


def sparse_fingerprints(matrix: Any) -> Floats:
    """Return a fingerprint for each row of a sparse matrix, after one round of refinement."""
    column_of_value = matrix.indices
    if matrix.shape[1] > _MAX_COLUMNS_PER_VALUE * matrix.nnz:
        column_of_value = np.unique(column_of_value, return_inverse=True)[1]

    no_salts = np.zeros(len(column_of_value), np.int64)
    rows = sparse_keys(matrix, no_salts).astype(np.int64)
    row_of_value = rows.repeat(np.diff(matrix.indptr))

    columns = np.zeros(column_of_value.max(initial=0) + 1, np.int64)
    np.add.at(columns, column_of_value, mixed(row_of_value + matrix.data.view(np.int64)))
    return sparse_keys(matrix, columns[column_of_value])


class _Fingerprints:
    """This holds the fingerprints of a matrix's rows and nodes, which its methods update."""

    def __init__(
        self, matrix: Floats, n_levels: tuple[int, ...], rows: Ints, labels: list[Ints | Codes]
    ) -> None:
        self.matrix = matrix
        self.labels = labels
        self.n_numbers = matrix.shape[1] - len(n_levels)
        # Column j has the `sizes[j]` nodes from `starts[j]` on.
        self.sizes = np.array([1] * self.n_numbers + list(n_levels), np.int64).clip(1)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.rows = rows
        self.nodes = np.zeros(self.sizes.sum(), np.int64)

    @property
    def columns(self) -> Ints:
        """A column's fingerprint is the sum of the hashes of its nodes' fingerprints."""
        return np.add.reduceat(mixed(self.nodes), self.starts)

    def refine(self) -> None:
        """Repeat rounds until one tells no more nodes apart."""
        n_distinct_before = 0
        for _ in range(_MAX_ROUNDS):
            for labels in self.labels:
                self._pool_rows(labels)
            self._exchange()
            n_distinct = len(np.unique(self.nodes))
            if n_distinct == n_distinct_before:
                return
            n_distinct_before = n_distinct

    def break_symmetry(self) -> None:
        """Tell mirror images apart. Which of two comes first is arbitrary, but the rows must follow suit."""
        for _ in range(_MAX_MIRRORS):
            _, firsts, counts = np.unique(self.columns, return_index=True, return_counts=True)
            if counts.max() == 1:
                break
            singled_out = firsts[counts.argmax()]
            start = self.starts[singled_out]
            self.nodes[start : start + self.sizes[singled_out]] += 1
            self.refine()

        # Rows that still tie are told apart by the positions of their nodes, and then of their labels.
        refined_nodes = self.nodes
        ranks = np.argsort(np.argsort(refined_nodes, kind="stable"))
        self.nodes = refined_nodes + mixed(ranks)
        self._exchange()
        self.nodes = refined_nodes
        for labels in self.labels:
            self.rows = mixed(self.rows) + labels

    def _pool_rows(self, labels: Ints | Codes) -> None:
        """Add to each row a hash of all the rows that have its label."""
        sums = np.zeros(labels.max() + 1, np.int64)
        np.add.at(sums, labels, mixed(self.rows))
        self.rows += mixed(sums)[labels]

    def _exchange(self) -> None:
        """Update the rows from their nodes, and then the nodes from their rows and their columns."""

        def run(start: int, stop: int) -> Ints:
            part = slice(start, stop)
            sums = np.zeros_like(self.nodes)
            _exchange_rows(self.matrix[part], self.n_numbers, self.starts, self.nodes, self.rows[part], sums)
            return sums

        sums_by_chunk = in_chunks(run, len(self.rows), ns_each=2 + len(self.starts))
        self.nodes = mixed(sum(sums_by_chunk, self.nodes))
        self.nodes += np.repeat(self.columns, self.sizes)


@kernel
def _exchange_rows(matrix: Floats, n_numbers: int, starts: Ints, nodes: Ints, rows: Ints, sums: Ints) -> None:
    """Add its nodes' hashes to each row, and the updated row's hash to the `sums` of those nodes.

    An unseen level, whose code is negative, counts as level 0.
    """
    for i in range(len(matrix)):
        row = rows[i]
        for j in range(n_numbers):
            row += cell_hash(matrix[i, j], nodes[j])
        for j in range(n_numbers, len(starts)):
            level = max(0, int(matrix[i, j]))
            row += cell_hash(0.0, nodes[starts[j] + level])
        rows[i] = row
        for j in range(n_numbers):
            sums[j] += cell_hash(matrix[i, j], row)
        for j in range(n_numbers, len(starts)):
            level = max(0, int(matrix[i, j]))
            sums[starts[j] + level] += cell_hash(0.0, row)
