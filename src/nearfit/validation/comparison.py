"""The work of `compare`: four models learn from the same rows, and predict the same others.

All four get one formula. The linear model takes it as written. Neighbours have no intercept, and cannot
multiply a factor, a date or a `poly`, so they take the variables of such an interaction singly. An offset is
taken from a numeric response for every model. For classes it is in log-odds, which neighbours lack, so to
them it is a column.

A number in time order gets the naive forecasts too (see `naive.py`).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder, Term
from nearfit.data.encoder_fitting import (
    learn_encoder,
    learn_response,
    read_responses,
    reencoded,
    weigh_classes,
    with_free_text,
    without_terms,
)
from nearfit.data.response import checked_weights, class_weights, names_of, read_times
from nearfit.data.screening import FREE_TEXT
from nearfit.data.source import InMemory, RowSource
from nearfit.data.splitter import Split, Splitter, periods
from nearfit.errors import NearfitError, bad_value
from nearfit.formula import Terms, Variable
from nearfit.io.inputs import as_table
from nearfit.models.decisions import positive_class
from nearfit.models.fitting import fit, in_metric_order
from nearfit.models.knn import NeighborModel
from nearfit.models.settings import Settings
from nearfit.options import Data
from nearfit.runtime.progress import stage
from nearfit.tables.columns import as_categories, numbers_in
from nearfit.tables.table import Table
from nearfit.validation.baselines import LinearBaseline, LogisticBaseline, constant_prediction, key_of
from nearfit.validation.metrics import read_score
from nearfit.validation.naive import NaiveForecasts
from nearfit.validation.truth import Truth, kinds_to_read, read_truth, require_responses, training_truth

PERIODS = 10  # errors that are close in time are alike, but the means of long periods are nearly independent
MIN_UNITS = 6  # with fewer, even a model that wins on every one does so by chance over 5% of the time

# Many short blocks would test only the nearest forecasts, which flatters every model.
_FOLDS, _BLOCKS_IN_TIME = 10, 3
_MIN_TRAINING = 2  # rows or groups, so that a model can leave one out when it tunes


@dataclass(frozen=True, eq=False)
class ComparedModels:
    """The models of one set of training rows, each fitted when it is first needed."""

    encoder: Encoder
    rows: Dataset  # without class weights, which each fold sets afresh
    terms: Terms  # of the linear model
    settings: Settings  # of the textbook method, but its class weights are everyone's
    score: str = "rmse"
    is_part: bool = False  # of the rows that the encoder was learned from
    automatic_settings: Settings = field(default_factory=Settings.read)

    @cached_property
    def training(self) -> tuple[Encoder, RowSource]:
        response = weigh_classes(self.encoder.response, InMemory(self.rows), self.settings.class_weight)
        if not (self.is_part or response.class_weights):
            return self.encoder, InMemory(self.rows)
        rows = response.weighed(replace(self.rows, table=self.encoder.table_of(self.rows)))
        return learn_encoder(replace(self.encoder, response=response), InMemory(rows))

    @cached_property
    def splitter(self) -> Splitter:
        return Splitter(InMemory(self.rows))

    @property
    def is_timed(self) -> bool:
        return bool(len(self.splitter.cutoffs))

    @property
    def positive(self) -> int | None:
        classes = self.encoder.response.classes
        return positive_class(classes, np.bincount(self.rows.labels, minlength=2)) if classes else None

    @cached_property
    def linear(self) -> LinearBaseline | LogisticBaseline:
        encoder, source = self.training
        return (LogisticBaseline if self.rows.n_classes else LinearBaseline)(encoder, source.rows, self.terms)

    @cached_property
    def textbook(self) -> NeighborModel:
        """The textbook method is without the text that only `.` reached, as in `knn`, unless that is all."""
        encoder, source = self.training
        unnamed = [
            position
            for position, (first, *_) in enumerate(encoder.terms)
            if first.is_free_text and not (first.name in self.terms.named and self.settings.can_read_text)
        ]
        if 0 < len(unnamed) < len(encoder.terms):
            encoder, source = reencoded(without_terms(encoder, unnamed, FREE_TEXT), encoder, source)
        return fit(encoder, source, self.settings)

    @cached_property
    def automatic(self) -> NeighborModel:
        return fit(*self.training, self.automatic_settings)

    @cached_property
    def naive(self) -> NaiveForecasts | None:
        is_forecast = self.is_timed and not self.rows.n_classes
        return NaiveForecasts.of(self.encoder, self.rows) if is_forecast else None

    def predict(self, table: Table) -> dict[str, Floats]:
        return {
            "constant": constant_prediction(self.training[1].rows, table.n_rows, self.score == "mae"),
            "logistic" if self.rows.n_classes else "linear": self.linear.predict(table),
            "textbook": self.textbook.predict(table),
            "automatic": self.automatic.predict(table),
        }


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """Each model's predictions for rows that it did not learn from."""

    whole: ComparedModels  # of all the training rows
    truth: Truth
    predictions: dict[str, Floats]
    chosen: dict[str, Ints]  # each model's predicted classes, if there are classes
    weights: Floats
    units: Ints | None  # rows whose errors go together share a number
    unit: str  # what those are
    strata: Ints  # in time, each row's block
    ks: list[int]  # the textbook method's, in each fit
    n_learned: float  # the mean number of rows in a fit
    n_offered: int  # the rows that could have been scored
    n_folds: int  # 1 for a held-out share, and 0 for a test table

    def with_offsets(self, offsets: Floats) -> "HeldOutPredictions":
        """Add the offsets back to the truth and to every prediction. They are by row of the scored table."""
        added = offsets[self.truth.rows, None]
        responses = self.whole.terms.responses
        values = self.truth.values + added
        truth = Truth(names_of(responses), self.truth.rows, values, (), (responses[0].inverse,))
        return replace(self, truth=truth, predictions={m: p + added for m, p in self.predictions.items()})


