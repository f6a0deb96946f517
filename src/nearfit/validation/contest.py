"""Four models learn from the same rows, and predict the same others."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.reading import learn_encoder, weigh_classes
from nearfit.data.response import checked_weights, class_weights
from nearfit.data.source import InMemory, RowSource
from nearfit.data.splitter import Split, Splitter
from nearfit.errors import NearfitError
from nearfit.formula import Terms
from nearfit.models.fitting import fit
from nearfit.models.knn import NeighborModel
from nearfit.models.settings import Settings
from nearfit.runtime.progress import stage
from nearfit.tables.columns import as_categories, numbers_in
from nearfit.tables.table import Table
from nearfit.validation.baselines import LinearBaseline, LogisticBaseline, constant_guess
from nearfit.validation.truth import Truth, read_truth, require_responses, training_truth


@dataclass(frozen=True, eq=False)
class Contestants:
    """The models of one set of training rows, each fitted when it is first needed."""

    encoder: Encoder
    rows: Dataset  # without class weights, which each fold sets afresh
    terms: Terms  # of the linear model
    settings: Settings  # of the textbook method, but its class weights are everyone's
    is_part: bool = False  # of the rows that the encoder was learned from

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

    @cached_property
    def linear(self) -> LinearBaseline | LogisticBaseline:
        encoder, source = self.training
        return (LogisticBaseline if self.rows.n_classes else LinearBaseline)(encoder, source.rows, self.terms)

    @cached_property
    def textbook(self) -> NeighborModel:
        return fit(*self.training, self.settings)

    @cached_property
    def automatic(self) -> NeighborModel:
        return fit(*self.training, Settings.read())

    def predict(self, table: Table) -> dict[str, Floats]:
        return {
            "constant": constant_guess(self.training[1].rows, table.n_rows),
            "logistic" if self.rows.n_classes else "linear": self.linear.predict(table),
            "textbook": self.textbook.predict(table),
            "automatic": self.automatic.predict(table),
        }


@dataclass(frozen=True, eq=False)
class Contest:
    """Each model's predictions for rows that it did not learn from."""

    whole: Contestants  # of all the training rows
    truth: Truth
    predictions: dict[str, Floats]
    weights: Floats
    groups: Ints | None
    ks: list[int]  # the textbook method's, in each fit
    n_learned: float  # the mean number of rows in a fit
    n_offered: int  # the rows that could have been scored
    n_folds: int  # 1 for a held-out share, and 0 for a test table


def on_splits(whole: Contestants, splits: list[Split], limit: int | None = None) -> Contest:
    """Scores up to `limit` rows."""
    scored, parts, ks = whole.splitter.worth_scoring(splits, limit), [], []
    with stage("Comparing", len(scored)) as advance:
        for learned, rows in scored:
            contestants = replace(whole, rows=whole.rows.take(learned), is_part=True)
            try:
                parts.append(contestants.predict(whole.encoder.table_of(whole.rows.take(rows))))
            except NearfitError as error:
                raise error.within(f"With {len(whole.rows) - len(learned):,} rows held out") from None
            ks.append(contestants.textbook.blend.views[0].k)
            advance(1)
    positions = np.concatenate([split.scored for split in scored])
    predictions = {model: np.concatenate([part[model] for part in parts]) for model in parts[0]}
    if whole.rows.n_classes:
        # The commonest class of the other folds is the rarest of this one. With even classes, a guess
        # made afresh would be wrong up to every time, and any model would seem to beat it.
        predictions["constant"] = constant_guess(whole.training[1].rows, len(positions))
    truth = training_truth(whole.encoder.response, whole.rows.take(positions))
    return Contest(
        whole,
        truth,
        predictions,
        _by_class(whole.rows.relative_weights[positions], truth, whole.settings),
        None if whole.splitter.n_units == len(whole.rows) else whole.splitter.units[positions],
        ks,
        float(np.mean([len(split.learned) for split in scored])),
        sum(len(split.scored) for split in splits),
        len(splits),
    )


def on_test_table(whole: Contestants, table: Table) -> Contest:
    """The columns of weights and of groups count if the table has them."""
    response = whole.encoder.response
    require_responses(response.variables, table)
    with stage("Comparing", 1):
        truth = read_truth(response.variables, response.actual(table), response.classes)
        weights = _by_class(_test_weights(table, response.weight_column, truth.rows), truth, whole.settings)
        predictions = {model: values[truth.rows] for model, values in whole.predict(table).items()}
    groups = None
    if response.group_column is not None and response.group_column in table:
        groups = as_categories(table[response.group_column]).codes[truth.rows].astype(np.int64)
    ks = [whole.textbook.blend.views[0].k]
    return Contest(whole, truth, predictions, weights, groups, ks, len(whole.rows), table.n_rows, 0)


def _by_class(weights: Floats, truth: Truth, settings: Settings) -> Floats:
    """Errors count as the classes do in the fits, or the constant guess would win for ignoring rare ones."""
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
