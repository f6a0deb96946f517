"""Arithmetic to twice the working precision, on pairs of a rounded value and what rounding lost.

NumPy's `longdouble` would not do: on Windows and Apple silicon it is a plain float64.
"""

import numpy as np

from nearfit.arrays import Floats

Pair = tuple[Floats, Floats]


def add(a: Floats, b: Floats) -> Pair:
    """The rounded sum, and exactly what rounding lost (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def multiply(a: Floats, b: Floats) -> Pair:
    """The rounded product, and exactly what rounding lost (Dekker)."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(a: Floats) -> Pair:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def total_of(pair: Pair) -> Pair:
    """Add along the first axis, by halves."""
    terms, error = pair[0], pair[1].sum(axis=0)
    while len(terms) > 1:
        half = len(terms) // 2
        sums, lost = add(terms[:half], terms[half : 2 * half])
        terms, error = np.concatenate([sums, terms[2 * half :]]), error + lost.sum(axis=0)
    return terms[0], error


def power(x: Floats, exponent: int) -> Pair:
    high, low = x, np.zeros(len(x))
    for _ in range(exponent - 1):
        high, lost = multiply(high, x)
        low = low * x + lost
    return high, low
