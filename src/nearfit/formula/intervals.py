"""R's `cut`: from numbers to the intervals that they fall in."""

from itertools import pairwise

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError
from nearfit.formula.values import Memory, numeric
from nearfit.tables.columns import MISSING, Categories, Column, Label, level_text

MAX_INTERVALS = 1_000


def cut(
    memory: Memory,
    x: Column,
    breaks: tuple[float, ...] = (),
    labels: tuple[Label, ...] = (),
    include_lowest: bool = False,
    right: bool = True,
) -> Categories:
    """One break is a number of equal intervals. A value outside all the intervals is missing."""
    values, edges = numeric(x), np.sort(breaks)
    if len(breaks) < 2:
        edges = _even_edges(memory, values, breaks[0] if breaks else 0)
    if not (edges[1:] > edges[:-1]).all():
        raise NearfitError("its breaks are not distinct. Give distinct breaks, or a column that varies.")
    count = len(edges) - 1
    if labels and len(labels) != count:
        raise NearfitError(f"it has {len(labels)} labels for {count} intervals. Give one for each.")
    codes = np.searchsorted(edges, values, "left" if right else "right") - 1  # NaN sorts last
    if include_lowest:
        codes[values == edges[0]], codes[values == edges[-1]] = 0, count - 1
    codes[(codes < 0) | (codes >= count)] = MISSING
    levels = map(level_text, labels) if labels else _names(edges, include_lowest, right)
    return Categories(codes.astype(np.int32), tuple(levels), "category")


def _even_edges(memory: Memory, values: Floats, count: float) -> Floats:
    if count not in range(2, MAX_INTERVALS + 1):
        raise NearfitError(f"it needs from 2 to {MAX_INTERVALS:,} intervals, as in cut(x, 4), or the breaks.")
    low, high = memory.numbers(2, values, lambda present: [present.min(), present.max()])
    edges, margin = np.linspace(low, high, int(count) + 1), (high - low) / 1000
    edges[0], edges[-1] = low - margin, high + margin
    return edges


def _names(edges: Floats, include_lowest: bool, right: bool) -> list[str]:
    """With three digits, or as many more as tell the edges apart."""
    for digits in range(3, 18):
        texts = [f"{edge + 0.0:.{digits}g}".replace("inf", " Inf").replace("- ", "-") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(texts)]
    if include_lowest:
        names[0] = "[" + names[0][1:]
        names[-1] = names[-1][:-1] + "]"
    return names
