"""The trained networks, which give each row its embeddings and its estimates.

Each member of the ensemble is a network with one hidden layer and a skip connection:

    a, s    = expand(row) @ table + bias        the hidden units' inputs, and the skip connection
    outputs = hinge(a) @ outer + s              with hinge(a) = (a + √(a² + SOFTNESS)) / 2

A member's outputs are its embedding of the row, followed by its estimates of the targets, or of the classes'
log-odds. The last member is plain: it has no hidden units, its embedding is the principal axes of the
standardised columns, and its estimates are the additive model's. The search runs on the principal axes of all
the embeddings together, and where the table has a place, on the map too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints, Singles
from nearfit.data.places import Place
from nearfit.errors import require
from nearfit.models.automatic.basis import Basis
from nearfit.models.automatic.sparse import STRIDE, SparseRows
from nearfit.models.automatic.trend import Trend
from nearfit.neighbors.transform import Transform
from nearfit.runtime.compiling import kernel
from nearfit.runtime.simd import aligned, load, multiply_add, root, splat, store
from nearfit.runtime.threads import in_chunks
from nearfit.search.searcher import Norm

HIDDEN = 64  # units in each network
SOFTNESS = np.float32(0.5)  # how round the hinge's corner is; saved models depend on it
_ROWS_AT_ONCE = 512  # in the cache
_ROWS_IN_MEMORY = 2**15


class Ensemble(NamedTuple):
    """The weights of one or more networks, side by side."""

    table: Singles  # (bin, member, hidden unit and then output)
    bias: Singles  # (member, hidden unit and then output)
    outer: Singles  # (member, hidden unit, output)

    @staticmethod
    def joined(parts: Sequence["Ensemble"]) -> "Ensemble":
        tables, biases, outers = zip(*parts)
        return Ensemble(np.concatenate(tables, axis=1), np.concatenate(biases), np.concatenate(outers))

    @staticmethod
    def plain(axes: Floats, effects: Floats, intercept: Floats) -> "Ensemble":
        """Return a member without hidden units, from its embedding and its estimates at each bin."""
        table = np.hstack([np.zeros((len(axes), HIDDEN)), axes, effects]).astype(np.float32)
        bias = np.r_[np.zeros(HIDDEN + axes.shape[1]), intercept].astype(np.float32)
        outer = np.zeros((HIDDEN, len(bias) - HIDDEN), np.float32)
        return Ensemble(table[:, None], bias[None], outer[None])

    @property
    def flat_table(self) -> Singles:
        return self.table.reshape(len(self.table), self.bias.size)

    def first_layer(self, expanded: SparseRows, rows: Ints | None = None) -> Singles:
        """Return the hidden units' inputs and then the skip connection, as (row, member, each of those)."""
        values = expanded.times(self.flat_table, rows).reshape(-1, *self.bias.shape)
        values += self.bias
        return values

    def outputs(self, expanded: SparseRows, rows: Ints | None = None) -> Singles:
        """Return the embeddings and then the estimates, as (row, member, output)."""
        return _dense_layer(self.first_layer(expanded, rows), self.outer, is_hidden=True)


class RareLevels(NamedTuple):
    """The additive effects of the levels that are too rare for the networks to have a bin for each."""

    basis: Basis
    effects: Floats  # (bin, estimate)
    member_weights: Floats  # how much of the additive model each member's estimates include

    def estimates(self, matrix: Floats) -> Floats:
        """Return what they add to the estimates, as (row, member, estimate)."""
        bins = self.basis.expand(matrix).columns.reshape(len(matrix), -1)
        return sum(self.effects[column] for column in bins.T)[:, None] * self.member_weights[:, None]  # type: ignore[index]


class Map(NamedTuple):
    """A place that counts directly in every member's distance."""

    place: Place
    weight: float  # per kilometre

    def points(self, matrix: Floats) -> Floats:
        return self.weight * self.place.points(matrix)


