"""What a network is told about each column.

An input is a function of one column, given by its value at each of that column's bins:

- every column has its curve in the additive model;
- a number has a line, which levels off far from the middle, and ramps that each climb from 0 to 1 over a
  range of its quantiles; by the network's style, it also has a step at each jump and a bump at each knot;
- a category has an indicator for each of its commonest levels.

Most inputs change at only a few bins, so they are stored as increments from one bin to the next.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.models.automatic import config
from nearfit.models.automatic.binning import Binning, Knots
from nearfit.models.automatic.config import Style
from nearfit.models.automatic.rows import LearningRows, pseudo_random
from nearfit.models.automatic.selection import Selection
from nearfit.models.automatic.sparse import STRIDE, SparseRows
from nearfit.search.duplicates import mixed

_SEED_ROWS = 4
_FEW_KNOTS = 16
_POWER_ITERATIONS = 4


class Inputs(NamedTuple):
    """A network's inputs. Their values at the bins are the cumulative sum of `increments` down its rows."""

    increments: SparseRows  # (bin, input)
    columns: Ints  # which of the selected columns each input is of
    seeds: Ints  # of each input's initial weights
    starts_random: Bools  # the other inputs' weights start at 0
    signed: Ints  # the inputs that must not reach the hidden units (see `signs.py`)
    importance: Floats  # each column's spread in the additive model, against the largest


class _Block(NamedTuple):
    """Some inputs of one column."""

    values: Floats  # (bin, input)
    starts_random: bool = True


def inputs_of(
    learning: LearningRows, binning: Binning, selection: Selection, additive: Floats, style: Style
) -> Inputs:
    """Return the inputs of one fold's network. `additive` has that fold's effects, as (bin, estimate)."""
    basis, n_rows = binning.basis, len(learning.rows)
    counts = np.bincount(binning.expanded.columns, binning.expanded.values, basis.n_bins).astype(float)
    chosen = np.flatnonzero(np.isin(basis.columns, selection.columns))
    spans = [basis.spans[position] for position in chosen]
    curves = [_main_curves(additive[span], counts[span] / n_rows) for span in spans]
    largest = max(spreads.max(initial=0) for _, spreads in curves) + 1e-9

    entries, seeds, starts_random = [], [], []
    columns: list[Ints] = []
    n_inputs = 0
    for j, span, (curve, spreads) in zip(basis.columns[chosen], spans, curves):
        size = config.CURVE_SIZE if style.n_ramps else 0
        blocks = [_Block(curve * size / (np.sqrt(spreads * largest) + 1e-9))]
        knots = binning.knots.get(j)
        if knots is None:
            blocks.append(_level_inputs(counts[span]))
        else:
            blocks += _number_inputs(knots, counts[span], selection.jumps.get(j), style)

        values = np.hstack([block.values for block in blocks])
        increments = np.diff(values, axis=0, prepend=0, append=0)
        bins, inputs = np.nonzero(np.abs(increments) > 1e-9)
        entries.append((span.start + bins, n_inputs + inputs, increments[bins, inputs]))
        columns.append(np.full(values.shape[1], len(columns)))
        seed = _column_seed(learning, j, knots)
        for position, block in enumerate(blocks):
            seeds.append(seed + (position << 16) + np.arange(block.values.shape[1]))
            starts_random.append(np.full(block.values.shape[1], block.starts_random))
        n_inputs += values.shape[1]

    bins, inputs, increments = map(np.concatenate, zip(*entries))
    return Inputs(
        increments=SparseRows.of_entries(bins, inputs, increments, basis.n_bins),
        columns=np.hstack(columns),
        seeds=np.hstack(seeds),
        starts_random=np.hstack(starts_random),
        signed=np.flatnonzero(learning.is_signed[basis.columns[chosen]][np.hstack(columns)]),
        importance=np.array([spreads.max(initial=0) / largest for _, spreads in curves]),
    )


