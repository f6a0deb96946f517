"""Text for people to read: aligned tables, numbers and lists.

Users' text is made safe to show. Numbers are written as R writes them in the names of terms and in R's
tables, and more briefly in nearfit's own printouts, plots and pages.
"""

import math
import unicodedata
from collections.abc import Collection, Iterable, Sequence

_REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"

LOSSES = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "pinball": "pinball loss",
    "brier": "Brier score",
}


def harmless(text: str, keep: str = "") -> str:
    """Spell out the characters, other than `keep`, that could steer a terminal or reorder a line."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if _is_control(c) and c not in keep else c for c in text)


def align(rows: Sequence[Sequence[str]], left: Collection[int] = (0,), gap: int = 1) -> list[str]:
    """Lay out each row as a line. The columns at the positions in `left` are set left, and the rest right."""
    cells = [[harmless(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells)]

    def padded(position: int, cell: str) -> str:
        padding = " " * (widths[position] - _width(cell))
        return cell + padding if position in left else padding + cell

    return [(" " * gap).join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells]


def _is_control(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or character in _REORDERING


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def format_numbers(values: Iterable[float], digits: int) -> list[str]:
    """Write numbers in one layout, as R's `format` does.

    Each shows `digits` significant digits if it has them.
    """
    values = [float(value) + 0.0 for value in values]  # adding zero turns -0 into 0
    shapes = [_digits_needed(value, digits) for value in values if math.isfinite(value)] or [(0, 0, 1)]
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


def _digits_needed(value: float, digits: int) -> tuple[int, int, int]:
    """Return the width of the sign, the power of ten, and the significant digits but for trailing zeros."""
    mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
    return int(value < 0), int(exponent), max(1, len(mantissa.replace(".", "").rstrip("0")))


def _not_finite(value: float) -> str:
    return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"


def amount(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "NA"
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.0f}"  # a year takes no comma
    return f"{value:z.{digits}g}"


def share(value: float) -> str:
    return "NA" if math.isnan(value) else f"{value:z.3f}"


def percent(value: float) -> str:
    return "NA" if math.isnan(value) else f"{value:z,.{2 if 0 < abs(value) < 0.01 else 1}%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], limit: int = 8, conjunction: str = "and") -> str:
    if len(items) > limit:
        items = [*items[:limit], f"{len(items) - limit:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentence(text: str) -> str:
    """Start the text with a capital. Unlike `str.capitalize`, leave the rest as it was."""
    return text[:1].upper() + text[1:]
