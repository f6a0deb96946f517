"""The grid of a sheet: comparables side by side, as an appraiser lays them out.

It has a line for each predictor, and a column for each comparable and for the rest. Only targets and
adjustments are averaged over that rest. Its predictors, which may be years or codes, are shown as ranges.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.presentation.appraisal import Appraisal, Estimate, Location, Values, Verdict
from nearfit.presentation.cells import cell_texts
from nearfit.presentation.units import PROBABILITY, Units, rounded_together, with_minus_sign
from nearfit.presentation.words import texts_at
from nearfit.tables.columns import CALENDAR, AnyColumn, Column, Numbers
from nearfit.tables.formatting import counted, sentence

MAX_LINES = 14  # which fill a printed page
_LONGEST_CELL = 60
_WORDS = 3
_MOST_DECIMALS = 6
_LEAST_WITH_COMMAS = 100_000  # a column of smaller numbers may hold years or postcodes
_OTHER_ADJUSTMENTS = {"discount": "One-off part taken out", "limits": "Kept within range"}
_BEARINGS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")


class Cell(NamedTuple):
    value: str
    adjustment: str
    is_same: bool  # as the subject's
    words: str = ""  # that weigh most in a text's adjustment


class Line(NamedTuple):
    label: str
    subject: str
    cells: list[Cell]


class Heading(NamedTuple):
    title: str
    details: list[str]
    marks: list[str]
    is_pooled: bool = False


@dataclass(frozen=True, eq=False)
class Grid:
    """The figures and texts of one page's grid. Each list but `lines` has an entry for each of `parts`."""

    units: Units
    parts: list[Ints]  # the comparables in each column
    headings: list[Heading]
    outcomes: list[str]
    lines: list[Line]
    is_adjusted: bool
    is_discounted: bool
    is_abridged: bool  # one line stands for several predictors
    targets: Floats
    nets: list[str]
    grosses: list[str]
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
    parts = list(heaviest_first[:top, None])
    if len(heaviest_first) > top:
        parts.append(heaviest_first[top:])

    def pooled(values: Floats) -> Floats:
        return np.array([np.average(values[part], weights=weights[part]) for part in parts])

    targets = pooled(appraisal.targets)
    units = PROBABILITY
    if isinstance(answer, Estimate):
        units = Units.suiting(np.append(targets, answer.value), answer.inverse)

    # Adjustments add up on the scale of the response, and are shown as steps between the running amounts.
    by_columns, others = _entries(appraisal)
    entries = [*_abridged(by_columns), *others]
    running = units.amounts(np.cumsum([targets, *(pooled(entry.values) for entry in entries)], axis=0))
    steps = np.reshape([units.steps(column) for column in running.T], (len(parts), len(entries))).T
    lines = [_line(appraisal, entry, parts, [*map(units.step, row)]) for entry, row in zip(entries, steps)]
    n_columns = len(lines) - len(others)
    lines[n_columns:] = [line for line in lines[n_columns:] if any(cell.adjustment for cell in line.cells)]

    shares = np.array([weights[part].sum() for part in parts])
    contributions = shares * running[-1]
    prediction = float(units.amounts(np.array(answer.value)))
    adds_up = not parts or np.isclose(contributions.sum(), prediction, rtol=1e-9, atol=0)
    total = prediction if adds_up else contributions.sum()
    return Grid(
        units=units,
        parts=parts,
        headings=[_heading(appraisal, kept, place, part) for place, part in enumerate(parts, 1)],
        outcomes=[_outcome(answer, part) for part in parts] if isinstance(answer, Verdict) else [],
        lines=lines,
        is_adjusted=any(cell.adjustment for line in lines for cell in line.cells),
        is_discounted=any(line.label == _OTHER_ADJUSTMENTS["discount"] for line in lines[n_columns:]),
        is_abridged=n_columns < len(by_columns),
        targets=running[0],
        nets=[units.step(units.steps(ends)[0]) for ends in running[[0, -1]].T],
        grosses=[_gross(appraisal, [*by_columns, *others], part, units) for part in parts],
        adjusted=running[-1],
        weights=rounded_together(100 * shares, 100, 1),
        contributions=rounded_together(contributions, total, units.decimals),
        correction=round(prediction, units.decimals) - round(float(total), units.decimals),
        prediction=prediction,
    )


