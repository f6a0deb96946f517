"""The engine for data of low intrinsic dimension: a k-d tree whose nodes are tested a vector at a time.

A leaf holds its rows in the lanes, and a node holds its children's boxes in the lanes. Boxes and rows
go through the same float64 arithmetic as any distance, and rounding is monotonic, so a box is never
farther than a row inside it and no slack is needed.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.search.compiling import inlined, kernel
from nearfit.search.ordering import LEVEL_NS, spatial_order
from nearfit.search.shortlist import Job, Shortlists, clear, copy_out, insert, kth_distance, shortlists
from nearfit.search.simd import (
    aligned,
    bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    smallest,
    splat,
    store,
    where,
)
from nearfit.search.space import Space, add_code, add_number, distance_of, is_avoided, largest_total
from nearfit.search.threads import in_chunks

LEAF = 32
FAN = 16
_MAX_DEPTH = 8
_QUERIES_PER_CELL = 64
_CACHE_BYTES = 2**20


class Tree(NamedTuple):
    """Child c of a level's node i is node FAN × i + c of the level below, or that leaf. NaN pads both."""

    leaves: Floats  # (leaf, column, LEAF)
    rows: Codes  # the row in each lane of each leaf
    boxes: Floats  # (node, column, low or high, FAN)
    level_starts: Ints  # where each level's nodes begin in `boxes`, the lowest level first


