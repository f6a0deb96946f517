"""The terms of the additive model, in blocks that each get a ridge of their own.

A number has a line, ramps between some of its knots, a step at each jump, and for each piece past a wide gap
a step and a line. A category has a term for each level.

Most terms are fitted together, in one dense system whose size is bounded whatever the table. The model is
linear between *nodes*, which are some of the bins, so a row touches few nodes. Sums over rows are taken by
node, and only then turned into terms. The levels that have no room in that system are *loose*: each is fitted
by itself, to what the other terms leave.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import scipy.sparse

from nearfit.arrays import Floats, Ints
from nearfit.models.automatic import config
from nearfit.models.automatic.binning import Binning, Knots
from nearfit.models.automatic.rows import LearningRows
from nearfit.models.automatic.selection import Selection
from nearfit.models.automatic.sparse import SparseRows


class Kind(IntEnum):
    """What a block of terms is. Blocks of one kind have ridges that are drawn towards each other."""

    LINE = 0
    RAMPS = 1
    STEPS = 2
    PIECES = 3
    LEVELS = 4


class LooseLevels(NamedTuple):
    """Some levels of one column that are fitted one by one."""

    bins: Ints  # of the basis, followed by those of the rare levels
    level_of_row: Ints  # each learning row's position among `bins`, or their number if it has none of them
    block: int


class AdditiveTerms:
    """One fold's terms. A row's dense terms are `nodes[row] @ to_terms`, and the last is the intercept.

    Attributes
    ----------
    nodes : sparse array, (learning row, node)
    to_terms : sparse array, (node, term)
    to_bins : sparse array, (bin, node)
        It leaves out the intercept's node.
    blocks : array
        The block of each dense term but the intercept.
    kinds, columns : array
        The kind of each block, and its column of the basis.
    loose : list of LooseLevels
    shares : array
        The share of the rows in each bin.
    """

    def __init__(self, learning: LearningRows, binning: Binning, selection: Selection) -> None:
        basis, rows = binning.basis, learning.rows
        expanded = as_scipy(binning.expanded, basis.n_bins)
        self.shares = rows.weights @ expanded / len(rows)

        # Each class costs a system of its own, so more classes get smaller ones.
        thrift = max(1, learning.n_estimates / 8) ** 0.5 * (2 if rows.n_classes > 2 else 1)
        chosen = np.flatnonzero(np.isin(basis.columns, selection.columns[: int(config.MOST_LINES / thrift)]))
        n_curved = (~basis.is_coded & (np.diff(basis.starts) > 2))[chosen].sum()
        n_ramps = int(config.RAMPS_IN_ALL / thrift / max(n_curved, 1))
        n_levels = int(config.LEVELS_IN_ALL / thrift)
        level_shares = self.shares[np.isin(basis.owners, basis.columns[chosen][basis.is_coded[chosen]])]
        loose_share = np.sort(level_shares)[-n_levels - 1] if len(level_shares) > n_levels else 0

        self._by_column: list[Floats] = []  # each column's (node, term) values
        self.loose: list[LooseLevels] = []
        blocks, columns, entries = [], [], []
        kinds: list[Kind] = []
        n_nodes = 0
        for position in chosen.tolist():
            j, span = basis.columns[position], basis.spans[position]
            if basis.is_coded[position]:
                to_bins, terms = _level_terms(self.shares[span], loose_share)
                loose_bins = span.start + np.flatnonzero(~to_bins.any(axis=1) & (self.shares[span] > 0))
                self._add_loose(learning, binning, j, loose_bins, len(kinds))
            else:
                to_bins, terms = _number_terms(
                    binning.knots[j], self.shares[span], n_ramps, selection.jumps.get(j)
                )
            for kind, values in terms.items():
                blocks += [len(kinds)] * values.shape[1]
                kinds.append(kind)
                columns.append(position)
            self._by_column.append(np.hstack(list(terms.values())))
            bins, nodes = np.nonzero(to_bins)
            entries.append((to_bins[bins, nodes], span.start + bins, n_nodes + nodes))
            n_nodes += to_bins.shape[1]
        self._by_column.append(np.ones((1, 1)))

        self.blocks, self.kinds, self.columns = (
            np.array(each, np.int64) for each in (blocks, kinds, columns)
        )
        self.to_terms = scipy.sparse.csr_array(scipy.sparse.block_diag(self._by_column))
        values, bins, nodes = map(np.concatenate, zip(*entries, (np.empty(0), chosen[:0], chosen[:0])))
        self.to_bins = scipy.sparse.csr_array((values, (bins, nodes)), shape=(basis.n_bins, n_nodes))
        self.nodes = scipy.sparse.hstack([expanded @ self.to_bins, np.ones((len(rows), 1))], "csr")
        self._transposed = self.to_terms.T.tocsr()
        self._is_sparse = self.to_terms.nnz < 8 * len(self.blocks)

    def gram(self, by_node: Floats) -> Floats:
        """Turn sums of products of nodes into sums of products of terms."""
        return self._projected(np.ascontiguousarray(self._projected(by_node).T))

    def _projected(self, by_node: Floats) -> Floats:
        """Return `to_terms.T @ by_node`. With many ramps, BLAS is quicker, a column's nodes at a time."""
        if self._is_sparse:
            return self._transposed @ by_node
        parts = np.split(by_node, np.cumsum([len(values) for values in self._by_column[:-1]]))
        return np.vstack([values.T @ part for values, part in zip(self._by_column, parts)])

    def _add_loose(
        self, learning: LearningRows, binning: Binning, j: int, loose_bins: Ints, block: int
    ) -> None:
        """Note a category's loose bins in the basis, and its rare levels, which are all loose."""
        codes = learning.rows.matrix[:, j]
        rare = binning.rare_levels
        if len(loose_bins):
            self.loose.append(_loose_levels(binning.basis.level_bins(j, codes), loose_bins, block))
        if j in rare.columns:
            span = rare.spans[rare.columns.tolist().index(j)]
            first = binning.basis.n_bins
            rare_bins = first + np.arange(span.start, span.stop - 1)  # the last stands for all other levels
            self.loose.append(_loose_levels(first + rare.level_bins(j, codes), rare_bins, block))


