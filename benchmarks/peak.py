"""Measures the most int16 and int8 multiply-adds that the processor can do."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from benchmarks.machine import CORES
from benchmarks.timing import timed
from nearfit.runtime.simd import HAS_AVX512, HAS_VNNI, dot_bytes, dot_pairs, load, store

# Six chains of this width fill three quarters of the registers, which hides the instruction's latency.
_LANES, _CHAINS = 64 if HAS_AVX512 else 16, 6
_STEPS = 10_000_000


def multiply_adds_per_second():
    """By the type of the factors. The scan uses int8 only with VNNI."""
    return {"int16": _rate(dot_pairs, 2)} | ({"int8": _rate(dot_bytes, 4)} if HAS_VNNI else {})


def _rate(dot, per_word):
    @njit(nogil=True)
    def multiply_add(values):
        a, b, c = load(values, 0, _LANES), load(values, _LANES, _LANES), load(values, 2 * _LANES, _LANES)
        d, e = load(values, 3 * _LANES, _LANES), load(values, 4 * _LANES, _LANES)
        f, factor = load(values, 5 * _LANES, _LANES), values[0]
        for _ in range(_STEPS):
            # Each product feeds on its own total, so that the compiler can hoist nothing out of the loop.
            a, b, c = dot(a, factor, a), dot(b, factor, b), dot(c, factor, c)
            d, e, f = dot(d, factor, d), dot(e, factor, e), dot(f, factor, f)
        store(values, 0, dot(a, b, dot(c, d, dot(e, f, a))))

    def run_on_all_cores():
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(multiply_add, np.ones((CORES, _CHAINS * _LANES), np.int32)))

    seconds = min(timed(run_on_all_cores)[0] for _ in range(6))
    return CORES * _STEPS * _CHAINS * per_word * _LANES / seconds