def compared_models(
    terms: Terms, draft: Encoder, source: RowSource, settings: Settings, task: str | None, score: object
) -> ComparedModels:
    """Encode the rows once for all four models, none of which is fitted yet."""
    draft = learn_response(draft, source, task, settings.is_aggregated)
    terms, draft = _shared_formula(terms, draft, source.rows.table)
    score_name = read_score(score, bool(draft.response.classes))
    draft, source = read_responses(in_metric_order(draft, settings.metric), source)
    encoder, source = learn_encoder(with_free_text(draft, source), source)
    return ComparedModels(encoder, source.rows, terms, settings, score_name)


def predict_held_out(
    whole: ComparedModels,
    table: Table,
    folds: int | None,
    test: "Data | float | None",
    max_scored: int | None,
) -> HeldOutPredictions:
    """Predict the rows of `table` in folds, or a share of them, or the rows of a `test` table."""
    if not (max_scored is None or (isinstance(max_scored, Integral) and max_scored > 0)):
        raise bad_value("max_scored", max_scored, "is not a number of rows. Choose 1 or more.")
    seed = whole.settings.seed
    scored = table
    if test is None:
        held_out = _on_splits(whole, _cross_validation(whole.splitter, folds, seed), max_scored)
    elif isinstance(test, Real):
        held_out = _on_splits(whole, _hold_out(whole.splitter, float(test), seed))
    else:
        response = whole.encoder.response
        scored = as_table(
            test, kinds_to_read(dict(whole.encoder.kinds), response.variables, response.classes)
        )
        held_out = _on_test_table(whole, scored)
    offsets = _offsets_in(whole.terms, whole.encoder, table, scored)
    return held_out if offsets is None else held_out.with_offsets(offsets)