def identity(values: Values, kept: tuple[str, ...], row: int) -> list[str]:
    """Write a row's values in the kept columns. A bare number gets its column's name."""
    texts = []
    for name in kept:
        column = values[name].take(np.array([row]))
        if text := _label(column):
            is_number = text.replace(".", "", 1).isdecimal()
            texts.append(f"{name} {text}" if is_number else text)
    return texts


def is_place(appraisal: Appraisal, names: tuple[str, ...]) -> bool:
    """Say whether these columns are the latitude and the longitude."""
    return appraisal.location is not None and names == appraisal.location.columns


def columns_label(appraisal: Appraisal, names: tuple[str, ...]) -> str:
    """Name the line that is for these columns."""
    return "location" if is_place(appraisal, names) else ", ".join(names)


def subject_text(appraisal: Appraisal, names: tuple[str, ...]) -> str:
    """Write the subject's values in these columns."""
    styles = [_DEGREES if is_place(appraisal, names) else _style(appraisal, name) for name in names]
    cells = (_summary(appraisal.subject[name], np.ones(1), style) for name, style in zip(names, styles))
    return ", ".join(cells)


def weighty_words(appraisal: Appraisal, names: tuple[str, ...], part: Ints | None = None) -> str:
    """Name the words that weigh most in the subject's text, or in its difference from one comparable's."""
    wording = appraisal.wording
    if not wording.has_words(names) or (part is not None and len(part) > 1):
        return ""
    (text,) = texts_at(appraisal.subject[names[0]], np.zeros(1, np.int64))
    other = "" if part is None else texts_at(appraisal.rows[names[0]], part)[0]
    return wording.words(names, text, other, _WORDS)


class _Style(NamedTuple):
    """How the numbers of one column are written."""

    decimals: int = _MOST_DECIMALS
    has_commas: bool = False

    def text(self, value: float) -> str:
        return with_minus_sign(f"{round(float(value), self.decimals):z{',' * self.has_commas}.12g}")


_DEGREES = _Style(4)  # to about ten metres


class _Entry(NamedTuple):
    label: str
    columns: tuple[str, ...]  # whose values the line shows
    values: Floats


def _entries(appraisal: Appraisal) -> tuple[list[_Entry], list[_Entry]]:
    """List the adjustments for columns, and the others.

    The date and the place always come first, and then the predictors that adjust most.
    """
    first: list[tuple[str, ...]] = []
    if appraisal.date is not None:
        first.append((appraisal.date,))
    if appraisal.location is not None:
        first.append(appraisal.location.columns)
    adjustments = dict.fromkeys(first, np.zeros(len(appraisal.weights))) | appraisal.adjustments
    entries = [_Entry(columns_label(appraisal, names), names, each) for names, each in adjustments.items()]

    def size(entry: _Entry) -> tuple[float, float]:
        adjustment = float(f"{appraisal.weights @ np.abs(entry.values):.9g}")
        effect = abs(float(appraisal.effects[entry.columns]))
        # Without comparables, the effects say which predictors matter.
        return adjustment, 0 if len(appraisal.weights) else effect

    entries[len(first) :] = sorted(entries[len(first) :], key=size, reverse=True)
    others = [
        _Entry(_OTHER_ADJUSTMENTS.get(name, sentence(name)), (), values)
        for name, values in appraisal.other_adjustments.items()
    ]
    return entries, others


def _abridged(entries: list[_Entry]) -> list[_Entry]:
    """Pool the last of more entries than a page can hold."""
    if len(entries) <= MAX_LINES:
        return entries
    rest = entries[MAX_LINES - 1 :]
    summed = np.sum([entry.values for entry in rest], axis=0)
    return [*entries[: MAX_LINES - 1], _Entry(counted(len(rest), "other column"), (), summed)]


def _gross(appraisal: Appraisal, entries: list[_Entry], part: Ints, units: Units) -> str:
    """Write the sum of the sizes of a comparable's adjustments, or for several, the mean of those sums."""
    values = [appraisal.targets[part], *(entry.values[part] for entry in entries)]
    running = units.amounts(np.cumsum(values, axis=0))
    steps = units.steps(running[:, 0])[:, None] if len(part) == 1 else units.exact_steps(running)
    gross = np.average(np.abs(steps).sum(axis=0), weights=appraisal.weights[part])
    return units.step(gross).removeprefix("+")


