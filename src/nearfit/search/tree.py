"""The engine for data of low intrinsic dimension: a k-d tree whose nodes are tested a vector at a time.

A leaf holds its rows in the lanes, and a node holds its children's boxes in the lanes. A float32 coordinate
is rounded relative to its distance from the centre, and a neighbour is about as far from there as its query,
so an outlier blurs no other query. Those that it does blur go to a float64 tree of the rows as they are.
"""

from functools import lru_cache, partial
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.runtime.compiling import as_int, inlined, kernel
from nearfit.runtime.simd import (
    LANES,
    absolute,
    aligned,
    bits,
    lane_numbers,
    load,
    lowest_bit,
    lowest_lanes,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    read,
    smallest,
    store,
    where,
)
from nearfit.runtime.threads import in_chunks
from nearfit.search.frame import Frame
from nearfit.search.ordering import Placing, coordinate, order_ns, placing_in, spatial_order, unequal
from nearfit.search.ranking import ranking_ns
from nearfit.search.sieve import Sieve, begin, finish, is_due, lower_limit, new_sieve, offer, tighten
from nearfit.search.space import NO_GROUP, SQUARES, SUM, Job, Space

LEAF = 64
FAN = 16
_QUARTER = LEAF // 4
_STRIP = 4 * LANES  # rows of a leaf whose totals fit in registers
_MAX_DEPTH = 8
_PATIENCE = 2
_QUERIES_PER_CELL = 32
_CACHE_BYTES = 2**20
_MOST_WORK = 2**25  # about 0.2 s, after which a call returns so that Ctrl-C can be heard


class Tree(NamedTuple):
    """Child c of a level's node i is node FAN × i + c of the level below, or that leaf. NaN pads both."""

    placing: Placing
    unit: float
    columns: Any  # (column, leaf × LEAF)
    rows: Codes
    boxes: Any  # (node, column, low or high, FAN)
    level_starts: Ints  # where each level's nodes begin in `boxes`, the lowest level first


class _Scratch(NamedTuple):
    point: Any  # the query, in the tree's coordinates
    boxes: Any  # (level, FAN): the totals of the boxes not yet visited, or NaN
    leaf: Any
    lowest: Any


