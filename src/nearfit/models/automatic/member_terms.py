"""What a member is told about each column: a line, ramps, the trend's curve, or one term for each level."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.models.automatic.canonical import CanonicalRows
from nearfit.models.automatic.sparse import Sparse
from nearfit.search.duplicates import mixed

_MOST_LEVELS = 100
_SEED_ROWS = 4


class Style(NamedTuple):
    """Members of two styles err in different ways, so their blend gains more."""

    n_ramps: int
    ramp_size: float
    bump_size: float  # of a term for each knot, in a long table, which can follow a map or a calendar
    is_sparing: bool  # it gets the jumps too, and each term has a gate of its own, which is pulled towards 0


SHARP, SMOOTH = Style(32, 1.0, 0.0, True), Style(12, 0.5, 0.7, False)
PLAIN = Style(0, 0.0, 0.0, False)


class MemberTerms(NamedTuple):
    steps: Sparse  # (slot, term): each slot's values less those of the slot before, which are mostly 0
    columns: Ints  # of the grid, for each term
    seeds: Ints
    starts_random: Bools  # the others start at 0
    importance: Floats  # of each column, by the trend, up to 1


def terms_of(canonical: CanonicalRows, cells: Sparse, trend: Floats, style: Style) -> MemberTerms:
    grid = canonical.grid
    counts = np.bincount(cells.columns, cells.values, grid.n_slots).astype(float)
    curves = [_main_curves(trend[span], counts[span] / len(canonical.rows)) for span in grid.spans]
    top = max(sizes.max(initial=0) for _, sizes in curves) + 1e-9
    entries, columns, seeds, starts_random, n_terms = [], [], [], [], 0
    for j, span in enumerate(grid.spans):
        if grid.is_coded[j]:
            blocks = [*_level_terms(counts[span])]
        else:
            blocks = [
                *_number_terms(
                    grid.knots[span], canonical.rungs(j), counts[span], style, len(canonical.rows) > 5000
                )
            ]
            jumps = canonical.steps(j)[:, : None if style.is_sparing else 0]
            blocks.append((0.8 * (jumps - counts[span] @ jumps / len(canonical.rows)), True))
        curve, sizes = curves[j]
        blocks.insert(0, (curve * (0.5 if style.n_ramps else 0) / (np.sqrt(sizes * top) + 1e-9), True))
        values = np.hstack([block for block, _ in blocks])
        steps = np.diff(values, axis=0, prepend=0, append=0)
        slots, terms = np.nonzero(np.abs(steps) > 1e-9)
        entries.append((span.start + slots, n_terms + terms, steps[slots, terms]))
        columns.append(np.full(values.shape[1], j))
        seed = _column_seed(canonical, j)
        seeds += [seed + (i << 16) + np.arange(block.shape[1]) for i, (block, _) in enumerate(blocks)]
        starts_random += [np.full(block.shape[1], is_random) for block, is_random in blocks]
        n_terms += values.shape[1]
    slots, terms, values = map(np.concatenate, zip(*entries))
    importance = np.array([sizes.max(initial=0) / top for _, sizes in curves])
    steps_by_slot = Sparse.of_entries(slots, terms, values, grid.n_slots)
    return MemberTerms(
        steps_by_slot, np.hstack(columns), np.hstack(seeds), np.hstack(starts_random), importance
    )


def _main_curves(effects: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """At most two mixtures of a column's effects on the guesses, and their spreads."""
    if effects.shape[1] > 1:
        scatter = effects.T @ (effects * shares[:, None])
        axes = np.linalg.eigh(scatter)[1][:, ::-1][:, : 1 + (effects.shape[1] > 2)]
        effects = effects @ (axes * np.where(0.7 ** np.arange(len(axes)) @ axes < 0, -1, 1))
    return effects, np.sqrt(shares @ effects**2)


def _number_terms(
    knots: Floats, rungs: Floats, counts: Floats, style: Style, is_long: bool
) -> Iterator[tuple[Floats, bool]]:
    shares, places = counts / counts.sum(), (knots - knots[0]) / (knots[-1] - knots[0])
    if len(knots) == 2:
        yield 0.7 * (places - shares[1])[:, None], True
        return
    low, middle, high = np.interp([0.05, 0.5, 0.95], np.cumsum(shares) - shares / 2, places)
    spread = np.sqrt(shares @ (places - shares @ places) ** 2)
    line = (places - middle) / (min(spread, (high - low) / 2) + 1e-12)
    line /= np.sqrt(1 + (line / 3) ** 2)
    yield 0.5 * (line - shares @ line)[:, None], True
    n_ramps = min(style.n_ramps, len(knots) - 1)
    ramps = (rungs[:, None] * n_ramps - np.arange(n_ramps)).clip(0, 1)
    yield style.ramp_size * (ramps - shares @ ramps), False
    if style.bump_size and is_long and len(knots) > 16:
        yield style.bump_size * np.eye(len(knots)), False


def _level_terms(counts: Floats) -> Iterator[tuple[Floats, bool]]:
    if (counts > 0).sum() == 2:
        is_first = np.arange(len(counts)) == 0
        yield 0.7 * ((is_first - counts[0] / counts.sum()) * (counts > 0))[:, None], True
        return
    levels = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    sizes = 0.5 * np.sqrt(counts / (counts + 10)) * (counts >= 3)
    yield (np.arange(len(counts))[:, None] == levels) * sizes[levels], True


def _column_seed(canonical: CanonicalRows, j: int) -> Ints:
    """From the first rows on either side of a column's middle, and so from no name or position."""
    grid = canonical.grid
    values, knots = canonical.rows.matrix[:, grid.columns[j]], grid.knots[grid.spans[j]]
    is_high = values == values[0] if grid.is_coded[j] else values > knots[0] / 2 + knots[-1] / 2
    if not grid.is_coded[j] and len(knots) > 16:
        is_high = values > knots[len(knots) // 2]
    high, low = canonical.hashes[is_high][:_SEED_ROWS], canonical.hashes[~is_high][:_SEED_ROWS]
    return mixed(np.r_[high, mixed(low)]).sum(keepdims=True)
