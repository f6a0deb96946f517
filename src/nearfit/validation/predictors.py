"""The neighbours' matrix as predictors for a linear model, so that both can predict every row.

Missing numbers are already the median and a flag. What is left to decide is how levels enter.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder, source_columns
from nearfit.data.source import InMemory
from nearfit.data.splitter import Splitter
from nearfit.formula import Terms, read_formula
from nearfit.formula.syntax import quote_name
from nearfit.tables.columns import Categories, Column, Numbers, level_text
from nearfit.tables.names import unique_name
from nearfit.tables.table import Table
from nearfit.validation.formulas import key_of

MAX_DUMMIES = 50
_PRIOR_ROWS, _FOLDS, _MAX_OUTPUTS = 5, 5, 20


class _Source(NamedTuple):
    """A column of the neighbours' matrix."""

    label: str
    levels: tuple[str, ...]
    term: int | None  # of the encoding; None for a flag


class _Predictor(NamedTuple):
    """Numbers as they are, a factor with each level's share, or each level's mean response."""

    position: int  # in the matrix
    levels: tuple[str, ...] = ()
    by_level: Floats | None = None  # the last entry is for an unseen level

    def column(self, matrix: Floats) -> Column:
        values = matrix[:, self.position]
        if self.by_level is None:
            return Numbers(values)
        if not self.levels:
            return Numbers(self.by_level[_codes(values)])
        codes = np.where(self.is_unseen(matrix), self.by_level.argmax(), values)
        return Categories(codes.astype(np.int32), self.levels, "category")

    def is_unseen(self, matrix: Floats) -> np.ndarray:
        assert self.by_level is not None
        return self.by_level[_codes(matrix[:, self.position])] == 0


class Predictors:
    """A `table` of the training rows that has no gaps, and the `terms` and `weights` to fit it by."""

    def __init__(self, encoder: Encoder, rows: Dataset, terms: Terms) -> None:
        self._encoder, self._dated = encoder, dated_columns(encoder)
        self._span = rows.matrix[:, self._dated].min(axis=0), rows.matrix[:, self._dated].max(axis=0)
        learned = [
            (source, *each)
            for position, source in enumerate(_sources(encoder))
            for each in _learn(source, position, rows)
        ]
        sources, labels, predictors, columns = zip(*learned)
        response, self.weights, *names = _distinct(
            [*encoder.response.names, encoder.response.weight_column or "(weights)", *labels]
        )
        self._predictors: dict[str, _Predictor] = dict(zip(names, predictors))
        formula = f"{quote_name(response, exact=True)} ~ {_right_side(terms, encoder, zip(sources, names))}"
        outcomes = [Numbers(rows.targets[:, 0]), Numbers(rows.weights)]
        self.table = Table((response, self.weights, *names), [*outcomes, *columns], len(rows))
        self.terms = read_formula(formula, self.table.names)

    def score(self, table: Table, linear: Callable[[Table], Floats]) -> Floats:
        """`linear` of the predictors of new rows. A level that training lacked gets the average effect."""
        matrix = self._encoder.encode(table)
        if self._dated:  # a slope from part of a season would otherwise run on for ever
            matrix = matrix.copy()
            matrix[:, self._dated] = np.clip(matrix[:, self._dated], *self._span)
        scores = linear(self._of(matrix))
        at_commonest = scores.copy()
        for predictor in self._predictors.values():
            if predictor.levels and len(rows := np.flatnonzero(predictor.is_unseen(matrix))):
                changed, shares = matrix[rows], np.asarray(predictor.by_level)
                for level in np.flatnonzero(shares):
                    changed[:, predictor.position] = level
                    scores[rows] += shares[level] * (linear(self._of(changed)) - at_commonest[rows])
        return scores

    def _of(self, matrix: Floats) -> Table:
        columns = [predictor.column(matrix) for predictor in self._predictors.values()]
        return Table(tuple(self._predictors), columns, len(matrix))


def many_levelled(encoder: Encoder) -> list[str]:
    return [source.label for source in _sources(encoder) if len(source.levels) > MAX_DUMMIES]


def dated_columns(encoder: Encoder) -> list[int]:
    """The numbers in the matrix that come of the timeline."""
    terms = (encoder.terms[encoder.features[i].term] for i in encoder.numbers)
    return [j for j, term in enumerate(terms) if encoder.response.time_column in source_columns([term])]