@lru_cache(16)
def _kept_scratch(thread: int, width: int, dtype: Any) -> _Scratch:
    """Long enough to be aligned, and to share no cache line with another thread's."""
    point, boxes, leaf, lowest = aligned((4, width // LEAF * LEAF + 4 * LEAF), dtype)
    return _Scratch(point[:width], boxes[: _MAX_DEPTH * FAN], leaf[:LEAF], lowest[:LEAF])


def build_ns(space: Space) -> float:
    return 60_000 + order_ns(len(space.points), len(space.scale), LEAF)


def query_ns(space: Space, k: int, visits: float) -> float:
    width = space.points.shape[1]
    column_ns = 3 if space.points.size * 4 < 2 * _CACHE_BYTES else 5
    column_ns += 0 if space.stretch == space.slack == 1 else 100  # many rows are measured, with powers
    return 350 + visits * (15 + column_ns * width) + ranking_ns(space, k)


def build(space: Space, frame: Frame | None) -> Tree:
    """In float32 within a frame, or else in float64."""
    (n, width), placing = space.points.shape, placing_in(space, frame)
    unit, dtype = (1 / frame.radius, np.float32) if frame else (1.0, np.float64)
    counts = [-(-n // LEAF)]
    while len(counts) == 1 or counts[-1] > 1:
        counts.append(-(-counts[-1] // FAN))
    starts = np.cumsum([0, *counts[1:]])
    boxes = aligned((starts[-1], width, 2, FAN), dtype)
    boxes.fill(np.nan)
    tree = Tree(placing, unit, *spatial_order(placing, space.points, LEAF, dtype), boxes, starts[:-1])
    _fill_boxes(tree, counts[0])
    return tree


def search(space: Space, tree: Tree, job: Job, ns_each: float) -> int:
    """Answer the queries, and count the nodes and leaves visited."""
    (count, k), dtype = job.rows.shape, tree.boxes.dtype
    if count > 16 * _QUERIES_PER_CELL and space.points.nbytes > _CACHE_BYTES:
        # Neighbours in space share leaves.
        order = spatial_order(tree.placing, job.queries, _QUERIES_PER_CELL, dtype).rows[:count]
    else:
        order = np.arange(count, dtype=np.int32)

    def run(order: Codes, start: int, stop: int) -> tuple[int, Codes]:
        scratch = _kept_scratch(get_ident(), len(tree.columns), dtype)
        sieve = new_sieve(space, 1, k, tree.unit, dtype)
        visits, done = _search(space, tree, job, order[start:stop], sieve, scratch)
        return visits, order[start + done : stop]

    total = 0
    while True:
        visits, left = zip(*in_chunks(partial(run, order), len(order), ns_each))
        total += sum(visits)
        if not any(map(len, left)):
            return total
        order, ns_each = np.concatenate(left), 4 * ns_each + 1


@inlined
def _set_box(boxes: Any, node: int, lane: int, j: int, lows: Any, highs: Any) -> None:
    boxes[node, j, 0, lane] = smallest(minimum(lows, np.inf))
    boxes[node, j, 1, lane] = -smallest(minimum(highs * -1, np.inf))


@kernel
def _fill_boxes(tree: Tree, n_leaves: int) -> None:
    boxes, starts, width = tree.boxes, tree.level_starts, len(tree.columns)
    for j in range(width):
        for leaf in range(n_leaves):
            values = load(tree.columns[j], leaf * LEAF, LEAF)
            _set_box(boxes, leaf // FAN, leaf % FAN, j, values, values)
    for level in range(len(starts) - 1):
        for node in range(starts[level + 1] - starts[level]):
            for j in range(width):
                box = boxes[starts[level] + node, j]
                parent = starts[level + 1] + node // FAN
                _set_box(boxes, parent, node % FAN, j, load(box, 0, FAN), load(box, FAN, FAN))


@inlined
def _added(total: Any, gap: Any, norm: int) -> Any:
    """NaN in `total` stays."""
    if norm == SQUARES:
        return multiply_add(gap, gap, total)
    return total + absolute(gap) if norm == SUM else maximum(absolute(gap), total)


@inlined
def _gap(placing: Placing, values: Any, point: Any, j: int) -> Any:
    gap = values - read(point, j)
    return (gap if j < placing.n_numbers else unequal(gap)) * read(placing.weights, j)


@inlined
def _box_totals(tree: Tree, node: int, point: Any, norm: int) -> Any:
    boxes, at = tree.boxes, node * len(point) * 2 * FAN
    total = load(boxes, at, FAN) * 0
    for j in range(len(point)):
        low, high = load(boxes, at + 2 * j * FAN, FAN), load(boxes, at + (2 * j + 1) * FAN, FAN)
        total = _added(total, _gap(tree.placing, minimum(maximum(low, point[j]), high), point, j), norm)
    return total


@inlined
def _strip_totals(tree: Tree, first: int, point: Any, norm: int) -> Any:
    columns, stride = tree.columns, tree.columns.shape[1]
    total, n_quick = load(columns, first, _STRIP) * 0, tree.placing.n_scaled if norm <= SQUARES else 0
    for j in range(n_quick if norm == SQUARES else 0):
        total = _added(total, load(columns, j * stride + first, _STRIP) - point[j], SQUARES)
    for j in range(n_quick if norm == SUM else 0):
        total = _added(total, load(columns, j * stride + first, _STRIP) - point[j], SUM)
    for j in range(n_quick, len(point)):
        total = _added(total, _gap(tree.placing, load(columns, j * stride + first, _STRIP), point, j), norm)
    return total


@inlined
def _place_query(tree: Tree, query: Floats, point: Any, norm: int) -> float:
    """Fill in `point`, and return the size of the coordinates that were rounded."""
    size = 0.0
    for j in range(len(query)):
        point[j] = value = coordinate(tree.placing, query[j], j)
        size += 0.0 if j >= tree.placing.n_scaled else abs(value) if norm == SUM else value * value
    return size if norm == SUM else np.sqrt(size)


@inlined
def _take_nearest(totals: Any, level: int) -> int:
    boxes = load(totals, level * FAN, FAN)
    lane = lowest_bit(bits(boxes == 0) or bits(boxes == smallest(minimum(boxes, np.inf))))
    store(totals, level * FAN, where(lane_numbers(FAN) == lane, np.nan, boxes))
    return lane


@inlined
def _visit_leaf(space: Space, tree: Tree, leaf: int, group: int, sieve: Sieve, scratch: _Scratch) -> bool:
    """Whether it offered any row."""
    only, hits = as_int(0), 0
    for at in range(0, LEAF, _STRIP):
        totals = _strip_totals(tree, leaf * LEAF + at, scratch.point, space.norm)
        hits |= bits(totals <= sieve.states[0].limit)
        store(scratch.leaf, at, totals)
    if not hits:
        return False
    if sieve.states[0].limit == np.inf and group == NO_GROUP and sieve.k < LEAF // 5:
        # The lowest of every four rows give nearly the same first limit, for a quarter of the counting.
        store(scratch.lowest, 0, lowest_lanes(load(scratch.leaf, 0, LEAF), _QUARTER))
        lower_limit(space, sieve, only, scratch.lowest, as_int(_QUARTER), sieve.k)
    for at in range(0, LEAF, LANES):
        offer(space, sieve, only, group, load(scratch.leaf, at, LANES), tree.rows, leaf * LEAF + at)
    return True


@inlined
def _walk(space: Space, tree: Tree, query: Floats, group: int, sieve: Sieve, scratch: _Scratch) -> int:
    """Depth first, the nearest box first. Counts the visits."""
    top, state, boxes, only = len(tree.level_starts) - 1, sieve.states[0], scratch.boxes, as_int(0)
    level, node, is_new, n_nodes, n_leaves = top, 0, True, 0, 0
    while level <= top:
        if is_new:
            totals = _box_totals(tree, tree.level_starts[level] + node, scratch.point, space.norm)
            store(boxes, level * FAN, totals)
        near = bits(load(boxes, level * FAN, FAN) <= state.limit)
        if level and near:
            level, node, is_new = level - 1, node * FAN + _take_nearest(boxes, level), True
            n_nodes += 1
            continue
        while near:
            # Once the limit is about right, order gains less than choosing costs.
            lane = _take_nearest(boxes, level) if n_leaves <= sieve.k // 16 else lowest_bit(near)
            near, n_leaves = near ^ (1 << lane), n_leaves + 1
            if _visit_leaf(space, tree, node * FAN + lane, group, sieve, scratch):
                if is_due(sieve, only):
                    tighten(space, sieve, only, query, sieve.k)
                near &= bits(load(boxes, 0, FAN) <= state.limit)
        level, node, is_new = level + 1, node // FAN, False
    return n_nodes + n_leaves


@kernel
def _search(
    space: Space, tree: Tree, job: Job, order: Codes, sieve: Sieve, scratch: _Scratch
) -> tuple[int, int]:
    """Returns the visits, and how many queries it got through."""
    only, width, visits, n_left = as_int(0), len(scratch.point), 0, 0
    for i in range(len(order)):
        q, upcoming = as_int(order[i]), order[min(i + 2, len(order) - 1)]
        prefetch(job.queries, upcoming * width)
        prefetch(job.groups, upcoming)
        prefetch(job.is_answered, upcoming)
        prefetch(job.distances, upcoming * sieve.k)
        prefetch(job.rows, upcoming * sieve.k)
        error = (
            4 * np.finfo(tree.boxes.dtype).eps * _place_query(tree, job.queries[q], scratch.point, space.norm)
        )
        begin(space, sieve, only, job.radius, error, error, as_int(_PATIENCE))
        visits += _walk(space, tree, job.queries[q], job.groups[q], sieve, scratch)
        finish(space, sieve, only, job, q)
        n_left += not job.is_answered[q]
        if n_left > 4 + i // 2:  # a finer engine will have to do most of the work anyway
            break
        if visits * (width + 5) > _MOST_WORK:
            return visits, i + 1
    return visits, len(order)
