"""The models that the neighbours are compared with: a constant, and the linear or the logistic model.

Their predictors are made from the neighbours' matrix, so that every model can predict every row. Missing
numbers are already the median and a flag there. What is left to decide is how levels enter.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder, Term, source_columns
from nearfit.data.source import InMemory
from nearfit.data.splitter import Splitter
from nearfit.formula import Terms, read_formula
from nearfit.formula.syntax import quote_name
from nearfit.models.linear.families import Binomial, FamilyResponse
from nearfit.models.linear.fitting import fit_linear, learn_design
from nearfit.models.linear.scoring import Scoring, maximise_likelihood
from nearfit.tables.columns import Categories, Column, Label, Numbers, level_text
from nearfit.tables.table import Table, unique_name

MAX_DUMMIES = 50
_PRIOR_ROWS = 5
_FOLDS = 5
_MAX_OUTPUTS = 20

_SPARSE_SHARE = 1 / 3  # of cells that are not zero, below which a sparse matrix is the smaller by half


class _Source(NamedTuple):
    """A column of the neighbours' matrix."""

    label: str
    levels: tuple[str, ...]
    term: int | None  # of the encoding; None for a flag


class _Predictor(NamedTuple):
    """One predictor: numbers as they are, a factor with each level's share, or each level's mean response."""

    position: int | None  # in the matrix; None for a constant
    levels: tuple[str, ...] = ()
    by_level: Floats | None = None  # the last entry is for an unseen level

    def column(self, matrix: Floats) -> Column:
        values = np.ones(len(matrix)) if self.position is None else matrix[:, self.position]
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
        self._encoder = encoder
        self._dated = dated_columns(encoder)
        self._span = rows.matrix[:, self._dated].min(axis=0), rows.matrix[:, self._dated].max(axis=0)
        learned = [
            (source, *each)
            for position, source in zip(np.flatnonzero(encoder.is_predictor).tolist(), _sources(encoder))
            if position not in encoder.text_columns
            for each in _learn(source, position, rows)
        ]
        # A line cannot read text. Where there is nothing else, it gets a constant.
        learned = learned or [
            (_Source("none", (), None), "none", _Predictor(None), Numbers(np.ones(len(rows))))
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
        """Apply `linear` to the predictors of new rows.

        A level that training lacked gets the average effect.
        """
        matrix = self._encoder.encode(table)
        if self._dated:  # a slope from part of a season would otherwise run on for ever
            matrix = matrix.copy()
            matrix[:, self._dated] = np.clip(matrix[:, self._dated], *self._span)
        scores = linear(self._of(matrix))
        at_commonest = scores.copy()
        for predictor in self._predictors.values():
            if predictor.levels and len(rows := np.flatnonzero(predictor.is_unseen(matrix))):
                changed = matrix[rows]
                shares = np.asarray(predictor.by_level)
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
    """Return the positions of the matrix's numbers that are computed from the time column."""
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
    """Yield the predictors that one source gives, each with its label and its values in the training rows."""
    n_levels = len(source.levels)
    predictor = _Predictor(position)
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
    """Write the user's terms with each variable replaced by its predictors, and then the flags."""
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
    """Make the names distinct. The flag of a column `a` is named as a column `a.missing` would be."""
    taken: dict[str, None] = {}
    for name in names:
        taken[unique_name(name or "_", taken, numbered=False)] = None
    return list(taken)


def _codes(values: Floats) -> Ints:
    return np.maximum(values, -1).astype(np.int64)


def _mean_outcomes(codes: Ints, n_levels: int, sample: Dataset) -> tuple[Floats, Floats]:
    """Return each level's mean response, shrunk to the overall mean, and the same for each training row.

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


def key_of(term: Term) -> frozenset[str]:
    """Identify a term, whatever the order of its variables and whatever they have learned."""
    return frozenset(variable.source for variable in term)


class LinearBaseline:
    """The linear model of a comparison, fitted by least squares."""

    def __init__(self, encoder: Encoder, rows: Dataset, terms: Terms) -> None:
        predictors = self._predictors = Predictors(encoder, rows, terms)
        self.row_numbers = rows.numbers
        weights = encoder.response.weight_column and predictors.weights
        self.model = fit_linear(predictors.terms, InMemory.of_table(predictors.table), weights)

    def predict(self, table: Table) -> Floats:
        with warnings.catch_warnings():
            # A fold often aliases a column. Whatever that costs shows in the error.
            warnings.filterwarnings("ignore", "The training rows do not determine")
            return self._predictors.score(table, self.model.predict)[:, None]


class LogisticBaseline:
    """The logistic model of a comparison.

    Its predictors are standardised, and it has scikit-learn's ridge so that separation does no harm.
    """

    def __init__(self, encoder: Encoder, rows: Dataset, terms: Terms) -> None:
        self._rows = rows
        self._classes = encoder.response.classes
        self._present = np.unique(rows.labels)
        if len(self._present) < 2:
            return
        self._predictors = Predictors(encoder, rows, terms)
        table = self._predictors.table
        self._design, *_ = learn_design(self._predictors.terms, InMemory.of_table(table), None)
        self._centre, self._spread, filled = self._measure(table)
        weights = rows.relative_weights / rows.relative_weights.mean()
        if self._design.terms.offsets:
            self._intercepts, self._slopes = self._fit_with_offset(table, weights)
        else:
            self._intercepts, self._slopes = self._fit(table, weights, filled)

    def _fit(self, table: Table, weights: Floats, filled: Floats) -> tuple[Floats, Floats]:
        """Return intercepts and slopes. scikit-learn needs no Hessian, so thousands of dummies are cheap."""
        if filled.mean() < _SPARSE_SHARE:
            # Dummies keep their zeros. The intercept has no penalty, so it takes up the difference.
            self._centre[filled < 0.5] = 0
            matrix = sparse.vstack([sparse.csr_array(block) for block in self._standardised(table)])
        else:
            matrix = np.vstack(list(self._standardised(table)))
        tolerance = 1e-8 if len(self._present) == 2 else 1e-4  # a step costs more with each class
        model = LogisticRegression(tol=tolerance, max_iter=300, fit_intercept=self._design.terms.intercept)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.fit(matrix, self._rows.labels, weights)
        return model.intercept_, model.coef_.T

    def _fit_with_offset(self, table: Table, weights: Floats) -> tuple[Floats, Floats]:
        """Return the same by the solver of `glm`, for two classes, since scikit-learn takes no offset."""
        response, _, *predictors = table.columns
        weighted = replace(table, columns=[response, Numbers(weights), *predictors])
        design, source, _ = learn_design(
            self._predictors.terms, InMemory.of_table(weighted), self._predictors.weights
        )
        n_intercepts = int(design.terms.intercept)
        spread = np.where(np.isinf(self._spread), 1, self._spread)
        shift = np.r_[np.zeros(n_intercepts), self._centre, 0]
        ridge = np.r_[np.zeros(n_intercepts), spread]  # which penalises the slopes per standard deviation
        scoring = Scoring(design, FamilyResponse(Binomial()), shift, ridge)
        coefficients = maximise_likelihood(scoring, source).coefficients
        intercept = coefficients[:1] if n_intercepts else np.zeros(1)
        return intercept, (coefficients[n_intercepts:] * spread)[:, None]

    def predict(self, table: Table) -> Floats:
        if len(self._present) < 2:
            return constant_prediction(self._rows, table.n_rows)
        log_odds = self._predictors.score(table, self._log_odds)
        if len(self._present) == 2:  # of the second class against the first
            log_odds = np.column_stack([np.zeros(len(log_odds)), log_odds])
        probabilities = np.zeros((table.n_rows, len(self._classes)))
        probabilities[:, self._present] = softmax(log_odds, axis=1)
        return probabilities

    @property
    def coefficients(self) -> tuple[tuple[str, ...], tuple[Label, ...], Floats] | None:
        """The predictors, the classes, and the log-odds per standard deviation.

        Of two classes, only the second has any.
        """
        if len(self._present) < 2:
            return None
        classes = tuple(self._classes[i] for i in self._present[-self._slopes.shape[1] :])
        return self._design.names[self._design.terms.intercept :], classes, self._slopes

    def _offset(self, table: Table) -> Floats:
        if not self._design.terms.offsets:
            return np.zeros(table.n_rows)
        return -np.concatenate([matrix[-1] for _, matrix in self._design.blocks(table, with_response=False)])

    def _blocks(self, table: Table) -> Iterator[Floats]:
        """Yield the model matrix without its intercept, some rows at a time."""
        for _, matrix in self._design.blocks(table, with_response=False):
            yield matrix[int(self._design.terms.intercept) : -1].T

    def _measure(self, table: Table) -> tuple[Floats, Floats, Floats]:
        """Return each column's centre, its spread (infinite if it is constant), and the share that is not
        zero.
        """
        n_rows = table.n_rows
        has_intercept = self._design.terms.intercept
        filled = np.sum([np.count_nonzero(block, axis=0) for block in self._blocks(table)], axis=0) / n_rows
        mean = np.sum([block.sum(axis=0) for block in self._blocks(table)], axis=0) / n_rows
        centre = mean if has_intercept else np.zeros_like(mean)
        # hypot, because the squares could overflow.
        norms = [np.hypot.reduce(block - centre, axis=0, initial=0) for block in self._blocks(table)]
        spread = np.hypot.reduce(norms, axis=0) / np.sqrt(n_rows)
        return centre, np.where(spread > 1e-13 * np.abs(centre), spread, np.inf), filled

    def _standardised(self, table: Table) -> Iterator[Floats]:
        return ((block - self._centre) / self._spread for block in self._blocks(table))

    def _log_odds(self, table: Table) -> Floats:
        sums = np.concatenate([block @ self._slopes for block in self._standardised(table)])
        return sums + self._intercepts + self._offset(table)[:, None]


def constant_prediction(rows: Dataset, n_rows: int, is_median: bool = False) -> Floats:
    """Predict the mean or the median, or each class's share, for `n_rows` rows."""
    weights = rows.relative_weights / rows.relative_weights.sum()
    prediction: np.ndarray
    if rows.n_classes:
        prediction = np.bincount(rows.labels, weights, rows.n_classes)
    elif is_median:
        prediction = np.quantile(rows.targets[:, 0], [0.5], weights=weights, method="inverted_cdf")
    else:
        prediction = weights @ rows.targets
    return np.tile(prediction, (n_rows, 1))
