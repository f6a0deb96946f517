"""Kernels for a search in which each query admits only some rows, by their keys.

Keys are columns that no distance counts. A query's `Filter` admits a row if the row's first keys lie within
the query's bounds, its other keys differ from the query's, and its places are near enough to the query's.

`KeyTree` sorts the rows by their keys, so that the few rows which a narrow filter admits are found without
looking at the others. They are then measured as every engine measures, so the distances agree bit for bit.
"""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.runtime.compiling import as_int, inlined, kernel, shared
from nearfit.runtime.simd import bits, count_bits, load, lowest_bit, prefetch, read, splat, store
from nearfit.runtime.threads import in_chunks
from nearfit.search.ordering import Placing, spatial_order
from nearfit.search.space import BATCH, NO_GROUP, NO_ROW, Job, Space, distance_of, measure_batch, prefetch_row

LEAF = 32  # rows whose keys are tested at once
_PENDING = 8 * LEAF  # admitted rows that wait to be measured, while their points arrive from memory
_LARGEST_COORDINATE = 1e18
_NARROW = (
    32  # columns, up to which points are copied into the tree's order; wider ones fill cache lines anyway
)


class Filter(NamedTuple):
    """What each of some queries admits."""

    keys: Floats  # (query, key). A key that must differ is NaN if every row differs from it.
    lows: Floats  # (query, bounded key), for the first keys
    highs: Floats
    places: Ints  # the first of the three bounded keys of each place
    squared_radii: Floats  # for each place

    def take(self, queries: Ints | slice) -> "Filter":
        return self._replace(keys=self.keys[queries], lows=self.lows[queries], highs=self.highs[queries])


class KeyTree(NamedTuple):
    """A k-d tree of the rows' keys. Node i has the children 2i and 2i + 1, and the root is node 1."""

    columns: Floats  # (key, leaf × LEAF)
    rows: Codes  # for each place in `columns`; those that pad the last leaf are past the last row
    boxes: Floats  # (node, low or high, bounded key); the second half of the nodes are the leaves
    points: Floats  # in the order of `rows` if they are narrow, or else as they came


class _Scratch(NamedTuple):
    pending: Codes  # places in the tree
    totals: Floats


