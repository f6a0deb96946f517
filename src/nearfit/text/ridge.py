"""Ridge regression on sparse rows, for eight folds and several penalties at the cost of one fit.

There are more terms than rows, so it solves the dual system (X Xᵀ + λ I) α = y, and the weights are Xᵀ α.
Conjugate gradients need only products with X and its transpose. The folds are the eight lanes of one vector,
so they share each pass over X. The penalties share the passes too, because systems that differ by a multiple
of I have parallel residuals (the method is known as multi-shift conjugate gradients).

Every sum runs in the order of the rows, or of a row's entries, so neither threads nor the numbering of the
columns change a bit.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints, Singles
from nearfit.runtime.compiling import as_int, kernel
from nearfit.runtime.simd import aligned, load, multiply_add, read, splat, store
from nearfit.runtime.threads import in_chunks
from nearfit.text.vocabulary import TermVectors

N_FOLDS = 8
_TOLERANCE = 0.01  # of the residual, against the targets
_MOST_STEPS = 80


class Block(NamedTuple):
    """Some columns of X. Rows that are equal in them, as those with one text are, share a sparse *line*."""

    starts: Ints
    columns: Codes
    values: Singles
    width: int
    line_of_row: Ints
    order: Ints  # of the lines that rows have, as they first appear

    @classmethod
    def of(cls, lines: TermVectors, width: int, line_of_row: Ints | Codes) -> "Block":
        line_of_row = line_of_row.astype(np.int64)
        first_rows = np.sort(np.unique(line_of_row, return_index=True)[1])
        values = lines.values.astype(np.float32, copy=False)
        return cls(lines.starts, lines.columns, values, width, line_of_row, line_of_row[first_rows])

    def weights(self, duals: Floats) -> Singles:
        """Return Xᵀ α as (column, fold), for (row, fold) `duals`."""
        out = aligned((self.width, N_FOLDS), np.float32)
        out[:] = 0
        by_line = np.zeros((len(self.starts) - 1, N_FOLDS), np.float32)
        _add_rows(self, duals.astype(np.float32), by_line, out)
        return out

    def times(self, weights: Singles) -> Singles:
        """Return X w as (row, fold)."""
        out = np.empty((len(self.starts) - 1, N_FOLDS), np.float32)
        _multiply(self, weights, out)
        return out.take(self.line_of_row, axis=0)


class _Move(NamedTuple):
    """One step of conjugate gradients, for each system as (penalty, fold)."""

    lengths: Floats  # along its direction
    turns: Floats  # how much of that direction is in the next
    ratios: Floats  # and how much of the first system's residual


def solve(blocks: Sequence[Block], targets: Floats, roots: Floats, penalties: Floats) -> Floats:
    """Return α as (penalty, row, fold).

    `targets` and `roots` are (row, fold). `roots` has the square root of each row's weight in each fold,
    which is 0 where the fold does not learn from it. `penalties` ascend.
    """
    extras = (penalties - penalties[0])[:, None]
    residuals = np.multiply(roots, targets, order="C")
    squares = _dot(residuals, residuals)
    enough = _TOLERANCE**2 * squares
    solutions = np.zeros((len(penalties), *residuals.shape))
    directions = np.tile(residuals, (len(penalties), 1, 1))
    # Each system's residual is the first one's times its ratio.
    ratios = last_ratios = np.ones((len(penalties), N_FOLDS))
    last_step, last_turn = np.ones(N_FOLDS), np.zeros(N_FOLDS)
    for _ in range(_MOST_STEPS):
        if (squares <= enough).all():
            break
        product = roots * predictions(blocks, roots * directions[0]) + penalties[0] * directions[0]
        step = _quotient(squares, _dot(directions[0], product))
        slowing = step * last_turn * (last_ratios - ratios) + last_ratios * last_step * (1 + extras * step)
        shrinking = _quotient(last_ratios * last_step, slowing)

        residuals -= step * product
        last_squares, squares = squares, _dot(residuals, residuals)
        last_step, last_turn = step, _quotient(squares, last_squares)
        last_ratios, ratios = ratios, ratios * shrinking
        move = _Move(step * shrinking, last_turn * shrinking**2, ratios)
        in_chunks(
            partial(_advance, move, residuals, solutions, directions), len(residuals), 10 * len(penalties)
        )
    return roots * solutions


def predictions(blocks: Sequence[Block], duals: Floats) -> Floats:
    """Return X Xᵀ α as (row, fold), which is what each fold predicts for each row."""
    total = np.zeros(duals.shape)
    for block in blocks:
        total += block.times(block.weights(duals))
    return total


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("rf,rf->f", a, b)


def _quotient(a: Floats, b: Floats) -> Floats:
    """Divide, and give 0 for a fold that has nothing left to solve."""
    return np.divide(a, b, out=np.zeros(np.broadcast(a, b).shape), where=b > 1e-200)


@kernel
def _advance(
    move: _Move, residuals: Floats, solutions: Floats, directions: Floats, start: int, stop: int
) -> None:
    """Move some rows of each solution along its direction, and turn that, in one pass over their memory."""
    for penalty in range(len(solutions)):
        length = load(move.lengths, penalty * N_FOLDS, N_FOLDS)
        turn = load(move.turns, penalty * N_FOLDS, N_FOLDS)
        ratio = load(move.ratios, penalty * N_FOLDS, N_FOLDS)
        for row in range(start, stop):
            at = (penalty * len(residuals) + row) * N_FOLDS
            direction = load(directions, at, N_FOLDS)
            store(solutions, at, load(solutions, at, N_FOLDS) + length * direction)
            store(directions, at, direction * turn + ratio * load(residuals, row * N_FOLDS, N_FOLDS))


@kernel
def _add_rows(block: Block, duals: Singles, by_line: Singles, out: Singles) -> None:
    for row in range(len(duals)):
        at = block.line_of_row[row] * N_FOLDS
        store(by_line, at, load(by_line, at, N_FOLDS) + load(duals, row * N_FOLDS, N_FOLDS))
    for line in block.order:
        dual = load(by_line, line * N_FOLDS, N_FOLDS)
        for entry in range(block.starts[line], block.starts[line + 1]):
            at = as_int(read(block.columns, entry)) * N_FOLDS
            store(out, at, multiply_add(dual, read(block.values, entry), load(out, at, N_FOLDS)))


@kernel
def _multiply(block: Block, weights: Singles, out: Singles) -> None:
    for line in range(len(out)):
        # Two sums take turns, so that neither waits for the last addition.
        total = other = splat(np.float32(0), N_FOLDS)
        for entry in range(block.starts[line], block.starts[line + 1]):
            weight = load(weights, as_int(read(block.columns, entry)) * N_FOLDS, N_FOLDS)
            total, other = other, multiply_add(weight, read(block.values, entry), total)
        store(out, line * N_FOLDS, total + other)
