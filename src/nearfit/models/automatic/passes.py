"""A member's forward and backward pass over a batch, as one kernel each.

As NumPy calls they were as quick on one thread, but two threads spent all their gain on handing over the GIL.
"""

from typing import NamedTuple, cast

import numpy as np

from nearfit.arrays import Ints, Singles
from nearfit.models.automatic.objectives import soften
from nearfit.models.automatic.space import SOFTNESS
from nearfit.models.automatic.sparse import STRIDE, Sparse, fill_pull_back, fill_times
from nearfit.runtime.compiling import as_int, kernel, shared
from nearfit.runtime.simd import aligned, load, multiply_add, read, root, splat, store, summed

HIDDEN = 64
# A literal would have its callee compiled once more.
_ON, _OFF = cast(bool, np.True_), cast(bool, np.False_)


class Parameters(NamedTuple):
    """Views of one flat array. Those from the gates on learn faster."""

    inner: Singles  # (term, input)
    hidden_bias: Singles
    outer: Singles  # (hidden unit, trait)
    gates: Singles
    guess_bias: Singles
    zoom: Singles  # its logarithm
    trust: Singles  # in the trend


class Layout(NamedTuple):
    """What stays the same in every pass."""

    cells: Sparse
    steps: Sparse
    slots: Ints  # all of them
    gate_of_term: Ints
    sizes: Singles  # by which each column of `outer` is multiplied
    is_place: Singles  # for each trait
    gated: Singles  # room for the steps' values times their gates
    table: Singles  # room for (slot, input)


class Work(NamedTuple):
    """Room for one size of batch. The backward pass overwrites most of these with their gradients."""

    inputs: Singles
    hidden: Singles
    slopes: Singles
    outer: Singles
    outer_reversed: Singles
    traits: Singles
    places: Singles
    places_reversed: Singles
    norms: Singles
    shares: Singles
    pulls: Singles

    @classmethod
    def for_batch(cls, n: int, n_traits: int) -> "Work":
        units, outer, traits = (n, HIDDEN), (HIDDEN, n_traits), (n, n_traits)
        shapes = (n, HIDDEN + n_traits), units, units, outer, outer[::-1], traits, traits, traits[::-1], (n,)
        return cls(*(aligned(shape, np.float32) for shape in (*shapes, (n, n), (n, n))))


@kernel
def forward(layout: Layout, now: Parameters, rows: Ints, apart: Singles, mass: Singles, work: Work) -> None:
    """Find the rows' traits, and the shares that they have in each other's predictions."""
    steps, cells, inputs, traits = layout.steps, layout.cells, work.inputs, work.traits
    width, zoom = traits.shape[1], np.exp(now.zoom[0])
    for entry in range(len(steps.values)):
        layout.gated[entry] = steps.values[entry] * now.gates[layout.gate_of_term[steps.columns[entry]]]
    fill_times(steps.starts, steps.columns, layout.gated, layout.slots, now.inner, _ON, layout.table)
    fill_times(cells.starts, cells.columns, cells.values, rows, layout.table, _OFF, inputs)
    for unit in range(HIDDEN):
        for t in range(width):
            work.outer[unit, t] = work.outer_reversed[t, unit] = now.outer[unit, t] * layout.sizes[t]
    for i in range(len(rows)):
        for at in range(0, HIDDEN, STRIDE):
            a = load(inputs[i], at, STRIDE) + load(now.hidden_bias, at, STRIDE)
            size = root(a * a + SOFTNESS)
            store(work.hidden[i], at, (a + size) * 0.5)
            store(work.slopes[i], at, (a + size) * 0.5 / size)
    _product(work.hidden, as_int(HIDDEN), work.outer, traits)
    for i in range(len(rows)):
        squares = splat(np.float32(0), STRIDE)
        for at in range(0, width, STRIDE):
            is_place = load(layout.is_place, at, STRIDE)
            store(
                traits[i], at, load(traits[i], at, STRIDE) + load(inputs[i], HIDDEN + at, STRIDE) * is_place
            )
            # Distances come from dot products, which lose digits far from the origin.
            place = (load(traits[i], at, STRIDE) - load(traits, at, STRIDE)) * is_place * zoom
            store(work.places[i], at, place)
            squares = multiply_add(place, place, squares)
        work.norms[i] = summed(squares)
        for t in range(width):
            work.places_reversed[t, i] = work.places[i, t]
    _product(work.places, width, work.places_reversed, work.shares)
    soften(work.norms, apart, work.norms, apart, mass, work.shares, work.pulls)