def by_column(keys: Floats) -> Floats:
    """Lay (row, key) values out as (key, row), in whole leaves."""
    columns = np.full((keys.shape[1], -(-len(keys) // LEAF) * LEAF), np.nan)
    columns[:, : len(keys)] = keys.T
    return columns


def build_tree(points: Floats, keys: Floats, centres: Floats, units: Floats) -> KeyTree:
    """Sort rows by their bounded keys, each of which has a centre and a unit, such as its filter's width."""
    n_bounded = len(units)
    n_leaves = -(-len(keys) // LEAF)
    rows = np.arange(n_leaves * LEAF, dtype=np.int32)
    if n_bounded:
        # Single precision is enough for the order, since the boxes are of the keys themselves.
        placing = Placing(centres, 1 / units, np.ones(n_bounded), _LARGEST_COORDINATE, n_bounded, n_bounded)
        bounded = np.ascontiguousarray(keys[:, :n_bounded])
        rows = spatial_order(placing, bounded, LEAF, np.float32).rows[: len(rows)]
    boxes = np.empty((2 << (n_leaves - 1).bit_length(), 2, n_bounded))
    boxes[:, 0] = np.inf
    boxes[:, 1] = -np.inf
    if points.shape[1] <= _NARROW:
        points = points.take(rows[: len(keys)], axis=0)
    tree = KeyTree(np.empty((keys.shape[1], len(rows))), rows, boxes, points)
    in_chunks(lambda start, stop: _fill_leaves(keys, tree, start, stop), n_leaves, 5 * LEAF * keys.shape[1])
    _fill_nodes(boxes)
    return tree


@kernel
def _fill_leaves(keys: Floats, tree: KeyTree, start: int, stop: int) -> None:
    last, boxes = len(keys) - 1, tree.boxes
    for leaf in range(start, stop):
        node = len(boxes) // 2 + leaf
        for j in range(keys.shape[1]):
            low, high = np.inf, -np.inf
            for place in range(leaf * LEAF, (leaf + 1) * LEAF):
                key = keys[min(tree.rows[place], last), j]
                tree.columns[j, place] = key
                low, high = min(low, key), max(high, key)
            if j < boxes.shape[2]:
                boxes[node, 0, j], boxes[node, 1, j] = low, high


@kernel
def _fill_nodes(boxes: Floats) -> None:
    for node in range(len(boxes) // 2 - 1, 0, -1):
        for j in range(boxes.shape[2]):
            boxes[node, 0, j] = min(boxes[2 * node, 0, j], boxes[2 * node + 1, 0, j])
            boxes[node, 1, j] = max(boxes[2 * node, 1, j], boxes[2 * node + 1, 1, j])


@inlined
def admitted_in_leaf(wanted: Filter, q: int, columns: Floats, first: int) -> int:
    """Return a bit for each of the LEAF rows from `first` on, which is set if query `q` admits the row."""
    stride, n_bounded = columns.shape[1], wanted.lows.shape[1]
    admitted = (1 << LEAF) - 1
    for j in range(n_bounded):
        keys = load(columns, j * stride + first, LEAF)
        admitted &= bits(keys >= wanted.lows[q, j]) & bits(keys <= wanted.highs[q, j])
    for j in range(n_bounded, len(columns)):
        admitted &= ~bits(load(columns, j * stride + first, LEAF) == wanted.keys[q, j])
    for place in range(len(wanted.places)):
        total = splat(0.0, LEAF)
        for j in range(wanted.places[place], wanted.places[place] + 3):
            gap = load(columns, j * stride + first, LEAF) - wanted.keys[q, j]
            total += gap * gap
        admitted &= bits(total <= wanted.squared_radii[place])
    return admitted


@kernel
def count_admitted(wanted: Filter, columns: Floats, counts: Ints) -> None:
    """Count for each query the rows that it admits, of some whole leaves that are laid out `by_column`."""
    for q in range(len(counts)):
        count = 0
        for first in range(0, columns.shape[1], LEAF):
            count += count_bits(admitted_in_leaf(wanted, q, columns, first))
        counts[q] = count


def keep_admitted(wanted: Filter, keys: Floats, distances: Floats, rows: Ints, k: int) -> tuple[Floats, Ints]:
    """Keep the first k rows that each query admits, of those found for it. Unfilled places hold NO_ROW."""
    kept = np.empty((len(rows), k)), np.empty((len(rows), k), np.int64)

    def run(start: int, stop: int) -> None:
        columns = np.zeros((keys.shape[1], LEAF))
        _keep_admitted(wanted, keys, (distances, rows), kept, start, stop, columns)

    in_chunks(run, len(rows), 10 * rows.shape[1])
    return kept


@kernel
def _keep_admitted(
    wanted: Filter,
    keys: Floats,
    found: tuple[Floats, Ints],
    kept: tuple[Floats, Ints],
    start: int,
    stop: int,
    columns: Floats,
) -> None:
    (distances, rows), (kept_distances, kept_rows) = found, kept
    width, k, last = rows.shape[1], kept_rows.shape[1], len(keys) - 1
    for q in range(start, stop):
        for slot in range(min(width, LEAF)):
            prefetch(keys, min(rows[min(q + 1, stop - 1), slot], last) * keys.shape[1])
        count = first = 0
        while first < width and count < k:
            size = min(LEAF, width - first)
            for i in range(size):
                for j in range(keys.shape[1]):
                    columns[j, i] = keys[min(rows[q, first + i], last), j]
            admitted = admitted_in_leaf(wanted, q, columns, 0) & ((1 << size) - 1)
            while admitted and count < k:
                slot = first + lowest_bit(admitted)
                kept_distances[q, count], kept_rows[q, count] = distances[q, slot], rows[q, slot]
                count += 1
                admitted &= admitted - 1
            first += LEAF
        for place in range(count, k):
            kept_distances[q, place], kept_rows[q, place] = np.inf, NO_ROW


def search_admitted(space: Space, tree: KeyTree, wanted: Filter, job: Job, ns_each: float) -> None:
    """Answer the queries by measuring every row that each admits."""
    space = space._replace(points=tree.points)

    def run(start: int, stop: int) -> None:
        scratch = _Scratch(np.empty(_PENDING + LEAF, np.int32), np.empty(_PENDING + LEAF + BATCH))
        _search_admitted(space, tree, wanted, job, start, stop, scratch)

    in_chunks(run, len(job.queries), ns_each)


@kernel
def _search_admitted(
    space: Space, tree: KeyTree, wanted: Filter, job: Job, start: int, stop: int, scratch: _Scratch
) -> None:
    n, first_leaf = len(space.points), len(tree.boxes) // 2
    for q in range(start, stop):
        for place in range(job.rows.shape[1]):
            job.distances[q, place], job.rows[q, place] = np.inf, NO_ROW
        n_pending = 0
        node = _first_leaf_met(wanted, q, tree.boxes, as_int(1), as_int(0))
        while node:
            first = (node - first_leaf) * LEAF
            prefetch(tree.rows, first)
            admitted = admitted_in_leaf(wanted, q, tree.columns, first) if first < n else 0
            admitted &= (1 << min(max(n - first, 0), LEAF)) - 1
            while admitted:
                place = first + lowest_bit(admitted)
                prefetch_row(space.points, _point_at(tree, place))
                scratch.pending[n_pending] = place
                n_pending += 1
                admitted &= admitted - 1
            node = _first_leaf_met(wanted, q, tree.boxes, _following(node), as_int(0))
            if n_pending >= _PENDING or not node:
                _measure_pending(space, tree, job, q, scratch, n_pending)
                n_pending = 0
        _sort_heap(job.distances[q], job.rows[q])


@kernel
def find_spans(tree: KeyTree, wanted: Filter, spans: Ints) -> None:
    """Fill in for each query the first leaf that may have a row for it, and the one after the last."""
    first_leaf = len(tree.boxes) // 2
    for q in range(len(spans)):
        first = _first_leaf_met(wanted, q, tree.boxes, as_int(1), as_int(0))
        last = _first_leaf_met(wanted, q, tree.boxes, as_int(1), as_int(1))
        spans[q, 0] = first - first_leaf if first else 0
        spans[q, 1] = 2 * first_leaf - last if first else 0


@shared
def _first_leaf_met(wanted: Filter, q: int, boxes: Floats, node: int, is_mirrored: int) -> int:
    """Return the first leaf, from `node` on, whose box meets the query's bounds, or else 0.

    If the tree `is_mirrored`, each level's nodes are numbered from right to left, and `node` is the root.
    """
    level_start = 1
    while node:
        if not _meets(wanted, q, boxes, node ^ (level_start - 1) * is_mirrored):
            following = _following(node)
            level_start >>= lowest_bit(node + 1)
            node = following
        elif node < len(boxes) // 2:
            node *= 2
            level_start *= 2
        else:
            break
    return node


@inlined
def _following(node: int) -> int:
    """Return the right sibling of the node, or of its nearest ancestor that has one, or else 0."""
    sibling = (node + 1) >> lowest_bit(node + 1)
    return 0 if sibling == 1 else sibling


@inlined
def _point_at(tree: KeyTree, place: int) -> int:
    return as_int(place) if tree.points.shape[1] <= _NARROW else as_int(read(tree.rows, place))


@inlined
def _meets(wanted: Filter, q: int, boxes: Floats, node: int) -> bool:
    meets = True
    for j in range(boxes.shape[2]):
        meets &= (boxes[node, 0, j] <= wanted.highs[q, j]) & (boxes[node, 1, j] >= wanted.lows[q, j])
    return meets


@inlined
def _measure_pending(space: Space, tree: KeyTree, job: Job, q: int, scratch: _Scratch, count: int) -> None:
    """Offer the pending rows to the query's answer, which is a heap that has the farthest row first."""
    query, distances, rows = job.queries[q], job.distances[q], job.rows[q]
    pending, totals, group, last = scratch.pending, scratch.totals, job.groups[q], count - 1
    for i in range(0, count, BATCH):
        a = _point_at(tree, read(pending, i))
        b = _point_at(tree, read(pending, min(i + 1, last)))
        c = _point_at(tree, read(pending, min(i + 2, last)))
        d = _point_at(tree, read(pending, min(i + 3, last)))
        store(totals, i, measure_batch(space, query, a, b, c, d))
    for i in range(count):
        distance = distance_of(space, query, _point_at(tree, read(pending, i)), read(totals, i))
        if distance <= distances[0]:
            row = as_int(read(tree.rows, read(pending, i)))
            is_avoided = group != NO_GROUP and space.groups[row] == group
            if _is_before(distance, row, distances[0], rows[0]) and not is_avoided:
                _sift_down(distances, rows, len(rows), distance, row)


@inlined
def _is_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@shared
def _sift_down(distances: Floats, rows: Ints, size: int, distance: float, row: int) -> None:
    """Replace the first entry of a heap of this `size`."""
    place, child = 0, 1
    while child < size:
        sibling = min(child + 1, size - 1)
        child += _is_before(distances[child], rows[child], distances[sibling], rows[sibling])
        if not _is_before(distance, row, distances[child], rows[child]):
            break
        distances[place], rows[place] = distances[child], rows[child]
        place, child = child, 2 * child + 1
    distances[place], rows[place] = distance, row


@inlined
def _sort_heap(distances: Floats, rows: Ints) -> None:
    for size in range(len(rows) - 1, 0, -1):
        distance, row = distances[size], rows[size]
        distances[size], rows[size] = distances[0], rows[0]
        _sift_down(distances, rows, size, distance, row)
