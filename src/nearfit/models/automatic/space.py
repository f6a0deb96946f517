"""The learned space: what the members make of a row, and which column is behind each difference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints, Singles
from nearfit.errors import require
from nearfit.models.automatic.grid import Grid
from nearfit.models.automatic.sparse import STRIDE, Sparse
from nearfit.neighbors.transform import Transform
from nearfit.runtime.compiling import kernel
from nearfit.runtime.simd import aligned, load, multiply_add, root, splat, store
from nearfit.runtime.threads import in_chunks
from nearfit.search.searcher import Norm

SOFTNESS = np.float32(0.5)  # a hidden unit gives (a + √(a² + SOFTNESS)) / 2: a hinge with a round corner
_AT_ONCE = 512  # rows


class Network(NamedTuple):
    """Members side by side. A row's slots give each one's inputs: its hidden units, and then its traits.

    The hidden units add to the traits through `outer`. The traits are a place, and then any guesses.
    """

    table: Singles  # (slot, member, input)
    bias: Singles  # (member, input)
    outer: Singles  # (member, hidden unit, trait)

    @staticmethod
    def joined(parts: Sequence["Network"]) -> "Network":
        tables, biases, outers = zip(*parts)
        return Network(np.concatenate(tables, axis=1), np.concatenate(biases), np.concatenate(outers))

    @property
    def flat_table(self) -> Singles:
        return self.table.reshape(len(self.table), self.bias.size)

    def inputs(self, cells: Sparse, rows: Ints | None = None) -> Singles:
        """(row, member, input)."""
        inputs = cells.times(self.flat_table, rows).reshape(-1, *self.bias.shape)
        inputs += self.bias
        return inputs

    def traits(self, cells: Sparse, rows: Ints | None = None) -> Singles:
        """(row, member, trait)."""
        return dense_layer(self.inputs(cells, rows), self.outer, bends=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnedSpace(Transform):
    """Its points are the main axes of all the members' places. The last member's guesses are the trend."""

    grid: Grid
    network: Network
    n_guesses: int
    axes: Singles  # (member × trait, axis), padded to a whole stride
    n_axes: int

    @property
    def n_places(self) -> int:
        return self.network.outer.shape[2] - self.n_guesses

    @cached_property
    def norm(self) -> Norm:
        return Norm(np.ones(self.n_axes), self.n_axes, 2.0)

    def points(self, matrix: Floats) -> Floats:
        return self._placed(matrix, None)

    def place(self, matrix: Floats) -> tuple[Floats, Singles]:
        traits = aligned((len(matrix), *self.network.outer.shape[::2]), np.float32)
        return self._placed(matrix, traits), traits

    def simplified(self, matrix: Floats) -> Floats:
        return self.grid.simplified(matrix)

    def is_beyond(self, matrix: Floats) -> Bools:
        return self.grid.is_beyond(matrix)

    def _placed(self, matrix: Floats, traits: Singles | None) -> Floats:
        points, network = np.empty((len(matrix), self.n_axes)), self.network

        def fill(start: int, stop: int) -> None:
            for at in range(start, stop, _AT_ONCE):
                part = slice(at, min(stop, at + _AT_ONCE))
                found = network.traits(self.grid.cells(matrix[part]))
                projected = dense_layer(found.reshape(len(found), 1, -1), self.axes[None], bends=False)
                points[part] = projected[:, 0, : self.n_axes]
                if traits is not None:
                    traits[part] = found

        in_chunks(fill, len(matrix), network.bias.size * (len(self.grid.columns) + 20) / 20)
        return points

    def changes(self, matrix: Floats, origins: Ints, ends: Ints, directions: Floats) -> Floats:
        """(pair, column): each column's part in how far the traits move between two rows of the matrix.

        The move is measured along (pair, member, trait) `directions`. Between two inputs a hidden unit
        is replaced by its secant, so the parts add up to the whole, and a column that is equal has none.
        """
        network, cells, n_hidden = self.network, self.grid.cells(matrix), self.network.outer.shape[1]
        hidden = network.inputs(cells)[..., :n_hidden]
        roots = np.sqrt(hidden * hidden + SOFTNESS)
        secants = (1 + (hidden[origins] + hidden[ends]) / (roots[origins] + roots[ends])) / 2
        by_input = np.empty((len(origins), *network.bias.shape), np.float32)
        by_input[..., n_hidden:] = directions
        by_unit = dense_layer(np.ascontiguousarray(by_input[..., n_hidden:]), self._outer_reversed, False)
        by_input[..., :n_hidden] = secants * by_unit
        before, after = np.zeros((2, len(origins), matrix.shape[1]))
        for rows, out in ((origins, before), (ends, after)):
            cells.dots(network.flat_table, rows, by_input.reshape(len(rows), -1), self.grid.owners, out)
        return after - before

    @cached_property
    def _outer_reversed(self) -> Singles:
        return np.ascontiguousarray(self.network.outer.mT)

    def check(self) -> None:
        """Kernels are not bounds-checked, so they must be able to trust a loaded one."""
        (table, bias, outer), what = self.network, "The learned space's tables"
        n_members, n_hidden, n_traits = outer.shape
        require(outer.size and n_hidden % STRIDE == n_traits % STRIDE == 0, what)
        require(table.shape == (self.grid.n_slots, *bias.shape), what)
        require(bias.shape == (n_members, n_hidden + n_traits) and 0 <= self.n_guesses < n_traits, what)
        require(self.axes.shape == (n_members * n_traits, STRIDE) and 0 < self.n_axes <= STRIDE, what)
        require(all((np.abs(part) < 1e6).all() for part in (*self.network, self.axes)), what)
        require(np.isin(self.grid.columns, range(len(self.scale))).all(), what)
        require(self.grid.n_numbers == self.n_numbers, what)


def dense_layer(inputs: Singles, weights: Singles, bends: bool) -> Singles:
    """(row, member, input) by (member, input, output).

    If it `bends`, the inputs are overwritten by the hidden units, and those past the weights are added.
    """
    out = aligned((*inputs.shape[:2], weights.shape[2]), np.float32)
    _dense_layer(inputs, weights, bends, out)
    return out


@kernel
def _dense_layer(inputs: Singles, weights: Singles, bends: bool, out: Singles) -> None:
    n_members, depth, width = weights.shape
    for i in range(len(inputs)):
        for m in range(n_members):
            mine, first = inputs[i, m], m * depth * width
            for at in range(0, depth if bends else 0, STRIDE):
                a = load(mine, at, STRIDE)
                store(mine, at, (a + root(a * a + SOFTNESS)) * np.float32(0.5))
            for at in range(0, width, STRIDE):
                even = odd = splat(np.float32(0), STRIDE)
                if bends:
                    even = load(mine, depth + at, STRIDE)
                for unit in range(0, depth, 2):
                    place = first + unit * width + at
                    even = multiply_add(load(weights, place, STRIDE), mine[np.uint64(unit)], even)
                    odd = multiply_add(load(weights, place + width, STRIDE), mine[np.uint64(unit + 1)], odd)
                store(out[i, m], at, even + odd)
