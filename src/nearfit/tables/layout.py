"""Users' text made safe to show, and rows of text lined up in columns."""

import unicodedata
from collections.abc import Collection, Sequence

_REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def harmless(text: str, keep: str = "") -> str:
    """Spell out the characters, other than `keep`, that could steer a terminal or reorder a line."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if _is_control(c) and c not in keep else c for c in text)


def align(rows: Sequence[Sequence[str]], left: Collection[int] = (0,), gap: int = 1) -> list[str]:
    """One line for each row. The columns at the positions in `left` are set left, and the rest right."""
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
