"""The grid of a sheet: comparables side by side, as an appraiser lays them out.

It has a line for each predictor, and a column for each comparable and for the rest. Amounts and adjustments
are rounded together, so that what is printed adds up.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.formula.variable import Inverse
from nearfit.tables.columns import CALENDAR, AnyColumn, Column, Numbers, as_categories, level_text
from nearfit.tables.formatting import amount, counted
from nearfit.tables.table import Table

_DIGITS = 4
_NEGLIGIBLE_SHIFT = 100  # amounts of so many times the 1 of log1p change by percentages, as under log

MAX_LINES = 14  # which fill a printed page
_LONGEST_CELL = 60
_MOST_DECIMALS = 6
_OTHER_ADJUSTMENTS = {"discount": "Particular to that row", "limits": "Kept within range"}


@dataclass(frozen=True, eq=False)
class Estimate:
    """A predicted number, on the scale of the response."""

    name: str
    value: float
    limits: Floats | None
    inverse: Inverse | None


@dataclass(frozen=True, eq=False)
class Verdict:
    """A predicted class. The comparables account for the probability of the `explained` one."""

    name: str
    classes: tuple[str, ...]
    probabilities: Floats
    in_set: Bools | None
    predicted: int
    explained: int
    labels: Ints  # of the comparables


@dataclass(frozen=True, eq=False)
class Appraisal:
    """One prediction for one new row, and all its comparables."""

    number: int
    subject: Table
    answer: Estimate | Verdict
    why_unfamiliar: str | None
    rows: Table
    row_numbers: Ints
    weights: Floats
    targets: Floats
    adjustments: dict[tuple[str, ...], Floats]  # by the columns that a term reads
    other_adjustments: dict[str, Floats]  # by the names in `_OTHER_ADJUSTMENTS`


@dataclass(frozen=True)
class Units:
    """The way in which a sheet writes amounts and adjustments.

    Amounts are in the column's own units, or for a class in percent.
    """

    decimals: int
    inverse: Inverse | None = None
    is_relative: bool = False  # adjustments multiply, and are written as percentages
    is_probability: bool = False

    @classmethod
    def suiting(cls, values: Floats, inverse: Inverse | None) -> "Units":
        amounts = inverse(values) if inverse else values
        size = float(np.median(np.abs(amounts)) or np.abs(amounts).max() or 1)
        is_logged = inverse is not None and inverse.function.startswith("log")
        is_relative = bool(inverse and is_logged and amounts.min() > _NEGLIGIBLE_SHIFT * abs(inverse.shift))
        return cls(max(0, _DIGITS - 1 - math.floor(math.log10(size))), inverse, is_relative)

    def amounts(self, values: Floats) -> Floats:
        """Convert values on the scale of the response to the amounts that are shown."""
        return 100 * values if self.is_probability else self.inverse(values) if self.inverse else values

    def steps(self, running: Floats) -> Floats:
        """Return the adjustments that lead through these amounts."""
        if self.is_relative:
            return 100 * (running[1:] / running[:-1] - 1)
        span = round(float(running[-1]), self.decimals) - round(float(running[0]), self.decimals)
        return rounded_together(np.diff(running), span, self.decimals)

    def text(self, amount: float) -> str:
        return _written(f"{amount:z,.{self.decimals}f}") + "%" * self.is_probability

    def change(self, amount: float) -> str:
        return _signed(amount, self.decimals)

    def step(self, size: float) -> str:
        return _signed(size, 1, "%") if self.is_relative else self.change(size)


PROBABILITY = Units(1, is_probability=True)


def rounded_together(parts: Floats, total: float, decimals: int) -> Floats:
    """Round each part up or down, the nearest first, so that they add up to the rounded total."""
    scaled = parts * 10.0**decimals
    rounded = np.round(scaled)
    lacking = round(round(float(total), decimals) * 10.0**decimals - rounded.sum())
    direction = np.sign(lacking)
    rounded[np.argsort(direction * (rounded - scaled), kind="stable")[: abs(lacking)]] += direction
    return rounded / 10.0**decimals


def _signed(value: float, decimals: int, unit: str = "") -> str:
    """Write a change with its sign, or nothing for no change, as on an appraiser's form."""
    return _written(f"{value:+,.{decimals}f}") + unit if round(value, decimals) else ""