@dataclass(frozen=True, eq=False)
class Embedding(Transform):
    """The automatic model's transform. Its points are the principal axes of all the members' embeddings."""

    basis: Basis
    ensemble: Ensemble
    n_estimates: int  # the last so many of each member's outputs
    axes: Singles  # (member × output, axis), padded to a whole stride
    n_axes: int
    rare_levels: RareLevels | None = None
    trend: Trend | None = None  # which `AutomaticModel` adds to the mixed estimates
    map: Map | None = None  # which gives each point three more coordinates

    @property
    def n_members(self) -> int:
        return len(self.ensemble.bias)

    @property
    def width(self) -> int:
        """The number of each member's outputs that are its embedding."""
        return self.ensemble.outer.shape[2] - self.n_estimates

    @cached_property
    def norm(self) -> Norm:
        width = self.n_axes + 3 * (self.map is not None)
        return Norm(np.ones(width), width, 2.0)

    def points(self, matrix: Floats) -> Floats:
        return self._points(matrix, None)

    def points_and_outputs(self, matrix: Floats) -> tuple[Floats, Singles]:
        outputs = aligned((len(matrix), self.n_members, self.width + self.n_estimates), np.float32)
        return self._points(matrix, outputs), outputs

    def estimates(self, matrix: Floats) -> Floats:
        """Return the members' estimates, as (row, member, estimate)."""
        blocks = np.array_split(matrix, len(matrix) // _ROWS_IN_MEMORY + 1)
        return np.concatenate(
            [self.points_and_outputs(block)[1][..., self.width :].astype(float) for block in blocks]
        )

    def simplified(self, matrix: Floats) -> Floats:
        simplified = self.basis.simplified(matrix)
        simplified[:, self.other_columns] = matrix[:, self.other_columns]
        return simplified

    @cached_property
    def other_columns(self) -> Ints:
        """The columns of the matrix that are read by more than the basis."""
        columns = [*(self.rare_levels.basis.columns if self.rare_levels else ())]
        columns += self.trend.columns if self.trend else ()
        columns += [*self.map.place.columns] if self.map else ()
        return np.array(columns, np.int64)

    def additive_effects(self, matrix: Floats) -> Floats:
        """Return what each column adds to the additive model, as (row, column, estimate)."""
        first = self.ensemble.bias.shape[1] - self.n_estimates
        effects = self.basis.effects(matrix, self.ensemble.table[:, -1, first:].astype(np.float64))
        if self.rare_levels:
            effects += self.rare_levels.basis.effects(matrix, self.rare_levels.effects)
        if self.trend:
            common = replace(self.trend, by_level=())
            effects[:, common.column] += common.at(matrix) - common.common[: common.n_bins].mean(axis=0)
        return effects

    def differences(self, matrix: Floats, origins: Ints, ends: Ints, directions: Floats) -> Floats:
        """Split the change in the outputs between pairs of rows among the columns, as (pair, column).

        The change is measured along `directions`, which are (pair, member, output). Between two inputs,
        a hinge is replaced by its secant, which makes the network linear in the bins. So the parts add up
        to the whole, and a column in which the two rows are equal has none.
        """
        ensemble = self.ensemble
        n_hidden = ensemble.outer.shape[1]
        expanded = self.basis.expand(matrix)
        inputs = ensemble.first_layer(expanded)[..., :n_hidden]
        roots = np.sqrt(inputs * inputs + SOFTNESS)
        secants = (1 + (inputs[origins] + inputs[ends]) / (roots[origins] + roots[ends])) / 2

        slopes = np.empty((len(origins), *ensemble.bias.shape), np.float32)
        slopes[..., n_hidden:] = directions
        by_unit = _dense_layer(np.ascontiguousarray(slopes[..., n_hidden:]), self._outer_transposed, False)
        slopes[..., :n_hidden] = secants * by_unit
        slopes = slopes.reshape(len(origins), -1)

        before, after = np.zeros((2, len(origins), matrix.shape[1]))
        expanded.add_dots(ensemble.flat_table, origins, slopes, self.basis.owners, before)
        expanded.add_dots(ensemble.flat_table, ends, slopes, self.basis.owners, after)
        parts = after - before
        if rare := self.rare_levels:
            bins = rare.basis.expand(matrix).columns.reshape(len(matrix), -1)
            changes = rare.effects[bins[ends]] - rare.effects[bins[origins]]
            along = np.einsum("pme,m->pe", directions[..., self.width :], rare.member_weights)
            parts[:, rare.basis.columns] += np.einsum("pce,pe->pc", changes, along)
        return parts

    def check(self) -> None:
        """Refuse a loaded embedding whose parts disagree, since compiled loops check no bounds."""
        table, bias, outer = self.ensemble
        n_members, n_hidden, n_outputs = outer.shape
        what = "The networks' weights"
        require(outer.size and n_hidden % STRIDE == n_outputs % STRIDE == 0, what)
        require(table.shape == (self.basis.n_bins, *bias.shape), what)
        require(bias.shape == (n_members, n_hidden + n_outputs) and 0 <= self.n_estimates < n_outputs, what)
        require(self.axes.shape == (n_members * n_outputs, STRIDE) and 0 < self.n_axes <= STRIDE, what)
        require(all((np.abs(part) < 1e6).all() for part in (*self.ensemble, self.axes)), what)
        require(not self.trend or self.trend.common.shape[1] == self.n_estimates, what)
        require(not self.map or (len(self.map.place.columns) in (2, 3) and 0 <= self.map.weight < 1e30), what)
        if rare := self.rare_levels:
            require(rare.basis.n_bins and rare.basis.is_coded.all(), what)
            require(rare.effects.shape == (rare.basis.n_bins, self.n_estimates), what)
            require(rare.member_weights.shape == (n_members,), what)
            require((np.abs(rare.effects) < 1e6).all() and (np.abs(rare.member_weights) < 1e6).all(), what)

    def _points(self, matrix: Floats, outputs: Singles | None) -> Floats:
        """Return the points, and fill in `outputs` if it is given."""
        points = np.empty((len(matrix), self.norm.n_numbers))
        if self.map:
            points[:, self.n_axes :] = self.map.points(matrix)

        def fill(start: int, stop: int) -> None:
            for at in range(start, stop, _ROWS_AT_ONCE):
                part = slice(at, min(stop, at + _ROWS_AT_ONCE))
                found = self.ensemble.outputs(self.basis.expand(matrix[part]))
                projected = _dense_layer(found.reshape(len(found), 1, -1), self.axes[None], is_hidden=False)
                points[part, : self.n_axes] = projected[:, 0, : self.n_axes]
                if outputs is not None:
                    if self.rare_levels:
                        found[..., self.width :] += self.rare_levels.estimates(matrix[part])
                    outputs[part] = found

        ns_per_row = self.ensemble.bias.size * (len(self.basis.columns) + 20) / 20
        in_chunks(fill, len(matrix), ns_per_row)
        return points

    @cached_property
    def _outer_transposed(self) -> Singles:
        return np.ascontiguousarray(self.ensemble.outer.mT)


def _dense_layer(inputs: Singles, weights: Singles, is_hidden: bool) -> Singles:
    """Multiply (row, member, input) by (member, input, output).

    If it `is_hidden`, the inputs first pass through the hinge, in place, and the skip connection that
    follows them is added.
    """
    out = aligned((*inputs.shape[:2], weights.shape[2]), np.float32)
    _fill_dense_layer(inputs, weights, is_hidden, out)
    return out


@kernel
def _fill_dense_layer(inputs: Singles, weights: Singles, is_hidden: bool, out: Singles) -> None:
    n_members, depth, width = weights.shape
    for i in range(len(inputs)):
        for m in range(n_members):
            mine = inputs[i, m]
            for at in range(0, depth if is_hidden else 0, STRIDE):
                a = load(mine, at, STRIDE)
                store(mine, at, (a + root(a * a + SOFTNESS)) * np.float32(0.5))
            for at in range(0, width, STRIDE):
                # Two sums, so that each multiplication need not wait for the one before.
                even = odd = splat(np.float32(0), STRIDE)
                if is_hidden:
                    even = load(mine, depth + at, STRIDE)
                for unit in range(0, depth, 2):
                    first = (m * depth + unit) * width + at
                    even = multiply_add(load(weights, first, STRIDE), mine[np.uint64(unit)], even)
                    odd = multiply_add(load(weights, first + width, STRIDE), mine[np.uint64(unit + 1)], odd)
                store(out[i, m], at, even + odd)
