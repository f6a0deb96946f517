"""Sums that are the same to the last bit in any order of the rows, and however Dask splits them."""

import math

import numpy as np

from nearfit.arrays import Floats

KEPT_BITS = 80  # of the largest value


def total(x: Floats) -> float:
    """Add up `x`, with each value cut into slices so coarse that they add up exactly (Demmel and Nguyen)."""
    largest = float(np.abs(x).max())
    if not 0 < largest < math.inf:
        return largest
    exponent = math.frexp(largest)[1]
    headroom = len(x).bit_length() + 1
    rest = np.ldexp(x, -exponent)
    anchor = 2.0**headroom
    sums = []
    for _ in range(math.ceil(KEPT_BITS / (53 - headroom))):
        coarse = (rest + anchor) - anchor
        sums.append(coarse.sum())
        rest = rest - coarse
        anchor = anchor * 2.0 ** (headroom - 53)
    return float(np.ldexp(float(sum(reversed(sums))), exponent))


def mean(x: Floats) -> float:
    """Return the mean. As in R, a second pass makes the mean of equal values exactly that value."""
    rough = total(x / len(x))
    return rough + total(x - rough) / len(x)


def norm(x: Floats) -> float:
    return math.sqrt(total(x * x))
