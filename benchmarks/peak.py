"""Measures the most int16 multiply-adds that the processor can do."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from benchmarks.machine import CORES
from benchmarks.timing import timed
from nearfit.search.simd import HAS_AVX512, dot_pairs, load, store

# Six chains of this width fill three quarters of the registers, which hides the instruction's latency.
_LANES, _CHAINS = 64 if HAS_AVX512 else 16, 6
_STEPS = 10_000_000


def multiply_adds_per_second():
    def run_on_all_cores():
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(_multiply_add, np.ones((CORES, _CHAINS * _LANES), np.int32)))

    seconds = min(timed(run_on_all_cores)[0] for _ in range(6))
    return CORES * _STEPS * _CHAINS * 2 * _LANES / seconds


@njit(nogil=True)
def _multiply_add(values):
    a, b, c = load(values, 0, _LANES), load(values, _LANES, _LANES), load(values, 2 * _LANES, _LANES)
    d, e, f = (
        load(values, 3 * _LANES, _LANES),
        load(values, 4 * _LANES, _LANES),
        load(values, 5 * _LANES, _LANES),
    )
    factor = values[0]
    for _ in range(_STEPS):
        # Each product feeds on its own total, so that the compiler can hoist nothing out of the loop.
        a, b, c = dot_pairs(a, factor, a), dot_pairs(b, factor, b), dot_pairs(c, factor, c)
        d, e, f = dot_pairs(d, factor, d), dot_pairs(e, factor, e), dot_pairs(f, factor, f)
    store(values, 0, dot_pairs(a, b, dot_pairs(c, d, dot_pairs(e, f, a))))
