"""Numbers written as R writes them, for the names of terms and for printed tables."""

import math
from collections.abc import Iterable


def format_numbers(values: Iterable[float], digits: int) -> list[str]:
    """R's `format`: one layout for all, in which each shows `digits` significant digits if it has them."""
    values = [float(value) + 0.0 for value in values]  # adding zero turns -0 into 0
    shapes = [_shape(value, digits) for value in values if math.isfinite(value)] or [(0, 0, 1)]
    decimals = max(0, *(needed - exponent - 1 for _, exponent, needed in shapes))
    whole_width = max(sign + max(exponent, 0) + 1 for sign, exponent, _ in shapes)
    mantissa = max(needed for _, _, needed in shapes) - 1
    exponent_width = 5 if any(abs(exponent) >= 100 for _, exponent, _ in shapes) else 4
    scientific_width = max(sign for sign, _, _ in shapes) + 1 + (mantissa > 0) + mantissa + exponent_width
    is_fixed = whole_width + (decimals > 0) + decimals <= scientific_width
    layout = f".{decimals}f" if is_fixed else f".{mantissa}e"
    return [format(value, layout) if math.isfinite(value) else _not_finite(value) for value in values]


def format_number(value: float, digits: int) -> str:
    return format_numbers([value], digits)[0]


def _shape(value: float, digits: int) -> tuple[int, int, int]:
    """The width of the sign, the power of ten, and the significant digits that are not trailing zeros."""
    mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
    return int(value < 0), int(exponent), max(1, len(mantissa.replace(".", "").rstrip("0")))


def _not_finite(value: float) -> str:
    return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