def _sources(encoder: Encoder) -> Iterator[_Source]:
    features = encoder.features
    part = 0
    for feature in (features[i] for i in encoder.numbers):
        part = part + 1 if feature.continues else 1
        label = f"{feature.label}[{part}]" if feature.kind == "vector" else feature.label
        # Too many ordered levels for dummies can enter by their rank.
        levels = feature.levels if len(feature.levels) <= MAX_DUMMIES else ()
        yield _Source(label, tuple(_distinct(map(level_text, levels))), feature.term)
    for feature in (features[i] for i in encoder.flagged):
        yield _Source(f"{feature.label}.missing", (), None)
    for feature in (features[i] for i in encoder.coded):
        levels = (*map(level_text, feature.levels), *[".missing"] * feature.has_missing)
        yield _Source(feature.label, tuple(_distinct(levels)), feature.term)


def _learn(source: _Source, position: int, sample: Dataset) -> Iterator[tuple[str, _Predictor, Column]]:
    """The predictors that one source gives, each with its label and its values in the training rows."""
    n_levels, predictor = len(source.levels), _Predictor(position)
    if n_levels > MAX_DUMMIES:
        lookups, means = _mean_outcomes(_codes(sample.matrix[:, position]), n_levels, sample)
        for i, (lookup, values) in enumerate(zip(lookups, means), 1):
            label = f"{source.label}.mean{i if len(means) > 1 else ''}"
            yield label, _Predictor(position, (), lookup), Numbers(values)
        return
    if n_levels:
        shares = np.bincount(_codes(sample.matrix[:, position]), sample.relative_weights, n_levels + 1)
        predictor = _Predictor(position, source.levels, shares / shares.sum())
        if np.count_nonzero(shares) < 2:  # a lone level has no contrasts
            predictor = _Predictor(position, (), np.ones(n_levels + 1))
    yield source.label, predictor, predictor.column(sample.matrix)


def _right_side(terms: Terms, encoder: Encoder, named: Iterable[tuple[_Source, str]]) -> str:
    """The user's terms, with each variable replaced by its predictors, and then the flags."""
    names = defaultdict(list)
    for source, name in named:
        key = None if source.term is None else key_of(encoder.terms[source.term])
        names[key].append(quote_name(name, exact=True))
    parts = []
    for term in terms.terms:
        if key_of(term) in names:
            parts += names[key_of(term)]
        else:
            parts += map(":".join, product(*(names[key_of((variable,))] for variable in term)))
    parts += (f"offset({name})" for offset in terms.offsets for name in names[key_of((offset,))])
    return " + ".join([*parts, *names[None]]) + ("" if terms.intercept else " - 1")


def _distinct(names: Iterable[str]) -> list[str]:
    """The flag of column a is named as a column a.missing would be."""
    taken: dict[str, None] = {}
    for name in names:
        taken[unique_name(name or "_", taken, numbered=False)] = None
    return list(taken)


def _codes(values: Floats) -> Ints:
    return np.maximum(values, -1).astype(np.int64)


def _mean_outcomes(codes: Ints, n_levels: int, sample: Dataset) -> tuple[Floats, Floats]:
    """Each level's mean response, shrunk to the overall mean; and the same for each training row.

    A row's own value comes from other folds. Otherwise a rare level would merely repeat the response.
    """
    outcomes = sample.targets.T
    if sample.n_classes:
        commonest = np.argsort(-np.bincount(sample.labels), kind="stable")
        outcomes = 1.0 * (sample.labels == commonest[: np.clip(sample.n_classes - 1, 1, _MAX_OUTPUTS), None])
    folds = np.empty(len(sample), np.int64)
    for fold, split in enumerate(Splitter(InMemory(replace(sample, times=None))).folds(_FOLDS)):
        folds[split.scored] = fold
    overall = np.average(outcomes, axis=1, weights=sample.relative_weights)[:, None]

    def means(weights: Floats) -> Floats:
        sums = [np.bincount(codes, weights * deviations, n_levels + 1) for deviations in outcomes - overall]
        sizes = np.bincount(codes, weights, n_levels + 1) + _PRIOR_ROWS * sample.relative_weights.mean()
        return overall + np.reshape(sums, (len(outcomes), n_levels + 1)) / sizes

    held_out = np.empty(outcomes.shape)
    for fold in range(_FOLDS):
        held_out[:, folds == fold] = means(sample.relative_weights * (folds != fold))[:, codes[folds == fold]]
    return means(sample.relative_weights), held_out
