"""Four models learn from the same rows, and predict the same others."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.errors import NearfitError
from nearfit.formula import Terms
from nearfit.neighbors.fitting import fit
from nearfit.neighbors.model import NeighborModel
from nearfit.neighbors.problem import Problem, checked_weights
from nearfit.neighbors.settings import Settings, class_weights
from nearfit.runtime.progress import stage
from nearfit.tables.columns import as_categories, numbers_in
from nearfit.tables.table import Table
from nearfit.validation.baselines import LinearBaseline, LogisticBaseline, constant_guess
from nearfit.validation.truth import Truth, read_truth, require_responses, training_truth


@dataclass(frozen=True, eq=False)
class Contestants:
    """The models of one set of training rows, each fitted when it is first needed."""

    problem: Problem
    terms: Terms  # of the linear model
    settings: Settings  # of the textbook method, but its class weights are everyone's

    @cached_property
    def weighed(self) -> Problem:
        return replace(self.problem, training=self.settings.weigh_classes(self.problem.training))

    @cached_property
    def linear(self) -> LinearBaseline | LogisticBaseline:
        return (LogisticBaseline if self.problem.training.classes else LinearBaseline)(
            self.weighed, self.terms
        )

    @cached_property
    def textbook(self) -> NeighborModel:
        return fit(self.problem, self.settings)

    @cached_property
    def automatic(self) -> NeighborModel:
        return fit(self.problem, Settings.read(class_weight=self.settings.class_weight))

    def predict(self, table: Table) -> dict[str, Floats]:
        training = self.weighed.training
        return {
            "constant": constant_guess(training.sample, table.n_rows),
            "logistic" if training.classes else "linear": self.linear.predict(table),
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
    groups: Codes | None
    ks: list[int]  # the textbook method's, in each fit
    n_learned: float  # the mean number of rows in a fit
    n_offered: int  # the rows that could have been scored
    n_folds: int  # 1 for a held-out share, and 0 for a test table


def on_splits(whole: Contestants, held_out: list[Ints], scored: list[Ints]) -> Contest:
    """Each of `scored` is all or part of the same entry in `held_out`."""
    training, parts, ks, sizes = whole.problem.training, [], [], []
    with stage("Comparing", len(scored)) as advance:
        for out, rows in zip(held_out, scored):
            rest = np.delete(np.arange(len(training.rows)), out)
            contestants = replace(whole, problem=whole.problem.take(rest))
            try:
                parts.append(contestants.predict(training.table.take(rows)))
            except NearfitError as error:
                raise NearfitError(f"With {len(out):,} rows held out: {error}") from None
            ks.append(contestants.textbook.views[0].k)
            sizes.append(len(rest))
            advance(1)
    rows = np.concatenate(scored)
    predictions = {model: np.concatenate([part[model] for part in parts]) for model in parts[0]}
    if training.classes:
        # The commonest class of the other folds is the rarest of this one. With even classes, a guess
        # made afresh would be wrong up to every time, and any model would seem to beat it.
        predictions["constant"] = constant_guess(whole.weighed.training.sample, len(rows))
    truth = training_truth(whole.problem, rows)
    return Contest(
        whole,
        truth,
        predictions,
        _by_class(training.sample.weights[rows], truth, whole.settings),
        None if training.groups is None else training.groups[rows],
        ks,
        float(np.mean(sizes)),
        sum(map(len, held_out)),
        len(held_out),
    )


def on_test_table(whole: Contestants, table: Table) -> Contest:
    """The columns of weights and of groups count if the table has them."""
    origin, training = whole.problem.origin, whole.problem.training
    require_responses(origin.responses, table)
    with stage("Comparing", 1):
        truth = read_truth(origin.responses, whole.textbook.actual(table), training.classes)
        weights = _by_class(_test_weights(table, origin.weight_column, truth.rows), truth, whole.settings)
        predictions = {model: values[truth.rows] for model, values in whole.predict(table).items()}
    groups = None
    if origin.group_column is not None and origin.group_column in table:
        groups = as_categories(table[origin.group_column]).codes[truth.rows]
    ks = [whole.textbook.views[0].k]
    return Contest(whole, truth, predictions, weights, groups, ks, len(training.rows), table.n_rows, 0)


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
