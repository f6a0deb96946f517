"""R's conventions for printing tables of estimates and tests."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from nearfit.arrays import Floats
from nearfit.tables.layout import align
from nearfit.tables.numerals import format_number, format_numbers

EPSILON = float(np.finfo(float).eps)
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_LEGEND = ["---", "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"]


def starred_table(labels: Sequence[str], cells: Mapping[str, Sequence[str]], p: Floats) -> list[str]:
    """Labelled rows, with stars and their legend if any p-value earns one."""
    stars = [next((mark for limit, mark in _STARS if value <= limit), "") for value in p]
    lines = align([["", *cells, ""], *zip(labels, *cells.values(), stars)], left=(0, len(cells) + 1))
    return lines + _LEGEND if any(stars) else lines


def format_estimates(values: Floats, digits: int) -> list[str]:
    """Estimates and their errors share their decimals, with `digits` digits for the smallest."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    whole_digits = 1 + math.floor(math.log10(sizes.min())) if len(sizes) else 1
    return format_rounded(values, max(1, digits - whole_digits), digits)


def format_rounded(values: Floats, decimals: int, digits: int) -> list[str]:
    return format_numbers((round(value, decimals) for value in values.tolist()), digits)


def format_zapped(values: Floats, zap_digits: int, digits: int) -> list[str]:
    """R's `zapsmall`: round away what is negligible beside the largest value."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    decimals = max(0, math.floor(zap_digits - math.log10(largest) + 0.5)) if largest else zap_digits
    return format_rounded(values, decimals, digits)


def format_p_values(p: Floats, digits: int) -> list[str]:
    """Small and large values are formatted apart, and those below the precision are shown as a bound."""
    cells = np.full(len(p), "NaN", object)
    for group in (p >= 1e-4, (p >= EPSILON) & (p < 1e-4)):
        cells[group] = format_numbers(p[group], digits)
    width = max(map(len, cells[p >= EPSILON]), default=0)
    digits = max(1, digits - 2)
    if width and digits + 6 > width:
        digits = max(1, width - 7)
    cells[p < EPSILON] = ("<" if digits == 1 and width <= 6 else "< ") + format_number(EPSILON, digits)
    return cells.tolist()