@kernel
def backward(
    layout: Layout,
    now: Parameters,
    rows: Ints,
    by_share: Singles,
    by_guess: Singles,
    work: Work,
    out: Parameters,
) -> None:
    """Find the gradient by all but the guesses' bias and trust. `by_guess` has a column for every trait."""
    steps, cells, inputs, pulls, by_trait = layout.steps, layout.cells, work.inputs, work.pulls, work.traits
    n, width, zoom, nothing = len(rows), by_trait.shape[1], np.exp(now.zoom[0]), splat(np.float32(0), STRIDE)
    for i in range(n):
        for at in range(0, n, STRIDE):
            store(pulls[i], at, load(pulls[i], at, STRIDE) * load(by_share[i], at, STRIDE))
    both = work.shares  # a pair's distance counts for each of its rows
    for first in range(0, n, STRIDE):
        for i in range(n):
            for j in range(np.uint64(first), np.uint64(first + STRIDE)):
                both[i, j] = pulls[i, j] + pulls[j, i]
    _product(both, n, work.places, by_trait)
    by_zoom = nothing
    for i in range(n):
        total = nothing
        for at in range(0, n, STRIDE):
            total += load(both[i], at, STRIDE)
        for at in range(0, width, STRIDE):
            place = load(work.places[i], at, STRIDE)
            by_place = load(by_trait[i], at, STRIDE) - place * summed(total)
            by_zoom = multiply_add(by_place, place, by_zoom)
            store(inputs[i], HIDDEN + at, by_place * zoom)
            store(by_trait[i], at, by_place * zoom + load(by_guess[i], at, STRIDE))
    out.zoom[0] = summed(by_zoom)
    _product(work.hidden, as_int(1), by_trait, out.outer)
    for unit in range(HIDDEN):
        for at in range(0, width, STRIDE):
            store(out.outer[unit], at, load(out.outer[unit], at, STRIDE) * load(layout.sizes, at, STRIDE))
    _product(by_trait, width, work.outer_reversed, work.hidden)
    for at in range(0, HIDDEN, STRIDE):
        total = nothing
        for i in range(n):
            by_unit = load(work.hidden[i], at, STRIDE) * load(work.slopes[i], at, STRIDE)
            store(inputs[i], at, by_unit)
            total += by_unit
        store(out.hidden_bias, at, total)
    fill_pull_back(cells.starts, cells.columns, cells.values, rows, inputs, _OFF, layout.table)
    fill_pull_back(steps.starts, steps.columns, steps.values, layout.slots, layout.table, _ON, out.inner)
    for term in range(len(now.inner)):
        gate, total = layout.gate_of_term[term], nothing
        for at in range(0, HIDDEN + width, STRIDE):
            by_term = load(out.inner[term], at, STRIDE)
            total = multiply_add(by_term, load(now.inner[term], at, STRIDE), total)
            store(out.inner[term], at, by_term * now.gates[gate])
        out.gates[gate] += summed(total)


@shared
def _product(left: Singles, row_step: int, right: Singles, out: Singles) -> None:
    """`left @ right`, or with a `row_step` of 1, `left.T @ right`; four rows at a time."""
    depth, width = right.shape
    step = 1 if row_step > 1 else left.shape[1]
    for at in range(0, width, STRIDE):
        for i in range(0, len(out), 4):
            a = b = c = d = splat(np.float32(0), STRIDE)
            for k in range(depth):
                factors, first = load(right, k * width + at, STRIDE), i * row_step + k * step
                a = multiply_add(factors, read(left, first), a)
                b = multiply_add(factors, read(left, first + row_step), b)
                c = multiply_add(factors, read(left, first + 2 * row_step), c)
                d = multiply_add(factors, read(left, first + 3 * row_step), d)
            store(out[i], at, a)
            store(out[i + 1], at, b)
            store(out[i + 2], at, c)
            store(out[i + 3], at, d)
