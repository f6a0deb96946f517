"""Exact search among rows with gaps: for each gap, the nearest rows that can fill it.

Distance is a mean over the columns that both rows have. That is no metric, but a box of rows still bounds it,
by the distance of its nearest corner. So a query walks a tree of boxes or, where that rules out too few rows,
meets every leaf. It does either once, however many gaps it has. Boxes and rows are estimated in float32, and
the few rows that this cannot rule out, given its proven error, are measured in float64.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearfit.arrays import Bools, Floats, Ints, Singles
from nearfit.runtime.compiling import as_int, inlined, kernel
from nearfit.runtime.simd import (
    absolute,
    bits,
    lane_numbers,
    load,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    read,
    smallest,
    splat,
    store,
    where,
)
from nearfit.search.frame import find_frame
from nearfit.search.ordering import placing_in
from nearfit.search.patterns import PADDING, RUN, Runs, build_tree, in_leaves, pattern_order
from nearfit.search.space import EPSILON, SQUARES, SUM, make_space

_TOGETHER = 8  # queries that meet each leaf while it is in the cache, if there is no tree
_ROOM = 2**15  # donors handed over at once, unless one gap has more
_FEWEST_ROWS, _FEWEST_QUERIES = 8000, 1000  # that can repay building a tree
_PROBES = 32  # queries that show how well it prunes
_VISIT_COST = 1.3  # of a leaf or node in the tree, over that of a leaf without one
_LEAVES_IN_ORDER = 4  # after which choosing the nearest leaf costs more than it gains
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
_LARGEST_COORDINATE = 1e14  # so that no estimate overflows
_UNDERFLOW = 1e-30  # more than that can add to an estimate
_MARGIN = 2**-10  # m, in (a + b)² ≤ (1 + m) a² + (1 + 1 / m) b², which parts a distance from its error
_UNIFORM, _MIXED, _NODE = range(3)  # a leaf whose rows all lack the same columns, any other leaf, a node
_LANE_BITS = (1 << np.arange(RUN)).astype(np.int32)
_CODES = 0  # differ by being unequal, where numbers differ by a norm

# The first gap of all the queries in hand, then one query's first gap and the one after its last.
Gaps: TypeAlias = tuple[int, int, int]


class Queries(NamedTuple):
    """As (query, column). A column of weight 0, as a missing one must be, is passed over."""

    values: Floats
    scales: Floats  # of a difference
    weights: Floats  # in the mean
    rounding: Floats  # for each query, how far apart two equal distances may come out
    doubt: float  # added to a row's total, times the share of the weight that is in its gaps


class Donors(NamedTuple):
    """One entry for each gap and row, by gap and then by row. Rows that tie for a last place share it."""

    gaps: Ints
    rows: Ints
    distances: Floats
    shares: Floats


class Plan(NamedTuple):
    walks: bool  # whether to use the tree
    order: Ints  # in which to ask the queries
    ns_each: float


class _Screen(NamedTuple):
    """The queries in float32, in the leaves' coordinates.

    A row whose total is t has an estimate of at most t × `stretch` + `slack`.
    """

    values: Singles
    scales: Singles
    weights: Singles
    wholes: Singles  # the sum of each query's weights
    errors: Singles  # for each query, what rounding its coordinates may add to a sum over columns
    doubt: float
    stretch: float
    slack: float


class _Task(NamedTuple):
    n_numbers: int
    is_squared: bool
    runs: Runs
    queries: Queries
    screen: _Screen
    owners: Ints  # the query of each gap, in ascending order
    kinds: Ints


class _Scratch(NamedTuple):
    """What is known of the queries in hand, and of their gaps. Both are counted from the first in hand."""

    counts: Ints  # of each query's candidates, which were among the nearest when they were met
    places: Ints  # (query, candidate), in the leaves
    totals: Floats  # (query, candidate)
    best: Floats  # (gap, k): the least totals yet
    limits: Singles  # for each gap, the largest estimate that a donor can have
    widest: Singles  # at each query's first gap, the largest of its limits
    boxes: Singles  # (level, RUN): the estimates of the boxes not yet visited, or NaN


class PartialSearcher:
    """`points` has NaN for gaps, and codes after `n_numbers` columns. `power` is 1 or 2.

    `can_fill` says, for each kind of gap, which rows have a value for it. `scale` is typical of the queries'.
    """

    def __init__(self, points: Floats, scale: Floats, n_numbers: int, power: float, can_fill: Bools) -> None:
        self._points = points
        self._n_numbers = n_numbers
        self._power = power
        self._can_fill = can_fill
        self._n_asked = 0
        space = make_space(_without_gaps(points[:: len(points) // 256 + 1]), scale, n_numbers, power, None)
        frame = find_frame(space)
        self._placing = placing_in(space, frame)
        self._radius = frame.radius

    def plan(self, points: Floats, gaps_of: Callable[[Ints], tuple[Queries, Ints, Ints]], k: int) -> Plan:
        """Choose how to answer queries at these points, by trying a few once enough have earned a tree.

        `gaps_of` turns the positions of some points into the first three arguments of `donors`.
        """
        n, width = self._points.shape
        self._n_asked += len(points)
        if n >= _FEWEST_ROWS and self._n_asked >= _FEWEST_QUERIES:
            probes = np.arange(0, len(points), len(points) // _PROBES + 1)
            visits = sum(visits for _, visits in self._blocks(self._tree, *gaps_of(probes), k)) / len(probes)
            if visits * _VISIT_COST < n / RUN:
                # In this order, a query finds many of its leaves in the cache.
                order = pattern_order(self._placing, self._coordinates(points))
                return Plan(True, order[order != PADDING], _query_ns(visits * _VISIT_COST, width, k))
        return Plan(False, np.arange(len(points)), _query_ns(n / RUN, width, k))

    def donors(self, queries: Queries, owners: Ints, kinds: Ints, k: int, walks: bool) -> Iterator[Donors]:
        """For gaps given by their query, in ascending order, and their kind. A block overwrites the last."""
        for near, _ in self._blocks(self._tree if walks else self._leaves, queries, owners, kinds, k):
            if walks:  # sums over the donors must round alike, however those were found
                order = np.argsort(near.gaps * len(self._points) + near.rows)
                near = Donors._make(values[order] for values in near)
            yield near

    def _blocks(
        self, runs: Runs, queries: Queries, owners: Ints, kinds: Ints, k: int
    ) -> Iterator[tuple[Donors, int]]:
        """Yield donors, and the number of leaves and nodes that were visited in a tree to find them."""
        n, width = runs.points.shape
        n_together = 1 if len(runs.boxes) else min(_TOGETHER, width // 4 + 1)
        n_gaps = n_together * int(np.bincount(owners).max(initial=1))
        scratch = _Scratch(
            np.empty(n_together, np.int64),
            np.empty((n_together, n), np.int64),
            np.empty((n_together, n)),
            np.empty((n_gaps, k)),
            np.empty(n_gaps, np.float32),
            np.empty(n_gaps, np.float32),
            np.empty(len(runs.level_starts) * RUN, np.float32),
        )
        out = Donors(*np.empty((2, n + _ROOM), np.int64), *np.empty((2, n + _ROOM)))
        screen = self._screen(queries)
        task = _Task(self._n_numbers, self._power == 2, runs, queries, screen, owners, kinds)
        start = 0
        while start < len(owners):
            start, count, visits = _search(task, start, scratch, out)
            yield Donors._make(values[:count] for values in out), visits

    def _screen(self, queries: Queries) -> _Screen:
        """Place the queries among the leaves, and bound the error of their estimates."""
        values = self._coordinates(queries.values)
        steps = self._placing.steps
        scales = np.divide(queries.scales / self._radius, steps, out=np.zeros(values.shape), where=steps > 0)
        scales = np.minimum(scales, _LARGEST_COORDINATE)
        # A coordinate is rounded relative to its size, which is at most the query's plus their difference.
        sizes = (np.abs(values) * scales)[:, : self._n_numbers]
        errors = (np.fmax(4 * _SINGLE_EPSILON * sizes, 0) ** self._power).sum(axis=1)
        errors = errors * (1 + 1 / _MARGIN) ** (self._power - 1) + _UNDERFLOW
        rounding = 4 * (values.shape[1] + 4) * _SINGLE_EPSILON
        unit = self._radius**-self._power
        doubt = min(queries.doubt * unit, _LARGEST_COORDINATE)
        return _Screen(
            values,
            scales.astype(np.float32),
            queries.weights.astype(np.float32),
            wholes=queries.weights.sum(axis=1).astype(np.float32),
            errors=errors.astype(np.float32),
            doubt=doubt,
            stretch=unit * (1 + _MARGIN) * (1 + rounding),
            slack=doubt * rounding + _UNDERFLOW,
        )

    def _coordinates(self, points: Floats) -> Singles:
        """Return the points as the leaves hold them. Clipping brings no two farther apart."""
        with np.errstate(over="ignore"):
            placed = (points - self._placing.centre) * self._placing.steps
        return placed.clip(-_LARGEST_COORDINATE, _LARGEST_COORDINATE).astype(np.float32, order="C")

    @cached_property
    def _leaves(self) -> Runs:
        return in_leaves(
            self._points, self._coordinates(self._points), self._can_fill, np.arange(len(self._points))
        )

    @cached_property
    def _tree(self) -> Runs:
        return build_tree(self._placing, self._points, self._coordinates(self._points), self._can_fill)


def _query_ns(n_leaves: float, width: int, k: int) -> float:
    return n_leaves * (10 + 3 * width) + 300 * k


def _without_gaps(points: Floats) -> Floats:
    """Put each column's median in its gaps, or 0 if it has no value."""
    is_gap = np.isnan(points)
    middles = (len(points) - is_gap.sum(axis=0)) // 2
    medians = np.sort(points, axis=0)[middles, np.arange(points.shape[1])]
    return np.where(is_gap, np.where(middles > 0, medians, 0), points)