def _on_splits(whole: ComparedModels, splits: list[Split], limit: int | None = None) -> HeldOutPredictions:
    """Fit the models to each split, and predict its held-out rows, until `limit` rows are scored."""
    scored = whole.splitter.worth_scoring(splits, limit)
    parts = []
    ks = []
    with stage("Comparing", len(scored)) as advance:
        for learned, rows in scored:
            models = replace(whole, rows=whole.rows.take(learned), is_part=True)
            try:
                parts.append(models.predict(whole.encoder.table_of(whole.rows.take(rows))))
            except NearfitError as error:
                raise error.within(f"With {len(whole.rows) - len(learned):,} rows held out") from None
            if whole.naive:
                later = whole.rows.take(rows)
                parts[-1] |= whole.naive.predict(models.rows, later.matrix, np.asarray(later.times))
            ks.append(models.textbook.method.reach.k)
            advance(1)
    positions = np.concatenate([split.scored for split in scored])
    predictions = {model: np.concatenate([part[model] for part in parts]) for model in parts[0]}
    if whole.rows.n_classes and not whole.is_timed:
        # The commonest class of the other folds is the rarest of this one. With even classes, a guess
        # made afresh would be wrong up to every time, and any model would seem to beat it.
        predictions["constant"] = constant_prediction(whole.training[1].rows, len(positions))
    truth = training_truth(whole.encoder.response, whole.rows.take(positions))
    units = whole.splitter.units[positions] if whole.splitter.n_units < len(whole.rows) else None
    unit = "group"
    blocks = np.repeat(np.arange(len(scored)), [len(split.scored) for split in scored])
    if whole.is_timed and whole.rows.times is not None:
        units = periods(whole.rows.times[positions], PERIODS)
        unit = "period"
    return HeldOutPredictions(
        whole=whole,
        truth=truth,
        predictions=predictions,
        chosen=_chosen(models, predictions),
        weights=_by_class(whole.rows.relative_weights[positions], truth, whole.settings),
        units=units,
        unit="row" if units is None else unit,
        strata=blocks if whole.is_timed else np.zeros_like(blocks),
        ks=ks,
        n_learned=float(np.mean([len(split.learned) for split in scored])),
        n_offered=sum(len(split.scored) for split in splits),
        n_folds=len(splits),
    )


def _on_test_table(whole: ComparedModels, table: Table) -> HeldOutPredictions:
    """Predict a test table from all the training rows.

    The columns of weights, of groups and of times count if the table has them.
    """
    response = whole.encoder.response
    require_responses(response.variables, table)
    with stage("Comparing", 1):
        truth = read_truth(response.variables, response.actual(table), response.classes)
        weights = _by_class(_test_weights(table, response.weight_column, truth.rows), truth, whole.settings)
        predicted = whole.predict(table)
        if whole.naive and response.time_column is not None and response.time_column in table:
            times = read_times(table, response.time_column)
            predicted |= whole.naive.predict(whole.rows, whole.encoder.encode(table), times)
        predictions = {model: values[truth.rows] for model, values in predicted.items()}
    units = None
    unit = "row"
    if response.group_column is not None and response.group_column in table:
        units = as_categories(table[response.group_column]).codes[truth.rows].astype(np.int64)
        unit = "group"
    elif whole.is_timed and response.time_column is not None and response.time_column in table:
        spans = periods(read_times(table, response.time_column)[truth.rows], PERIODS)
        if len(np.unique(spans)) >= MIN_UNITS:  # or else the question is of these few times alone
            units = spans
            unit = "period"
    return HeldOutPredictions(
        whole=whole,
        truth=truth,
        predictions=predictions,
        chosen=_chosen(whole, predictions),
        weights=weights,
        units=units,
        unit=unit,
        strata=np.zeros(len(weights), np.int64),
        ks=[whole.textbook.method.reach.k],
        n_learned=len(whole.rows),
        n_offered=table.n_rows,
        n_folds=0,
    )


def _chosen(fitted: ComparedModels, predictions: dict[str, Floats]) -> dict[str, Ints]:
    """Return each model's predicted classes.

    Every model decides as the neighbours do: by the likeliest class, or the median of ordered ones.
    """
    return {
        model: fitted.textbook.decide(each) for model, each in predictions.items() if fitted.rows.n_classes
    }


def _by_class(weights: Floats, truth: Truth, settings: Settings) -> Floats:
    """Multiply the scored rows' weights by those of their classes.

    Errors must count as the classes do in the fits, or the constant guess would win for ignoring rare ones.
    """
    if settings.class_weight is None:
        return weights
    totals = np.bincount(truth.labels, weights, len(truth.classes)).astype(np.float64)
    return weights * class_weights(settings.class_weight, truth.classes, totals)[truth.labels]


