"""The scan's inner loop: score a tile of rows against four queries.

It is a function of its own in LLVM's IR, so that no code around it competes for its registers, and so that a
test can compile it for any processor.
"""

from collections.abc import Callable
from itertools import product as every
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearfit.arrays import Codes
from nearfit.runtime.compiling import inlined
from nearfit.runtime.simd import I32, I64, Emitter, Vector, aligned, emits, operation
from nearfit.search.processors import I16, PROCESSOR, Processor, pairs_added, viewed

TILE_ROWS, TILE_QUERIES = 64, 4
# A score sums products of int16 or of int8, or for Manhattan distance the larger of each two int16.
SHORTS, BYTES, MAXIMA = 0, 1, 2
WORD_LANES = PROCESSOR.lanes
HIGHEST = 2**31 - 1  # of all scores and limits
_ONES = 0x10001  # as a pair of int16
_WORDS = I32.as_pointer()


def define_tile(module: Any, processor: Processor, kind: int, keeps_minima: bool = False) -> Any:
    """Define `tile(n_words, stride, rows, constants, queries, chosen, limits, scores)` in an LLVM module.

    Rows are (word, TILE_ROWS), a query is `stride` words long, and scores are (TILE_QUERIES, TILE_ROWS).
    `chosen` holds the numbers of the TILE_QUERIES queries to score. The function returns a bit for each of
    them that has a score within its limit. If none has, `scores` may be unset.

    With `keeps_minima` it also takes `query_constants` and `minima`, and lowers each row's minimum to its
    score plus the query's constant.
    """
    signature = ir.FunctionType(I64, [I64] * 2 + [_WORDS] * (8 if keeps_minima else 6))
    name = f"score_tile_{kind}" + "_with_minima" * keeps_minima
    function = cgutils.get_or_insert_function(module, signature, name)
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        _TileWriter(function, processor, kind).write()
    return function