@kernel
def _search(task: _Task, start: int, scratch: _Scratch, out: Donors) -> tuple[int, int, int]:
    """Find donors until `out` might not hold another gap's. Return that gap, the entries and the visits."""
    gap = first = stop = start
    count = visits = as_int(0)
    while gap < len(task.owners) and count + len(task.runs.points) <= len(out.rows):
        if gap == stop:
            first = gap
            stop = _begin(task, first, scratch)
            if len(task.runs.boxes):
                visits += _walk(task, (first, first, stop), scratch)
            else:
                _meet_every_leaf(task, first, stop, scratch)
        count = _share(task, first, gap, scratch, out, count)
        gap += 1
    return gap, count, visits


@inlined
def _begin(task: _Task, first: int, scratch: _Scratch) -> int:
    """Take in hand as many queries as there is room for, and return the gap after their last."""
    gap = first
    while gap < len(task.owners) and task.owners[gap] < task.owners[first] + len(scratch.counts):
        scratch.counts[task.owners[gap] - task.owners[first]] = 0
        scratch.limits[gap - first] = scratch.widest[gap - first] = np.inf
        for place in range(scratch.best.shape[1]):
            scratch.best[gap - first, place] = np.inf
        gap += 1
    return gap


@inlined
def _meet_every_leaf(task: _Task, first: int, stop: int, scratch: _Scratch) -> None:
    for leaf in range(len(task.runs.cells)):
        start = first
        for gap in range(first + 1, stop + 1):
            if gap == stop or task.owners[gap] != task.owners[start]:
                _visit_leaf(task, (first, start, gap), leaf, scratch)
                start = gap


