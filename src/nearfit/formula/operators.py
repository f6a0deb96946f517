"""Arithmetic, comparison and logic on columns, with R's rules for missing values."""

from collections.abc import Sequence

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError, suggest
from nearfit.formula.values import Memory, by_level, logical, numeric
from nearfit.tables.columns import (
    CALENDAR,
    Categories,
    Column,
    Label,
    Numbers,
    as_categories,
    codes_in,
    level_order,
    level_text,
    numbers_in,
)

_ARITHMETIC: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def apply_prefix(operator: str, operand: Column) -> Column:
    x = numeric(operand)
    if operator == "!":
        return logical(x == 0, np.isnan(x))
    return Numbers(-x if operator == "-" else x)


def apply_infix(operator: str, left: Column, right: Column, memory: Memory) -> Column:
    if operator in _COMPARISONS:
        x, y = _comparable(left, right, memory, needs_order=operator not in ("==", "!="))
        return logical(_COMPARISONS[operator](x, y), np.isnan(x) | np.isnan(y))
    x, y = numeric(left), numeric(right)
    if operator in _ARITHMETIC:
        # NumPy squares exactly only when the exponent is a scalar.
        return Numbers(_ARITHMETIC[operator](x, y[0] if len(y) == 1 else y))
    # One side can settle the answer although the other is missing: NA & FALSE is FALSE.
    settled = (x == 0) | (y == 0) if operator == "&" else (np.abs(x) > 0) | (np.abs(y) > 0)
    return logical(settled == (operator == "|"), ~settled & (np.isnan(x) | np.isnan(y)))


def is_among(column: Column, values: Sequence[Label]) -> Column:
    return logical(codes_in(column, values) >= 0, np.zeros(1, bool))


def _comparable(left: Column, right: Column, memory: Memory, needs_order: bool) -> tuple[Floats, Floats]:
    for dates, other in ((left, right), (right, left)):
        if isinstance(dates, Numbers) and dates.kind in CALENDAR and isinstance(other, Categories):
            kind = dates.kind
            return numbers_in(left, kind, "the left side"), numbers_in(right, kind, "the right side")
    ordered = [side for side in (left, right) if isinstance(side, Categories) and side.kind == "ordered"]
    levels = ordered[0].levels if ordered else ()
    order = memory.labels((*ordered, left)[0], lambda: levels) if needs_order else ()
    if not order and all(isinstance(side, Numbers) or side.kind == "logical" for side in (left, right)):
        return numeric(left), numeric(right)
    if needs_order and not order and (isinstance(left, Numbers) or isinstance(right, Numbers)):
        return numeric(left), numeric(right)  # which refuses the text
    sides = as_categories(left).without_empty_levels(), as_categories(right).without_empty_levels()
    order = order or tuple(sorted({level_text(v) for side in sides for v in side.levels}, key=level_order))
    return positions_in(sides[0], order), positions_in(sides[1], order)


def positions_in(column: Categories, order: Sequence[Label]) -> Floats:
    """Each row's place in `order`, from 1."""
    column = column.without_empty_levels()
    places = {level_text(level): place for place, level in enumerate(order, 1)}
    texts = [level_text(level) for level in column.levels]
    for text in texts:
        if text not in places:
            raise NearfitError(f"{text!r} is not one of the levels. {suggest(text, places)}")
    return by_level(column, [places[text] for text in texts])