def principal_axes(inputs: Inputs, expanded: SparseRows, n_outputs: int, width: int) -> Floats:
    """Return the first `width` principal axes of the inputs, as a table of (bin, axis).

    Subspace iteration needs only products with the sparse rows, however many inputs there are.
    """
    increments = inputs.increments
    rows = expanded.every_row[: config.SUMMARY_ROWS]
    axes = pseudo_random(inputs.seeds, n_outputs + STRIDE).astype(np.float32)
    for _ in range(_POWER_ITERATIONS):
        projected = expanded.times(increments.times(axes, cumulative=True), rows)
        by_bin = np.empty((len(increments.every_row), axes.shape[1]), np.float32)
        expanded.transposed_times(projected - projected.mean(axis=0), rows, by_bin)
        by_input = increments.transposed_times(
            by_bin, increments.every_row, np.empty_like(axes), cumulative=True
        )
        left = np.linalg.svd(by_input.astype(np.float64), full_matrices=False)[0]
        axes[:, : left.shape[1]] = left
        axes[:, left.shape[1] :] = 0
    table = increments.times(axes, cumulative=True)
    spread = np.sqrt(expanded.times(table, rows)[:, :width].var(axis=0).sum() + 1e-4)
    return table[:, :width] * (config.PLAIN_SPREAD / spread)


def _main_curves(effects: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return at most two mixtures of a column's effects on the estimates, and their standard deviations."""
    n_estimates = effects.shape[1]
    if n_estimates > 1:
        scatter = effects.T @ (effects * shares[:, None])
        axes = np.linalg.eigh(scatter)[1][:, ::-1][:, : 1 if n_estimates == 2 else 2]
        signs = np.where(0.7 ** np.arange(n_estimates) @ axes < 0, -1, 1)  # an eigenvector's is arbitrary
        effects = effects @ (axes * signs)
    return effects, np.sqrt(shares @ effects**2)


def _number_inputs(knots: Knots, counts: Floats, jumps: Floats | None, style: Style) -> Iterator[_Block]:
    shares = counts / counts.sum()
    positions = knots.positions
    if len(positions) == 2:
        yield _Block(config.FLAG_SIZE * (positions - shares[1])[:, None])
        return

    low, middle, high = np.interp([0.05, 0.5, 0.95], np.cumsum(shares) - shares / 2, positions)
    deviation = np.sqrt(shares @ (positions - shares @ positions) ** 2)
    line = (positions - middle) / (min(deviation, (high - low) / 2) + 1e-12)
    line /= np.sqrt(1 + (line / config.LINE_BOUND) ** 2)
    yield _Block(config.LINE_SIZE * (line - shares @ line)[:, None])

    n_ramps = min(style.n_ramps, len(positions) - 1)
    ramps = (knots.ranks[:, None] * n_ramps - np.arange(n_ramps)).clip(0, 1)
    yield _Block(style.ramp_size * (ramps - shares @ ramps), starts_random=False)
    if style.bump_size and counts.sum() > config.LONG_TABLE + 0.5 and len(positions) > _FEW_KNOTS:
        yield _Block(style.bump_size * np.eye(len(positions)), starts_random=False)
    if style.has_l1_gates:
        steps = knots.steps(jumps)
        yield _Block(config.STEP_SIZE * (steps - shares @ steps))


def _level_inputs(counts: Floats) -> _Block:
    bins = np.arange(len(counts))
    if (counts > 0).sum() == 2:
        centred = (bins == 0) - counts[0] / counts.sum()
        return _Block(config.FLAG_SIZE * (centred * (counts > 0))[:, None])
    # A level with few rows gets a smaller input, and so is learned more slowly.
    levels = np.sort(np.argsort(-counts, kind="stable")[: config.INPUT_LEVELS])
    sizes = config.LEVEL_SIZE * np.sqrt(counts / (counts + 10)) * (counts >= 3)
    return _Block((bins[:, None] == levels) * sizes[levels])


def _column_seed(learning: LearningRows, j: int, knots: Knots | None) -> Ints:
    """Hash the first rows on either side of a column's middle, so that its name and position do not count."""
    values = learning.rows.matrix[:, j]
    if knots is None:
        is_high = values == values[0]
    else:
        is_high = values > knots.values[np.abs(knots.ranks[:-1] - 0.499).argmin()]
    high = learning.hashes[is_high][:_SEED_ROWS]
    low = learning.hashes[~is_high][:_SEED_ROWS]
    return mixed(np.r_[high, mixed(low)]).sum(keepdims=True)