@inlined
def _walk(task: _Task, gaps: Gaps, scratch: _Scratch) -> int:
    """Visit the leaves that may hold donors, depth first and the nearest box first. Count the visits."""
    runs, boxes = task.runs, scratch.boxes
    level = top = len(runs.level_starts) - 1
    node = n_nodes = n_leaves = as_int(0)
    is_new = True
    while level <= top:
        box = runs.level_starts[level] + node
        if is_new:
            store(boxes, level * RUN, _estimate(task, task.owners[gaps[1]], box, as_int(_NODE)))
            n_nodes += 1
        near = _wanted(task, gaps, len(runs.cells) + box, load(boxes, level * RUN, RUN), scratch)
        if level and near:
            level, node, is_new = level - 1, node * RUN + _take_nearest(boxes, level, near), True
            continue
        while near:
            lane = _take_nearest(boxes, level, near) if n_leaves < _LEAVES_IN_ORDER else lowest_bit(near)
            near ^= 1 << lane
            n_leaves += 1
            if near:
                _prefetch_leaf(runs, node * RUN + lowest_bit(near))
            if _visit_leaf(task, gaps, node * RUN + lane, scratch):
                near &= _wanted(task, gaps, len(runs.cells) + box, load(boxes, 0, RUN), scratch)
        level, node, is_new = level + 1, node // RUN, False
    return n_nodes + n_leaves


