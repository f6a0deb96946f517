"""Measures the most int16 and int8 multiply-adds that the scan's inner loop can do."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from benchmarks.machine import CORES
from benchmarks.timing import timed
from nearfit.runtime.simd import aligned
from nearfit.search.grid import per_word
from nearfit.search.processors import PROCESSOR
from nearfit.search.tiles import BYTES, SHORTS, TILE_QUERIES, TILE_ROWS, score_tile

_WORDS, _STEPS = 64, 200_000


def multiply_adds_per_second():
    """By the type of the factors."""
    return {"int16": _rate(SHORTS)} | ({"int8": _rate(BYTES)} if PROCESSOR.bytes else {})


def _rate(kind):
    @njit(nogil=True)
    def score(words, chosen, scores):
        for _ in range(_STEPS):
            arrays = (words, words, words, chosen, words, scores)
            score_tile(kind, arrays, (0, 0, 0, 0, 0, 0), _WORDS, 2 * _WORDS)

    def run(_):
        words, scores = aligned((2, _WORDS, TILE_ROWS), np.int32)
        words.fill(1)
        score(words, np.arange(TILE_QUERIES, dtype=np.int32), scores)

    def run_on_all_cores():
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(run, range(CORES)))

    seconds = min(timed(run_on_all_cores)[0] for _ in range(6))
    return CORES * _STEPS * _WORDS * per_word(kind) * TILE_ROWS * TILE_QUERIES / seconds