class _TileWriter:
    def __init__(self, function: Any, processor: Processor, kind: int) -> None:
        b = self.b = ir.IRBuilder(function.append_basic_block())
        self.n_words, stride, self.rows, self.constants, queries, chosen = function.args[:6]
        self.limits, self.scores = function.args[6:8]
        self.for_minima = function.args[8:]  # the queries' constants and the minima, if it keeps them
        self.chosen = [b.zext(b.load(b.gep(chosen, [I64(q)])), I64) for q in range(TILE_QUERIES)]
        self.queries = [b.gep(queries, [b.mul(number, stride)]) for number in self.chosen]
        self.processor = processor
        self.kind = kind
        self.register = ir.VectorType(I32, processor.lanes)
        self.product = (processor.bytes if kind == BYTES else None) or processor.shorts
        self.slots = list(every(range(TILE_QUERIES), range(0, self.product.strip, processor.lanes)))

    def write(self) -> None:
        b, hits = self.b, I64(0)
        lowest = [self.register(HIGHEST)] * TILE_QUERIES
        is_one_strip = self.product.strip == TILE_ROWS
        if is_one_strip:
            strip = self._strip(I64(0))
            lowest = self._lowered(lowest, strip, I64(0))
        else:
            lowest = self._repeat(I64(0), I64(TILE_ROWS // self.product.strip), lowest, self._store_strip)
        for q, scores in enumerate(lowest):
            within = b.icmp_signed("<=", scores, self._spread(self.limits, self.chosen[q]))
            lanes = b.bitcast(within, ir.IntType(self.register.count))
            hits = b.or_(hits, b.select(b.icmp_unsigned("!=", lanes, lanes.type(0)), I64(1 << q), I64(0)))
        if is_one_strip:  # the scores are still in registers, and most are never needed
            with b.if_then(b.icmp_unsigned("!=", hits, I64(0))):
                self._store(strip, I64(0))
        b.ret(hits)

    def _store_strip(self, index: Any, lowest: list[Any]) -> list[Any]:
        """Score and store one of several strips, and return each query's lowest scores so far."""
        first = self.b.mul(index, I64(self.product.strip))
        strip = self._strip(first)
        self._store(strip, first)
        return self._lowered(lowest, strip, first)

    def _lowered(self, lowest: list[Any], strip: list[Any], first: Any) -> list[Any]:
        """Return each query's lowest scores with a strip's taken in, and lower the rows' minima if kept."""
        lowest = list(lowest)
        for (q, _), scores in zip(self.slots, strip):
            lowest[q] = self._extreme("<", lowest[q], scores)
        if self.for_minima:
            self._lower_minima(strip, first)
        return lowest

    def _store(self, strip: list[Any], first: Any) -> None:
        for (q, row), scores in zip(self.slots, strip):
            self.b.store(scores, self._address(self.scores, first, q * TILE_ROWS + row), align=4)

    def _lower_minima(self, strip: list[Any], first: Any) -> None:
        query_constants, kept = self.for_minima
        minima = {row: self._load(kept, first, row) for q, row in self.slots if q == 0}
        for (q, row), scores in zip(self.slots, strip):
            halves = self.b.add(scores, self._spread(query_constants, self.chosen[q]))
            minima[row] = self._extreme("<", minima[row], halves)
        for row, lowered in minima.items():
            self.b.store(lowered, self._address(kept, first, row), align=4)

    def _strip(self, first: Any) -> list[Any]:
        """Return the scores of the strip of rows from `first` on, as a register for each slot."""
        if self.product.run > 1:
            return self._strip_by_runs(first)
        b, totals = self.b, self._constants(first)
        if self.product.spread == 2:
            totals = [viewed(b, b.zext(v, ir.VectorType(I64, v.type.count)), I32) for v in totals]
        totals = self._add_words(totals, first, I64(0), self.n_words)
        return [pairs_added(b, total) for total in totals] if self.product.spread == 2 else totals

    def _constants(self, first: Any) -> list[Any]:
        return [self._load(self.constants, first, row) for _, row in self.slots]

    def _strip_by_runs(self, first: Any) -> list[Any]:
        """Most rows are a single run, and then no totals need to wait in memory while it is added up."""
        b, length = self.b, self.product.run
        sums = self._run_sums(first, I64(0))
        totals = self._widened(self._constants(first), sums)
        n_runs = b.udiv(b.add(self.n_words, I64(length - 1)), I64(length))
        return self._repeat(
            I64(1), n_runs, totals, lambda run, each: self._widened(each, self._run_sums(first, run))
        )

    def _run_sums(self, first: Any, run: Any) -> list[Any]:
        """Add up a run's products in int16.

        The sums start at what cancels the rows' bias, which follows the query's words. They may wrap around
        on the way, since the grid makes sure that they end within range.
        """
        b, length = self.b, I64(self.product.run)
        start = b.mul(run, length)
        stop = self._extreme("<", b.add(start, length), self.n_words)
        sums = [viewed(b, self._word(q, b.add(self.n_words, run)), I16) for q, _ in self.slots]
        return self._add_words(sums, first, start, stop)

    def _widened(self, totals: list[Any], sums: list[Any]) -> list[Any]:
        ones = self.register(_ONES)
        return [self.processor.shorts.step(self.b, total, part, ones) for total, part in zip(totals, sums)]

    def _repeat(
        self, start: Any, stop: Any, registers: list[Any], step: Callable[..., list[Any]]
    ) -> list[Any]:
        """Write a loop that replaces the registers by `step(index, registers)`."""
        b = self.b
        variables = [cgutils.alloca_once_value(b, register) for register in registers]
        with cgutils.for_range(b, stop, start) as loop:
            for variable, value in zip(variables, step(loop.index, [b.load(each) for each in variables])):
                b.store(value, variable)
        return [b.load(variable) for variable in variables]

    def _add_words(self, totals: list[Any], first: Any, start: Any, stop: Any) -> list[Any]:
        self.b.assume(self.b.icmp_signed("<", start, stop))
        return self._repeat(start, stop, totals, lambda word, each: self._add_word(each, first, word))

    def _add_word(self, totals: list[Any], first: Any, word: Any) -> list[Any]:
        b, added = self.b, []
        for total, (q, row) in zip(totals, self.slots):
            rows = self._load(self.rows, b.add(b.mul(word, I64(TILE_ROWS)), first), row)
            query = self._word(q, word)
            if self.kind == MAXIMA:
                larger = self._extreme(">", viewed(b, rows, I16), viewed(b, query, I16))
                rows, query = viewed(b, larger, I32), self.register(_ONES)
            added.append(self.product.step(b, total, rows, query))
        return added

    def _word(self, q: int, word: Any) -> Any:
        return self._spread(self.queries[q], word)

    def _spread(self, words: Any, at: Any) -> Any:
        single = self.b.insert_element(self.register(None), self.b.load(self.b.gep(words, [at])), I32(0))
        return self.b.shuffle_vector(single, single, self.register(0))

    def _address(self, words: Any, at: Any, more: int) -> Any:
        return self.b.bitcast(self.b.gep(words, [self.b.add(at, I64(more))]), self.register.as_pointer())

    def _load(self, words: Any, at: Any, more: int) -> Any:
        return self.b.load(self._address(words, at, more), typ=self.register, align=4)

    def _extreme(self, symbol: str, x: Any, y: Any) -> Any:
        return self.b.select(self.b.icmp_signed(symbol, x, y), x, y)


@operation
def score_tile(_: Any, kind: Any, arrays: Any, offsets: Any, n_words: Any, stride: Any) -> Any:
    """Call the function of `define_tile`, on its six or eight arrays from these offsets on."""
    which = kind.literal_value

    def emit(e: Emitter) -> Any:
        parts = zip(arrays, *(cgutils.unpack_tuple(e.builder, values) for values in e.values[1:3]))
        pointers = [
            e.builder.gep(e.context.make_array(array_type)(e.context, e.builder, array).data, [offset])
            for array_type, array, offset in parts
        ]
        function = define_tile(e.builder.module, PROCESSOR, which, keeps_minima=len(arrays) > 6)
        return e.builder.call(function, [*e.values[3:], *pointers])

    starts = types.UniTuple(types.intp, len(arrays))
    return types.int64(kind, arrays, starts, types.intp, types.intp), emits(emit)


@inlined
def score_products(kind: int, arrays: Any, offsets: Any, n_words: int, stride: int) -> int:
    """Call `score_tile` for whichever of the two Euclidean kinds this is."""
    if kind == BYTES:
        return score_tile(BYTES, arrays, offsets, n_words, stride)
    return score_tile(SHORTS, arrays, offsets, n_words, stride)


class Scores(NamedTuple):
    """Room for every score of TILE_QUERIES consecutive queries against a few tiles."""

    values: Codes  # (tile, query, row)
    chosen: Codes
    limits: Codes  # that nothing exceeds, so that all the scores are kept


def new_scores(n_tiles: int) -> Scores:
    values = aligned((n_tiles, TILE_QUERIES, TILE_ROWS), np.int32)
    return Scores(values, np.arange(TILE_QUERIES, dtype=np.int32), np.full(TILE_QUERIES, HIGHEST, np.int32))


@inlined
def score_all(kind: int, tiles: Codes, constants: Codes, queries: Codes, first: int, out: Scores) -> None:
    """Score the TILE_QUERIES queries from `first` on against all the tiles."""
    n_words = tiles.shape[1]
    stride = queries.shape[1]
    arrays = (tiles, constants, queries, out.chosen, out.limits, out.values)
    for tile in range(len(tiles)):
        row = tile * TILE_ROWS
        offsets = (row * n_words, row, first * stride, 0, 0, row * TILE_QUERIES)
        score_products(kind, arrays, offsets, n_words, stride)


@inlined
def place_of_score(query: int, row: int) -> int:
    """Return where in `Scores.values` a row's score is, for one of the TILE_QUERIES queries."""
    return (row // TILE_ROWS * TILE_QUERIES + query) * TILE_ROWS + row % TILE_ROWS


@operation
def dot_shorts(_: Any, a: Any, b: Any, total: Any) -> Any:
    """Add to `total` the products of two registers of int16 words."""
    return Vector(types.int32, WORD_LANES)(a, b, total), emits(
        lambda e: PROCESSOR.shorts.step(e.builder, e.values[2], *e.values[:2])
    )