def as_scipy(rows: SparseRows, width: int) -> scipy.sparse.csr_array:
    """Return the same matrix in float64, for SciPy's arithmetic."""
    parts = rows.values.astype(np.float64), rows.columns, rows.starts
    return scipy.sparse.csr_array(parts, shape=(len(rows.starts) - 1, width))


def _loose_levels(bin_of_row: Ints, bins: Ints, block: int) -> LooseLevels:
    level_of_row = np.where(np.isin(bin_of_row, bins), np.searchsorted(bins, bin_of_row), len(bins))
    return LooseLevels(bins, level_of_row, block)


def _number_terms(
    knots: Knots, shares: Floats, n_ramps: int, jumps: Floats | None
) -> tuple[Floats, dict[Kind, Floats]]:
    """Return each bin's shares of the nodes, and blocks of centred (node, term) values."""
    positions, pieces = knots.positions, knots.pieces
    steps = knots.steps(jumps)
    at_ranks = np.abs(knots.ranks - np.linspace(0, 1, max(n_ramps, 1) + 1)[:, None]).argmin(axis=1)
    below_edges = np.r_[np.nonzero(np.diff(steps, axis=0))[0], np.flatnonzero(np.diff(pieces))]
    nodes = np.unique(np.r_[at_ranks, below_edges, below_edges + 1])
    nodes = nodes[np.unique(positions[nodes], return_index=True)[1]]  # rounding may make two of them one
    to_bins = np.array([np.interp(positions, positions[nodes], unit) for unit in np.eye(len(nodes))]).T

    mean = shares @ positions
    deviation = np.sqrt(shares @ (positions - mean) ** 2) + 1e-9 if len(positions) > 2 else 0.5
    terms = {Kind.LINE: positions[nodes, None] / deviation}
    if len(nodes) > 2:
        # Together they make a random walk from node to node, whose variance does not depend on their number.
        terms[Kind.RAMPS] = np.tri(len(nodes), len(nodes) - 1, -1) * np.sqrt(6 / (len(nodes) - 1))
    if steps.size:
        terms[Kind.STEPS] = 2 * steps[nodes]
    if pieces.any():
        by_piece = []
        for piece in np.unique(pieces[pieces != 0]):
            is_inside = pieces == piece
            by_piece.append(2.0 * is_inside)
            if span := np.ptp(positions[is_inside]):
                by_piece.append(2 * is_inside * (positions - positions[is_inside].mean()) / span)
        terms[Kind.PIECES] = np.column_stack(by_piece)[nodes]
    node_shares = shares @ to_bins
    return to_bins, {kind: values - node_shares @ values for kind, values in terms.items()}


def _level_terms(shares: Floats, loose_share: float) -> tuple[Floats, dict[Kind, Floats]]:
    """Make a node of each level that is more common than `loose_share`, and of the commonest in any case."""
    nodes = np.union1d(np.flatnonzero(shares > loose_share), shares.argmax())
    to_bins = 1.0 * (np.arange(len(shares))[:, None] == nodes)
    if (shares > 0).sum() == len(nodes) == 2 and not shares[-1]:
        return to_bins, {Kind.LINE: 2 * (np.arange(2.0)[:, None] - shares[nodes[1]])}
    return to_bins, {Kind.LEVELS: np.eye(len(nodes))}
