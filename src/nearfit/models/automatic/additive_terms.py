"""The terms of the trend: for a number a line and some ramps, and for a category its levels.

Their number is bounded, whatever the table. The trend is linear between nodes, which are some of the slots,
so a row touches few nodes, and sums over rows are taken by node and only then turned into terms.
"""

import numpy as np
import scipy.sparse

from nearfit.arrays import Floats, Ints
from nearfit.models.automatic.rows import LearningRows
from nearfit.models.automatic.sparse import SparseRows

_LINE, _RAMPS, _STEPS, _LEVELS = range(4)
_RAMPS_IN_ALL, _LEVELS_IN_ALL, _MOST_COLUMNS = 400, 300, 300


class TrendTerms:
    """A row's terms are `nodes[row] @ basis`. The last node and the last term are the intercept."""

    def __init__(self, canonical: LearningRows, cells: SparseRows) -> None:
        grid, rows = canonical.basis, canonical.rows
        parts = cells.values.astype(np.float64), cells.columns, cells.starts
        self._cells = scipy.sparse.csr_array(parts, shape=(len(rows), grid.n_bins))
        self._shares = shares = rows.weights @ self._cells / len(rows)
        chosen = _telling_columns(canonical, self._cells, shares)
        thrift = 1 if rows.n_classes <= 2 else 2
        n_curved = (~grid.is_coded & (np.diff(grid.starts) > 2))[chosen].sum()
        n_ramps = _RAMPS_IN_ALL // thrift // max(n_curved, 1)
        is_level = np.isin(grid.owners, grid.columns[chosen][grid.is_coded[chosen]])
        least = np.sort(np.r_[np.zeros(_LEVELS_IN_ALL + 1), shares[is_level]])[-_LEVELS_IN_ALL // thrift - 1]
        self._bases: list[Floats] = []
        self._rare: list[tuple[Ints, int]] = []  # the slots of levels that have no node, and their block
        blocks: list[int] = []
        kinds: list[int] = []
        spreads = []
        for j in chosen.tolist():
            span = grid.spans[j]
            if grid.is_coded[j]:
                spread, terms = _level_terms(shares[span], least)
                self._rare.append((span.start + np.flatnonzero(~spread.any(axis=1)), len(kinds)))
            else:
                spread, terms = _number_terms(
                    grid.knots[span], shares[span], n_ramps, canonical.rungs(j), canonical.steps(j)
                )
            for kind, block in terms.items():
                blocks += [len(kinds)] * block.shape[1]
                kinds.append(kind)
            self._bases.append(np.hstack(list(terms.values())))
            slots, nodes = np.nonzero(spread)
            entries = spread[slots, nodes], (span.start + slots, nodes)
            spreads.append(scipy.sparse.coo_array(entries, shape=(grid.n_bins, spread.shape[1])))
        self._bases.append(np.ones((1, 1)))
        self._spans = [grid.spans[j] for j in chosen]
        self.blocks, self.kinds = np.array(blocks, np.int64), np.array(kinds, np.int64)
        self.basis = scipy.sparse.block_diag(self._bases, "csr")
        self._spread = scipy.sparse.hstack(spreads, "csr")
        self.nodes = scipy.sparse.hstack([self._cells @ self._spread, np.ones((len(rows), 1))], "csr")

    def projected(self, by_node: Floats) -> Floats:
        """`basis.T @ by_node`, a column's nodes at a time."""
        parts = np.split(by_node, np.cumsum([len(basis) for basis in self._bases[:-1]]))
        return np.vstack([basis.T @ part for basis, part in zip(self._bases, parts)])

    def by_slot(self, coefficients: Floats, residuals: Floats, curvature: Floats, ridges: Floats) -> Floats:
        """Centred effects, and then the intercept. A rare level gets its rows' shrunken mean residual."""
        by_node = self.basis @ coefficients
        effects, intercept = self._spread @ by_node[:-1], by_node[-1]
        for slots, block in self._rare:
            if len(slots):
                cells = self._cells[:, slots]
                effects[slots] = residuals @ cells / (curvature @ cells + ridges[block])
                residuals = residuals - curvature * (cells @ effects[slots])
        for span in self._spans:
            mean = self._shares[span] @ effects[span]
            effects[span] -= mean
            intercept += mean
        return np.r_[effects, intercept]


def _telling_columns(canonical: LearningRows, cells: scipy.sparse.csr_array, shares: Floats) -> Ints:
    """All, or in a wide table those whose slots alone explain most beyond what chance would."""
    grid, rows = canonical.basis, canonical.rows
    if len(grid.columns) <= _MOST_COLUMNS:
        return np.arange(len(grid.columns))
    outcomes = rows.outcomes - np.average(rows.outcomes, axis=0, weights=rows.weights)
    sums = cells.T @ (rows.weights[:, None] * outcomes)
    explained = (sums**2).sum(axis=1) / (shares * len(rows) + 1) / (outcomes.var(axis=0).sum() + 1e-12)
    merit = np.add.reduceat(explained - (shares > 0), grid.starts[:-1]) / np.sqrt(np.diff(grid.starts))
    return np.sort(np.argsort(-merit, kind="stable")[:_MOST_COLUMNS])


def _number_terms(
    knots: Floats, shares: Floats, n_ramps: int, rungs: Floats, steps: Floats
) -> tuple[Floats, dict[int, Floats]]:
    """(slot, node) shares, and blocks of centred (node, term) values."""
    places = (knots - knots[0]) / (knots[-1] - knots[0])
    chosen = np.abs(rungs - np.linspace(0, 1, max(n_ramps, 1) + 1)[:, None]).argmin(axis=1)
    below = np.nonzero(np.diff(steps, axis=0))[0]
    chosen = np.unique(np.r_[chosen, below, below + 1])
    chosen = chosen[np.unique(places[chosen], return_index=True)[1]]
    nodes = places[chosen]
    spread = np.array([np.interp(places, nodes, unit) for unit in np.eye(len(nodes))]).T
    mean = shares @ places
    unit = np.sqrt(shares @ (places - mean) ** 2) + 1e-9 if len(knots) > 2 else 0.5
    terms = {_LINE: (nodes[:, None] - mean) / unit}
    if len(nodes) > 2:
        ramps = np.tri(len(nodes), len(nodes) - 1, -1) * np.sqrt(6 / (len(nodes) - 1))
        terms[_RAMPS] = ramps - shares @ spread @ ramps
    if steps.size:
        terms[_STEPS] = 2 * (steps[chosen] - shares @ steps)
    return spread, terms


def _level_terms(shares: Floats, least: float) -> tuple[Floats, dict[int, Floats]]:
    """Levels that are more common than `least` are nodes, and so is the commonest."""
    nodes = np.union1d(np.flatnonzero(shares > least), shares.argmax())
    spread = 1.0 * (np.arange(len(shares))[:, None] == nodes)
    if (shares > 0).sum() == len(nodes) == 2:
        return spread, {_LINE: 2 * (np.arange(2.0)[:, None] - shares[nodes[1]])}
    return spread, {_LEVELS: np.eye(len(nodes))}