def _test_weights(table: Table, name: str | None, rows: Ints) -> Floats:
    if name is None or name not in table:
        return np.ones(len(rows))
    is_used = np.isin(np.arange(table.n_rows), rows)
    weights = checked_weights(numbers_in(table[name], "real", name), is_used)[rows]
    if not weights.any():
        raise NearfitError(f"Every test row has weight 0 in {name!r}. Give some a positive weight.")
    return weights / weights.max()


def _cross_validation(splitter: Splitter, folds: object, seed: int) -> list[Split]:
    if folds is None:
        folds = _BLOCKS_IN_TIME if len(splitter.cutoffs) else _FOLDS
    if not isinstance(folds, Integral) or int(folds) < 2:
        raise bad_value("folds", folds, "is not a number of folds. Choose a whole number, 2 or more.")
    return _checked(splitter, splitter.folds(int(folds), seed), "Use more folds")


def _hold_out(splitter: Splitter, share: float, seed: int) -> list[Split]:
    if not 0 < share < 1:
        raise bad_value("test", share, "is not a share of the rows. Choose one between 0 and 1.")
    return _checked(splitter, [splitter.hold_out(share, seed)], "Choose a smaller test")


def _checked(splitter: Splitter, splits: list[Split], remedy: str) -> list[Split]:
    for split in splits:
        if (left := np.count_nonzero(np.bincount(splitter.units[split.learned]))) < _MIN_TRAINING:
            unit = "rows" if splitter.source.example.groups is None else "groups"
            total = splitter.n_units
            raise NearfitError(
                f"The split leaves {left} of {total:,} {unit} to learn from, "
                f"and tuning needs {_MIN_TRAINING}. "
                + (f"{remedy}, or supply more {unit}." if total > _MIN_TRAINING else f"Supply more {unit}.")
            )
    return splits


def _shared_formula(terms: Terms, draft: Encoder, table: Table) -> tuple[Terms, Encoder]:
    """Return the linear model's terms, and the neighbours' encoder."""
    if len(terms.responses) > 1:
        raise NearfitError("compare takes one response, not cbind(). Compare the models for each in turn.")
    pieces = dict.fromkeys(piece for term in draft.terms for piece in _for_neighbors(term, table))
    terms = replace(terms, terms=draft.terms)
    draft = replace(draft, terms=tuple(pieces))
    if not terms.offsets:
        return terms, draft
    if len(draft.response.classes) > 2:
        raise NearfitError("An offset() is for numbers or two classes. Make it a plain term.")
    if draft.response.classes:
        return terms, replace(draft, terms=(*draft.terms, *((offset,) for offset in terms.offsets)))
    terms = replace(terms, responses=draft.response.variables)
    offsets = " - ".join(each.source.removeprefix("offset") for each in terms.offsets)
    difference = Variable(f"I(({terms.responses[0].source}) - {offsets})").learn(table)
    return terms, replace(draft, response=replace(draft.response, variables=(difference,)))


def _offsets_in(terms: Terms, encoder: Encoder, training: Table, table: Table) -> Floats | None:
    """Return what `_shared_formula` takes from the response in each row of `table`."""
    if encoder.response.classes or not terms.offsets:
        return None
    offsets = [offset.learn(training) for offset in terms.offsets]
    return np.sum([numbers_in(each.evaluate(table)[0][1], "real", each.label) for each in offsets], axis=0)


def split_terms(terms: Terms, encoder: Encoder) -> list[str]:
    """Return the interactions that only the linear model has."""
    whole = set(map(key_of, encoder.terms))
    return [":".join(v.label for v in term) for term in terms.terms if key_of(term) not in whole]


def _for_neighbors(term: Term, table: Table) -> list[Term]:
    if len(term) == 1:
        return [term]
    columns = [column for variable in term for _, column in variable.evaluate(table)]
    is_product = len(columns) == len(term) and all(column.kind in ("real", "integer") for column in columns)
    return [term] if is_product else [(variable,) for variable in term]