def _written(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")


class Cell(NamedTuple):
    value: str
    adjustment: str
    is_same: bool  # as the subject's


class Line(NamedTuple):
    label: str
    subject: str
    cells: list[Cell]


class Heading(NamedTuple):
    title: str
    details: list[str]
    is_pooled: bool = False


@dataclass(frozen=True, eq=False)
class Grid:
    """The figures and texts of one page's grid. Each list has an entry for each of `headings`."""

    units: Units
    headings: list[Heading]
    outcomes: list[str]
    lines: list[Line]
    is_adjusted: bool
    targets: Floats
    nets: list[str]
    adjusted: Floats
    weights: Floats  # in percent
    contributions: Floats
    correction: float  # from the sum of the contributions to the prediction
    prediction: float


def lay_out(appraisal: Appraisal, kept: tuple[str, ...], top: int) -> Grid:
    """Lay out the `top` heaviest comparables in a column each, and the rest in one more."""
    answer = appraisal.answer
    weights = appraisal.weights
    heaviest_first = np.argsort(-weights.round(12), kind="stable")[: np.count_nonzero(weights)]
    parts = list(heaviest_first[:top, None])  # the comparables of each column
    if len(heaviest_first) > top:
        parts.append(heaviest_first[top:])

    def pooled(values: Floats) -> Floats:
        return np.array([np.average(values[part], weights=weights[part]) for part in parts])

    targets = pooled(appraisal.targets)
    if isinstance(answer, Estimate):
        value = answer.value
        units = Units.suiting(np.append(targets, value), answer.inverse)
    else:
        value = answer.probabilities[answer.explained]
        units = PROBABILITY

    # Adjustments add up on the scale of the response, and are shown as steps between the running amounts.
    entries = _entries(appraisal)
    adjustments = [pooled(entry.values) for entry in entries]
    running = units.amounts(np.cumsum([targets, *adjustments], axis=0))
    steps = np.array([units.steps(column) for column in running.T]).T
    lines = [_line(appraisal, entry, parts, [*map(units.step, row)]) for entry, row in zip(entries, steps)]
    n_columns = len(lines) - len(appraisal.other_adjustments)
    lines[n_columns:] = [line for line in lines[n_columns:] if any(cell.adjustment for cell in line.cells)]

    shares = np.array([weights[part].sum() for part in parts])
    contributions = shares * running[-1]
    prediction = float(units.amounts(np.array(value)))
    adds_up = np.isclose(contributions.sum(), prediction, rtol=1e-9, atol=0)
    total = prediction if adds_up else contributions.sum()
    return Grid(
        units=units,
        headings=[_heading(appraisal, kept, place, part) for place, part in enumerate(parts, 1)],
        outcomes=[_outcome(answer, part) for part in parts] if isinstance(answer, Verdict) else [],
        lines=lines,
        is_adjusted=any(cell.adjustment for line in lines for cell in line.cells),
        targets=running[0],
        nets=[units.step(units.steps(ends)[0]) for ends in running[[0, -1]].T],
        adjusted=running[-1],
        weights=rounded_together(100 * shares, 100, 1),
        contributions=rounded_together(contributions, total, units.decimals),
        correction=round(prediction, units.decimals) - round(float(total), units.decimals),
        prediction=prediction,
    )


def identity(table: Table, kept: tuple[str, ...], row: int) -> list[str]:
    """Write a row's values in the kept columns. A bare number gets its column's name."""
    texts = []
    for name in (name for name in kept if name in table):
        column = table.any_column(name).take(np.array([row]))
        if isinstance(column, Column) and not column.missing.all():
            is_number = isinstance(column, Numbers) and column.kind not in CALENDAR
            texts.append(f"{name} {_label(column)}" if is_number else _label(column))
    return texts


class _Entry(NamedTuple):
    label: str
    columns: tuple[str, ...]  # whose values the line shows
    values: Floats


def _entries(appraisal: Appraisal) -> list[_Entry]:
    """List the lines of adjustments.

    The predictors that adjust most come first; the last of many are pooled.
    """
    entries = [_Entry(", ".join(names), names, each) for names, each in appraisal.adjustments.items()]
    entries.sort(key=lambda entry: -float(f"{appraisal.weights @ np.abs(entry.values):.9g}"))
    if len(entries) > MAX_LINES:
        entries, rest = entries[: MAX_LINES - 1], entries[MAX_LINES - 1 :]
        summed = np.sum([entry.values for entry in rest], axis=0)
        entries.append(_Entry(counted(len(rest), "other column"), (), summed))
    others = appraisal.other_adjustments.items()
    return entries + [_Entry(_OTHER_ADJUSTMENTS[name], (), values) for name, values in others]


def _line(appraisal: Appraisal, entry: _Entry, parts: list[Ints], adjustments: list[str]) -> Line:
    decimals = {name: _decimals(appraisal.rows.any_column(name), appraisal.weights) for name in entry.columns}

    def values(table: Table, rows: Ints, weights: Floats) -> str:
        return ", ".join(
            _typical(table.any_column(name).take(rows), weights, d) for name, d in decimals.items()
        )

    subject = values(appraisal.subject, np.zeros(1, np.int64), np.ones(1))
    texts = [values(appraisal.rows, part, appraisal.weights[part]) for part in parts]
    cells = [Cell(text, each, text == subject) for text, each in zip(texts, adjustments)]
    return Line(entry.label, subject, cells)


def _heading(appraisal: Appraisal, kept: tuple[str, ...], place: int, part: Ints) -> Heading:
    if len(part) > 1:
        return Heading(f"{len(part):,} more", ["on average"], is_pooled=True)
    own = identity(appraisal.rows, kept, part[0])
    return Heading(f"Comparable {place}", own or [f"Row {appraisal.row_numbers[part[0]]}"])


def _outcome(verdict: Verdict, part: Ints) -> str:
    labels = verdict.labels[part]
    return "mixed" if np.ptp(labels) else verdict.classes[labels[0]]


def _decimals(column: AnyColumn, weights: Floats) -> int:
    """Return enough decimals to show how the comparables differ."""
    if not isinstance(column, Numbers) or not (is_finite := np.isfinite(column.values) & (weights > 0)).any():
        return _MOST_DECIMALS
    values = column.values[is_finite]
    spread = float(np.ptp(np.quantile(values, [0.1, 0.9])) or np.ptp(values))
    return max(0, 2 - math.floor(math.log10(spread))) if spread else _MOST_DECIMALS


def _typical(column: AnyColumn, weights: Floats, decimals: int) -> str:
    """Write the value that the rows share, or else their mean, or a level that most of their weight has."""
    if not isinstance(column, Column):
        return ""
    is_present = ~column.missing
    if not is_present.any():
        return "blank"
    column = column.take(is_present)
    weights = weights[is_present]
    if isinstance(column, Numbers):
        is_shared = not np.ptp(column.values)
        mean = float(column.values[0] if is_shared else np.average(column.values, weights=weights))
        if column.kind in CALENDAR:
            return _label(Numbers(np.array([mean]), column.kind))
        rounded = round(mean, decimals if is_shared else max(decimals - 1, 0))
        return amount(rounded, 5 if abs(mean) >= 1e4 else 9).replace("-", "\N{MINUS SIGN}")
    shares = np.bincount(column.codes, weights) / weights.sum()
    if shares.max() <= 0.5 + 1e-9:
        return "various"
    commonest = _label(column.take(column.codes == shares.argmax()))
    return commonest if np.count_nonzero(shares) == 1 else f"mostly {commonest}"


def _label(column: AnyColumn) -> str:
    levels = as_categories(column)
    text = level_text(levels.levels[levels.codes[0]])
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"