@inlined
def _prefetch_leaf(runs: Runs, leaf: int) -> None:
    """Fetch a leaf's first columns. The processor follows a wide one by itself."""
    size = runs.cells.shape[1] * RUN
    for at in range(0, min(size, 16 * RUN), 16):
        prefetch(runs.cells, leaf * size + at)


@inlined
def _take_nearest(boxes: Singles, level: int, near: int) -> int:
    """Return the lane of the nearest box of those that are `near`, and strike off that one and the rest."""
    estimates = where((load(_LANE_BITS, 0, RUN) & near) != 0, load(boxes, level * RUN, RUN), np.nan)
    lane = lowest_bit(bits(estimates == smallest(minimum(estimates, np.inf))))
    store(boxes, level * RUN, where(lane_numbers(RUN) == lane, np.nan, estimates))
    return lane


@inlined
def _wanted(task: _Task, gaps: Gaps, run: int, estimates: Any, scratch: _Scratch) -> int:
    """Return a bit for each lane of a leaf or node that may have a donor for one of a query's gaps."""
    first, start, stop = gaps
    can_fill = task.runs.can_fill
    wanted = as_int(0)
    if not bits(estimates <= read(scratch.widest, start - first)):
        return wanted
    for gap in range(start, stop):
        is_near = bits(estimates <= read(scratch.limits, gap - first))
        wanted |= is_near & read(can_fill, read(task.kinds, gap) * can_fill.shape[1] + run)
    return wanted


@inlined
def _visit_leaf(task: _Task, gaps: Gaps, leaf: int, scratch: _Scratch) -> bool:
    """Measure the rows of a leaf that their estimates cannot rule out, and return whether there were any."""
    q = read(task.owners, gaps[1])
    if task.runs.is_uniform[leaf]:
        estimates = _estimate(task, q, leaf, as_int(_UNIFORM))
    else:
        estimates = _estimate(task, q, leaf, as_int(_MIXED))
    near = _wanted(task, gaps, leaf, estimates, scratch)
    if not near:
        return False
    while near:
        _offer(task, gaps, leaf * RUN + lowest_bit(near), scratch)
        near &= (near - 1) & _wanted(task, gaps, leaf, estimates, scratch)
    return True


@inlined
def _estimate(task: _Task, q: int, run: int, form: int) -> Any:
    """Estimate the totals of a leaf's rows, or the least that a node's boxes allow.

    One that shares no column with the query gets NaN.
    """
    screen, width, n_numbers = task.screen, task.runs.points.shape[1], task.n_numbers
    zero = np.float32(0)
    sums = splat(-read(screen.errors, q), RUN), splat(zero, RUN), zero
    # A loop for each way to differ, since a choice inside one would push the sums out of the registers.
    for j in range(n_numbers if task.is_squared else 0):
        sums = _with_column(task, q * width + j, run * width + j, form, as_int(SQUARES), sums)
    for j in range(0 if task.is_squared else n_numbers):
        sums = _with_column(task, q * width + j, run * width + j, form, as_int(SUM), sums)
    for j in range(n_numbers, width):
        sums = _with_column(task, q * width + j, run * width + j, form, as_int(_CODES), sums)
    total, by_lane, for_all = sums
    doubt, whole = np.float32(screen.doubt), read(screen.wholes, q)
    if form == _UNIFORM:
        inverse = np.float32(1 / for_all if for_all else np.nan)
        return multiply_add(total, inverse, doubt - doubt / whole * for_all)
    return maximum(total, zero) / by_lane + multiply_add(by_lane, -doubt / whole, doubt)