def _line(appraisal: Appraisal, entry: _Entry, parts: list[Ints], adjustments: list[str]) -> Line:
    subject = subject_text(appraisal, entry.columns)
    if appraisal.location and is_place(appraisal, entry.columns):
        texts = [_whereabouts(appraisal.location, part) for part in parts]
    else:
        columns = [(appraisal.rows[name], _style(appraisal, name)) for name in entry.columns]
        texts = [
            ", ".join(
                _summary(column.take(part), appraisal.weights[part], style) for column, style in columns
            )
            for part in parts
        ]
    cells = [
        Cell(text, each, text == subject, weighty_words(appraisal, entry.columns, part) if each else "")
        for text, each, part in zip(texts, adjustments, parts)
    ]
    return Line(entry.label, subject, cells)


def _heading(appraisal: Appraisal, kept: tuple[str, ...], place: int, part: Ints) -> Heading:
    counts = {mark: count for mark, is_marked in appraisal.marks.items() if (count := is_marked[part].sum())}
    if len(part) > 1:
        marks = [f"{count:,} {mark}" for mark, count in counts.items()]
        return Heading(f"{len(part):,} more", ["together"], marks, is_pooled=True)
    own = identity(appraisal.rows, kept, part[0]) or [f"Row {appraisal.row_numbers[part[0]]}"]
    return Heading(f"Comparable {place}", own, [*map(sentence, counts)])


def _outcome(verdict: Verdict, part: Ints) -> str:
    labels = verdict.labels[part]
    return "mixed" if np.ptp(labels) else verdict.classes[labels[0]]


def _whereabouts(location: Location, part: Ints) -> str:
    """Write how far from the subject these comparables are, and for a single one, in which direction."""
    distances = location.distances[part]
    distances = distances[~np.isnan(distances)]
    if not len(distances):
        return "unknown"
    nearest, farthest = (f"{km:,.{2 if km < 10 else 0}f}" for km in (distances.min(), distances.max()))
    if len(part) > 1:
        return f"{_range(nearest, farthest)}\N{NO-BREAK SPACE}km"
    eighths = round(4 * math.atan2(*location.offsets[part[0]]) / math.pi)
    bearing = _BEARINGS[eighths % 8] if distances.max().round(2) else ""
    return f"{nearest}\N{NO-BREAK SPACE}km {bearing}".rstrip()


def _style(appraisal: Appraisal, name: str) -> _Style:
    """Choose enough decimals to show how the comparables differ in a column."""
    column = appraisal.rows[name]
    if not isinstance(column, Numbers):
        return _Style()
    values = column.values[np.isfinite(column.values) & (appraisal.weights > 0)]
    if not len(values):
        return _Style()
    spread = float(np.ptp(np.quantile(values, [0.1, 0.9])) or np.ptp(values))
    decimals = max(0, 2 - math.floor(math.log10(spread))) if spread else _MOST_DECIMALS
    return _Style(decimals, name != appraisal.date and bool(np.abs(values).max() >= _LEAST_WITH_COMMAS))


def _summary(column: AnyColumn, weights: Floats, style: _Style) -> str:
    """Write the value that the rows share, or else their range, or a level that most of their weight has."""
    if not isinstance(column, Column):
        return ""
    is_present = ~column.missing
    if not is_present.any():
        return "blank"
    column = column.take(is_present)
    weights = weights[is_present]
    if isinstance(column, Numbers):
        ends = (column.values.min(), column.values.max())
        if column.kind in CALENDAR:
            dates = (_label(Numbers(np.array([end]), column.kind)) for end in ends)
            return _range(*dates).replace(" to ", " to\n")  # or a browser would break a date at a hyphen
        return _range(*map(style.text, ends))
    shares = np.bincount(column.codes, weights) / weights.sum()
    if shares.max() <= 0.5 + 1e-9:
        return "various"
    commonest = _label(column.take(column.codes == shares.argmax()))
    return commonest if np.count_nonzero(shares) == 1 else f"mostly {commonest}"


def _range(lowest: str, highest: str) -> str:
    return lowest if lowest == highest else f"{lowest} to {highest}"


def _label(column: AnyColumn) -> str:
    """Write the first cell, or nothing if that is missing or a vector."""
    text = cell_texts(column.take(slice(1)))[0] or ""
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"