def build_ns(space: Space) -> float:
    n, width = space.points.shape
    return 30_000 + n * (LEVEL_NS * (n // LEAF).bit_length() + 2 * width)


def query_ns(space: Space, k: int, visits: float) -> float:
    width = space.points.shape[1]
    uncached = 1.5 if visits * LEAF * width * 8 > _CACHE_BYTES else 1
    return visits * (12 + 1.5 * width * uncached) + k * (20 + k / 16)


def build(space: Space) -> Tree:
    n, width = space.points.shape
    rows = spatial_order(space, space.points, LEAF)
    counts = [-(-n // LEAF)]
    while len(counts) == 1 or counts[-1] > 1:
        counts.append(-(-counts[-1] // FAN))
    starts = np.cumsum([0, *counts[1:]])
    tree = Tree(aligned((counts[0], width, LEAF)), rows, aligned((starts[-1], width, 2, FAN)), starts[:-1])
    tree.boxes.fill(np.nan)
    in_chunks(
        lambda start, stop: _fill_leaves(space.points, tree, start, stop), counts[0], LEAF * (5 + width), FAN
    )
    _fill_upper_boxes(tree)
    return tree


def search(space: Space, tree: Tree, job: Job, ns_each: float) -> int:
    """Answer the queries, and count the nodes and leaves visited."""
    count, k = job.rows.shape
    if count > 16 * _QUERIES_PER_CELL and tree.leaves.nbytes > _CACHE_BYTES:
        order = spatial_order(space, job.queries, _QUERIES_PER_CELL)  # neighbours in space share leaves
    else:
        order = np.arange(count, dtype=np.int32)

    def run(start: int, stop: int) -> int:
        return _search(
            space, tree, job, order[start:stop], shortlists(1, k), np.empty(_MAX_DEPTH * FAN + LEAF)
        )

    return sum(in_chunks(run, count, ns_each))


@kernel
def _fill_leaves(points: Floats, tree: Tree, start: int, stop: int) -> None:
    n, width = points.shape
    for leaf in range(start, stop):
        filled = min(LEAF, n - leaf * LEAF)
        for lane in range(LEAF):  # the spare lanes repeat a row until the box is known
            prefetch(points, tree.rows[min(n - 1, (leaf + 1) * LEAF + lane)] * width)
            point = points[tree.rows[leaf * LEAF + min(lane, filled - 1)]]
            for j in range(width):
                tree.leaves[leaf, j, lane] = point[j]
        for j in range(width):
            values = load(tree.leaves, (leaf * width + j) * LEAF, LEAF)
            tree.boxes[leaf // FAN, j, 0, leaf % FAN] = smallest(values)
            tree.boxes[leaf // FAN, j, 1, leaf % FAN] = -smallest(values * -1.0)
            for lane in range(filled, LEAF):
                tree.leaves[leaf, j, lane] = np.nan


@kernel
def _fill_upper_boxes(tree: Tree) -> None:
    boxes, starts, width = tree.boxes, tree.level_starts, tree.boxes.shape[1]
    for level in range(len(starts) - 1):
        for node in range(starts[level + 1] - starts[level]):
            parent = starts[level + 1] + node // FAN
            for j in range(width):
                at = ((starts[level] + node) * width + j) * 2 * FAN
                boxes[parent, j, 0, node % FAN] = smallest(minimum(load(boxes, at, FAN), np.inf))
                boxes[parent, j, 1, node % FAN] = -smallest(
                    minimum(load(boxes, at + FAN, FAN) * -1.0, np.inf)
                )


@inlined
def _nearest_in_boxes(boxes: Floats, at: int, value: float) -> Any:
    return minimum(maximum(splat(value, FAN), load(boxes, at, FAN)), load(boxes, at + FAN, FAN))


@inlined
def _box_totals(space: Space, boxes: Floats, node: int, query: Floats) -> Any:
    total, at = splat(0.0, FAN), node * len(query) * 2 * FAN
    for j in range(space.n_numbers):
        nearest = _nearest_in_boxes(boxes, at + j * 2 * FAN, query[j])
        total = add_number(total, (nearest - query[j]) * space.scale[j], space.norm)
    for j in range(space.n_numbers, len(query)):
        nearest = _nearest_in_boxes(boxes, at + j * 2 * FAN, query[j])
        total = add_code(total, nearest != query[j], space.scale[j], space.norm)
    return _without_padding(total, load(boxes, at, FAN))


@inlined
def _leaf_totals(space: Space, leaves: Floats, leaf: int, query: Floats) -> Any:
    total, at = splat(0.0, LEAF), leaf * len(query) * LEAF
    for j in range(space.n_numbers):
        total = add_number(total, (load(leaves, at + j * LEAF, LEAF) - query[j]) * space.scale[j], space.norm)
    for j in range(space.n_numbers, len(query)):
        total = add_code(total, load(leaves, at + j * LEAF, LEAF) != query[j], space.scale[j], space.norm)
    return _without_padding(total, load(leaves, at, LEAF))


@inlined
def _without_padding(total: Any, first_column: Any) -> Any:
    return where(first_column == first_column, total, np.nan)


@kernel
def _search(space: Space, tree: Tree, job: Job, order: Codes, best: Shortlists, totals: Floats) -> int:
    """Depth first, the nearest box first. `totals` holds each level's unvisited boxes, then a leaf's rows."""
    top, only, leaf_at, visits = len(tree.level_starts) - 1, np.int64(0), _MAX_DEPTH * FAN, 0
    for i in range(len(order)):
        q, upcoming = order[i], order[min(i + 2, len(order) - 1)]
        prefetch(job.queries, upcoming * job.queries.shape[1])
        prefetch(job.distances, upcoming * best.k)
        prefetch(job.rows, upcoming * best.k)
        query, group, limit, n_inserted = job.queries[q], job.groups[q], np.inf, 0
        clear(best, only)
        level, node = top, 0
        store(totals, level * FAN, _box_totals(space, tree.boxes, tree.level_starts[level], query))
        while level <= top:
            boxes = load(totals, level * FAN, FAN)
            if not bits(boxes <= limit):
                level, node = level + 1, node // FAN
                continue
            lane = lowest_bit(bits(boxes == smallest(minimum(boxes, np.inf))))
            store(totals, level * FAN, where(load(_LANE_NUMBERS, 0, FAN) == lane, np.nan, boxes))
            child = node * FAN + lane
            visits += 1
            if level:
                level, node = level - 1, child
                store(
                    totals,
                    level * FAN,
                    _box_totals(space, tree.boxes, tree.level_starts[level] + node, query),
                )
                continue
            leaf = _leaf_totals(space, tree.leaves, child, query)
            hits = bits(leaf <= limit)
            store(totals, leaf_at, leaf)
            while hits:
                lane = lowest_bit(hits)
                hits &= hits - 1
                row = np.int64(tree.rows[child * LEAF + lane])
                if not is_avoided(space, row, group):
                    distance = distance_of(space, query, row, totals[leaf_at + lane])
                    insert(best, only, np.int64(n_inserted), distance, row)
                    n_inserted += 1
            limit = largest_total(space, kth_distance(best, only))
        copy_out(best, only, job.distances[q], job.rows[q])
    return visits


_LANE_NUMBERS = np.arange(FAN)