@inlined
def _with_column(task: _Task, cell: int, column: int, form: int, norm: int, sums: Any) -> Any:
    """Add a column to the total and to the weight in common, which is by lane, or one for all the lanes."""
    total, by_lane, for_all = sums
    zero = np.float32(0)
    weight = read(task.screen.weights, cell)
    value, scale = read(task.screen.values, cell), read(task.screen.scales, cell)
    if not weight > 0 or (form == _UNIFORM and np.isnan(read(task.runs.cells, column * RUN))):
        return sums
    if form == _NODE:
        lows = load(task.runs.boxes, 2 * column * RUN, RUN)
        highs = load(task.runs.boxes, (2 * column + 1) * RUN, RUN)
        cells = minimum(maximum(lows, value), highs)
    else:
        cells = load(task.runs.cells, column * RUN, RUN)
    if norm == _CODES:
        difference = where(cells != value, splat(scale, RUN), zero)
    else:
        difference = multiply_add(cells, scale, -value * scale)
    if form == _UNIFORM:
        for_all += weight
    else:
        difference = where(cells == cells, difference, zero)
        by_lane += where(cells == cells, splat(weight, RUN), zero)
    if norm == SQUARES or (norm == _CODES and task.is_squared):
        return multiply_add(difference, difference, total), by_lane, for_all
    return total + absolute(difference), by_lane, for_all


@inlined
def _offer(task: _Task, gaps: Gaps, place: int, scratch: _Scratch) -> None:
    """Measure the row at this place, and rank it for each of a query's gaps that it can fill."""
    first, start, stop = gaps
    q = task.owners[start]
    total = _measure(task, q, place)
    slot = q - task.owners[first]
    scratch.places[slot, scratch.counts[slot]] = place
    scratch.totals[slot, scratch.counts[slot]] = total
    scratch.counts[slot] += 1
    widest = np.float32(0)
    for gap in range(start, stop):
        best = scratch.best[gap - first]
        if total < best[-1] and _can_fill(task, gap, place):
            # An insertion with no branch to mispredict.
            for rank in range(len(best) - 1, 0, -1):
                best[rank] = min(read(best, rank), max(read(best, rank - 1), total))
            best[0] = min(best[0], total)
            limit = _tied_with(task, q, best[-1])
            scratch.limits[gap - first] = limit * task.screen.stretch + task.screen.slack
        widest = max(widest, scratch.limits[gap - first])
    scratch.widest[start - first] = widest


@inlined
def _measure(task: _Task, q: int, place: int) -> float:
    """Return a row's total, which defines its distance."""
    queries, width = task.queries, task.runs.points.shape[1]
    total = in_common = whole = 0.0
    for j in range(width):
        weight, cell = read(queries.weights, q * width + j), read(task.runs.points, place * width + j)
        value, scale = read(queries.values, q * width + j), read(queries.scales, q * width + j)
        difference = (cell - value) * scale if j < task.n_numbers else scale * (cell != value)
        size = difference * difference if task.is_squared else abs(difference)
        is_shared = (weight != 0) & (cell == cell)
        total += size if is_shared else 0.0
        in_common += weight if is_shared else 0.0
        whole += weight
    return total / in_common + (in_common - whole) * (-queries.doubt / whole)


@inlined
def _can_fill(task: _Task, gap: int, place: int) -> bool:
    return task.runs.can_fill[task.kinds[gap], place // RUN] >> place % RUN & 1 == 1


@inlined
def _tied_with(task: _Task, q: int, total: float) -> float:
    """Return the largest total that ties with this one."""
    tolerance, stretch = task.queries.rounding[q], 1 + (8 + 2 * task.runs.points.shape[1]) * EPSILON
    return (np.sqrt(total) * stretch + tolerance) ** 2 if task.is_squared else total * stretch + tolerance


@inlined
def _share(task: _Task, first: int, gap: int, scratch: _Scratch, out: Donors, start: int) -> int:
    """Write out a gap's donors from entry `start` on, and return the entry after them."""
    q = task.owners[gap]
    slot = q - task.owners[first]
    k, last = scratch.best.shape[1], scratch.best[gap - first, -1]
    bound = _tied_with(task, q, last)
    stop, n_nearer = start, 0
    for candidate in range(scratch.counts[slot]):
        place, total = scratch.places[slot, candidate], scratch.totals[slot, candidate]
        if total <= bound and _can_fill(task, gap, place):
            is_nearer = _tied_with(task, q, total) < last
            out.gaps[stop], out.rows[stop], out.shares[stop] = gap, task.runs.rows[place], is_nearer
            out.distances[stop] = np.sqrt(total) if task.is_squared else total
            stop += 1
            n_nearer += is_nearer
    for entry in range(start, stop):
        out.shares[entry] = out.shares[entry] or min(1.0, (k - n_nearer) / (stop - start - n_nearer))
    return stop
