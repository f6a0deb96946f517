"""All that is screened out of a table before a model learns from it, and the record that says so.

- *Identifiers* are columns that name or count the rows. `.` in a formula leaves them out.
- *Copies* are rows that repeat more often than chance allows (see `copies.py`). They are held out together.
- *Outliers* are targets that nothing explains. Tuning, calibration and the automatic model leave them out.

No predictor's value is ever screened out, since only the targets can tell a typo from the whole signal.

A target is an outlier only if it is isolated, which means that at most a few rows lie beyond a wide gap, and
if no heavy tail explains it. The tail is judged by Hill's estimator. Measure the targets from their opposite
quartile, let u be the (m + 1)-th largest of the others, and let S = Σ log(x / u) over the m above it. If the
tail is Pareto's, the number of rows to expect at the suspect's value v or beyond is

    m × (1 + log(v / u) / S) ^ −m
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.copies import Coarsening, are_copied, coarsenings, regrouped
from nearfit.data.dataset import Dataset, evenly
from nearfit.data.encoder import Omissions
from nearfit.data.ordering import row_keys
from nearfit.data.source import RowSource
from nearfit.tables.columns import Kind, as_categories
from nearfit.tables.table import MatrixColumns
from nearfit.text.cells import is_filled, is_phrase

_FEWEST_ROWS = 20  # to tell an identifier from a category, or an outlier from the others
_LATEST_YEAR, _LONGEST_RUN = 2200, 250  # years and ages may run without a gap too
_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")  # in snake_case and in camelCase
_YEAR_WORDS = {"year", "years", "yr", "jahr", "année", "annee", "año", "ano"}
_IDENTIFIER_WORDS = {"id", "index", "key", "row", "no", "number", "serial"}

_CELLS_FOR_NEAR_COPIES, _FEWEST_FOR_NEAR_COPIES = 2**18, 128
_NEAR_COPY_SHARE = 0.2  # of the rows. Columns that imply one another make fewer seem to be copies.

_MOST_OUTLIERS, _ROWS_FOR_ANOTHER = 3, 500  # on each side. More rows than that are a population of their own.
_WIDE_GAP = 5  # times as far from the opposite quartile as the next target
_TAIL_ROWS, _TAIL_SHARE = 30, 0.2  # Hill's m is the smaller of these
_IMPLAUSIBLE = 0.005  # rows that the tail may be expected to put so far out
_COINCIDENCE = 0.01  # the chance that unrelated rows would lie so close together in some column


class Findings(NamedTuple):
    """What screening found, which the printout shows in full."""

    identifiers: dict[str, str]  # each column that was left out, and why
    n_copies: int
    outliers: list[int]  # the numbers of their rows
    far_heaps: list[tuple[float, int]]  # far targets that are counted since many rows have them, and how many


class Screening:
    """The copies and the outliers among some encoded rows, each found when it is first needed."""

    def __init__(self, source: RowSource) -> None:
        self.source = source

    def findings(self, omissions: Omissions, limits: Floats | None = None) -> Findings:
        """Gather the record. A saved model may give the `limits` beyond which it left targets out."""
        outliers = self._beyond(self._inlier_limits if limits is None else limits)
        return Findings(dict(omissions.columns), self.n_copies, outliers, self._far_heaps())

    @cached_property
    def grouped(self) -> RowSource:
        """The rows, with all the copies of each in one group."""
        if not self._copies.share:
            return self.source
        distinct, counts, is_copied, coarsening = self._copies
        chance_repeats = row_keys(distinct)[(counts > 1) & ~is_copied]
        keys = partial(_copy_keys, coarsening, chance_repeats)
        if self.source.example.groups is not None:
            return regrouped(self.source, keys)
        return self.source.map(lambda rows: replace(rows, groups=keys(rows))).held()

    @cached_property
    def inliers(self) -> RowSource:
        """The grouped rows without the outliers, which would decide every choice by themselves."""
        if not self.has_outliers:
            return self.grouped
        return self.grouped.where(partial(_is_within, self._inlier_limits)).held()

    @property
    def has_outliers(self) -> bool:
        return bool(np.isfinite(self._inlier_limits).any())

    @property
    def target_range(self) -> Floats:
        """The least and the greatest targets of the inliers, as (low or high, target)."""
        return self.inliers.range_of(lambda rows: rows.targets)

    @property
    def n_copies(self) -> int:
        """The rows beyond the first of each that was copied. For a large Dask frame it is an estimate."""
        are_within_groups = self.source.example.groups is not None and self.grouped is self.source
        return 0 if are_within_groups else round(self._copies.share * len(self.source))

    @cached_property
    def _copies(self) -> "_Copies":
        """The exact copies, or those that differ by rounding or by a join if they are many more."""
        exact = self._copies_after(None)
        rows = exact.distinct
        count = max(_FEWEST_FOR_NEAR_COPIES, _CELLS_FOR_NEAR_COPIES // max(rows.cells.shape[1], 1))
        sample = rows.take(rows.content_order.rows[evenly(len(rows), count)])
        # Where many rows are equal as they are, rounding makes more so by chance.
        may_be_rounded = len(rows) > (1 - _NEAR_COPY_SHARE) * exact.counts.sum()
        near = map(self._copies_after, coarsenings(sample, may_be_rounded))
        candidates = [exact, *(copies for copies in near if copies.share >= _NEAR_COPY_SHARE)]
        return max(candidates, key=lambda copies: copies.share)

    def _copies_after(self, coarsening: Coarsening | None) -> "_Copies":
        source = self.source.map(coarsening) if coarsening else self.source
        distinct, counts = source.distinct()
        return _Copies(distinct, counts, are_copied(distinct, counts, len(source)), coarsening)

    @cached_property
    def _tails(self) -> list["_Tail"]:
        """Both tails of each target. Classes have none, and neither have too few rows."""
        source = self.source
        if source.example.n_classes or len(source) < _FEWEST_ROWS:
            return []
        quartiles = source.quantiles(lambda rows: rows.targets, [0.75, 0.25])
        return [
            _Tail.of(source, target, sign, quartile)
            for sign, opposite in zip((-1, 1), quartiles)
            for target, quartile in enumerate(opposite)
        ]

    @cached_property
    def _inlier_limits(self) -> Floats:
        """The targets beyond these (low or high, target) limits are outliers. Most limits are infinite."""
        limits = np.tile([[-np.inf], [np.inf]], self.source.example.targets.shape[1])
        for tail in self._tails:
            limit = tail.last_inlier(len(self.source))
            if limit is None:
                continue
            suspects = self.source.where(partial(tail.is_beyond, limit)).held().distinct()[0]
            if not _share_a_cause(suspects, self.source):
                limits[int(tail.sign > 0), tail.target] = limit
        return limits

    def _beyond(self, limits: Floats) -> list[int]:
        """Return the numbers of the rows with a target beyond the limits."""
        if self.source.example.n_classes or np.isinf(limits).all():
            return []
        numbers = self.source.fold(lambda rows: rows.numbers[~_is_within(limits, rows)], np.concatenate)
        return sorted(numbers.tolist())

    def _far_heaps(self) -> list[tuple[float, int]]:
        """Find the extreme targets that many rows share beyond a wide gap, as a limit or a code would be."""
        heaps = []
        for tail in self._tails:
            extreme = float(tail.values[0])
            if len(tail.values) <= _MOST_OUTLIERS or tail.values[_MOST_OUTLIERS] != extreme:
                continue
            others = self.source.where(partial(tail.differs_from, extreme))
            count = len(self.source) - len(others)
            if 2 * count < len(self.source):
                low, high = others.held().range_of(lambda rows: rows.targets)[:, tail.target]
                if max(low - extreme, extreme - high) > _WIDE_GAP * (high - low) > 0:
                    heaps.append((extreme, count))
        return heaps


# Identifiers.


FREE_TEXT = "is free text, which counts here only inside text()"
_DIFFERING_TEXT = "is text that mostly differs from row to row"


def identifiers(source: RowSource, names: Sequence[str], keeps_text: bool = False) -> dict[str, str]:
    """Return, for each of these columns that merely identifies the rows, a phrase that says why.

    Free text is among them, unless the caller `keeps_text`.
    """
    reasons = source.judge_columns(names, _why_identifier)
    texts = _mostly_phrases(source, [name for name, why in reasons.items() if why == _DIFFERING_TEXT])
    if keeps_text:
        return {name: why for name, why in reasons.items() if name not in texts}
    return reasons | dict.fromkeys(texts, FREE_TEXT)


def free_text(source: RowSource, names: Sequence[str]) -> list[str]:
    """Return those of the columns whose cells mostly differ from row to row, and are mostly several words."""
    table = source.example.table
    if isinstance(table.columns, MatrixColumns):
        return []
    strings = [name for name in names if table.any_column(name).kind == "text"]
    return _mostly_phrases(source, list(source.judge_columns(strings, _why_identifier)))


def _mostly_phrases(source: RowSource, names: list[str]) -> list[str]:
    def majorities(rows: Dataset) -> Ints:
        columns = [as_categories(rows.table[name]) for name in names]
        return np.array([2 * is_phrase(column).sum() - is_filled(column).sum() for column in columns])

    return [name for name, majority in zip(names, source.total(majorities)) if majority > 0] if names else []


def _why_identifier(
    name: str, kind: Kind, n_rows: int, ends: tuple[float, float], count_distinct: Callable[[], int]
) -> str | None:
    """Judge a column by its least and greatest number. Its values are counted only if it comes to that."""
    if n_rows < _FEWEST_ROWS:
        return None
    if kind == "text" and 2 * count_distinct() > n_rows:
        return _DIFFERING_TEXT
    low, high = ends
    if kind != "integer" or high - low != n_rows - 1:
        return None
    words = {word.lower() for word in _WORD.findall(name)}
    may_run_on = n_rows <= _LONGEST_RUN or words & _YEAR_WORDS
    may_be_measured = (
        may_run_on and low not in (0, 1) and high <= _LATEST_YEAR and not words & _IDENTIFIER_WORDS
    )
    return "merely counts the rows" if not may_be_measured and count_distinct() == n_rows else None


# Copies.


class _Copies(NamedTuple):
    distinct: Dataset
    counts: Ints
    is_copied: Bools
    coarsening: Coarsening | None  # which makes the copies equal

    @property
    def share(self) -> float:
        """The share of the rows that are copies, not counting the first of each."""
        return (self.counts[self.is_copied] - 1).sum() / self.counts.sum()


def _copy_keys(coarsening: Coarsening | None, chance_repeats: Ints, rows: Dataset) -> Ints:
    """Return a key that each row shares with its copies, and with no row that equals it by chance."""
    keys = row_keys(coarsening(rows) if coarsening else rows)
    return np.where(np.isin(keys, chance_repeats), rows.numbers, keys)


# Outliers.


class _Tail(NamedTuple):
    """The most extreme values of one target on one side."""

    target: int
    sign: int  # 1 for the greatest values, and −1 for the least
    origin: float  # the opposite quartile
    values: Floats  # the most extreme first

    @classmethod
    def of(cls, source: RowSource, target: int, sign: int, origin: float) -> "_Tail":
        def greatest(values: Floats) -> Floats:
            count = min(len(values), _TAIL_ROWS + _MOST_OUTLIERS + 1)
            return -np.sort(np.partition(-values, count - 1)[:count])

        found = source.fold(
            lambda rows: greatest(sign * rows.targets[:, target]),
            lambda parts: greatest(np.concatenate(parts)),
        )
        return cls(target, sign, origin, sign * found)

    def last_inlier(self, n_rows: int) -> float | None:
        """Return the most extreme value that is not an outlier, or None if there are no outliers."""
        sizes = self.sign * (self.values - self.origin)
        sizes = sizes[sizes > 0]
        for n_suspects in range(min(_MOST_OUTLIERS, 1 + n_rows // _ROWS_FOR_ANOTHER), 0, -1):
            others = sizes[n_suspects:][: int(min(_TAIL_ROWS, _TAIL_SHARE * n_rows)) + 1]
            if len(others) < 3 or sizes[n_suspects - 1] < _WIDE_GAP * others[0]:
                continue
            m = len(others) - 1
            logs = np.log(np.r_[sizes[n_suspects - 1], others[:-1]]) - np.log(others[-1])
            expected = m * (1 + logs[0] / max(logs[1:].sum(), 1e-9)) ** -m
            if expected < _IMPLAUSIBLE:
                return float(self.values[n_suspects])
        return None

    def is_beyond(self, limit: float, rows: Dataset) -> Bools:
        return self.sign * rows.targets[:, self.target] > self.sign * limit

    def differs_from(self, value: float, rows: Dataset) -> Bools:
        return rows.targets[:, self.target] != value


def _is_within(limits: Floats, rows: Dataset) -> Bools:
    return ((limits[0] <= rows.targets) & (rows.targets <= limits[1])).all(axis=1)


def _share_a_cause(suspects: Dataset, source: RowSource) -> bool:
    """Return whether the rows lie closer in some column than chance allows, as mansions do among houses."""
    n = len(suspects)
    if n == 1:
        return False
    low, high = suspects.cells.min(axis=0), suspects.cells.max(axis=0)
    n_between = source.total(lambda rows: ((low <= rows.cells) & (rows.cells <= high)).sum(axis=0))
    narrowest = n_between.min(initial=len(source)) / len(source)
    return bool(len(low) * n * narrowest ** (n - 1) < _COINCIDENCE)
