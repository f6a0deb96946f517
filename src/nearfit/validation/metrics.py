"""How well predictions match the truth, by scikit-learn's metrics. NaN marks one that is undefined."""

from dataclasses import dataclass

import numpy as np
from sklearn import metrics

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.tables.columns import Label
from nearfit.validation.smoothing import Curve
from nearfit.validation.truth import Truth


@dataclass(frozen=True, eq=False)
class NumberScores:
    """Each metric has an entry for each target."""

    targets: tuple[str, ...]
    actual: Floats
    predicted: Floats
    mse: Floats
    rmse: Floats
    mae: Floats
    r2: Floats
    mape: Floats  # as a fraction
    n_zeros: Ints


@dataclass(frozen=True, eq=False)
class ClassScores:
    """Each array has an entry for each class that occurs or is predicted."""

    classes: tuple[Label, ...]
    unseen: tuple[Label, ...]  # the classes that training lacked
    confusion: Ints  # (actual, predicted), in rows
    accuracy: float
    precision: Floats
    recall: Floats
    f1: Floats
    auc: Floats
    roc: dict[Label, Curve]  # each class against the rest, where the rows have both
    positive: Label | None  # the second of a model's two classes

    @property
    def means(self) -> dict[str, float]:
        """Every class counts alike. As in scikit-learn, an undefined precision or recall counts as 0."""
        means = {name: np.nan_to_num(getattr(self, name)).mean() for name in ("precision", "recall", "f1")}
        means["auc"] = np.nanmean(self.auc) if self.roc else np.nan
        return {name: float(mean) for name, mean in means.items()}

    @property
    def overall(self) -> dict[str, float]:
        """The positive class's figures if there is one, as in scikit-learn, and otherwise the means."""
        if self.positive is None:
            return self.means
        by_class = {name: dict(zip(self.classes, getattr(self, name))) for name in self.means}
        return {name: float(values.get(self.positive, np.nan)) for name, values in by_class.items()}


Scores = NumberScores | ClassScores


def score(truth: Truth, predicted: Floats, weights: Floats | None = None) -> Scores:
    """`predicted` has a row for each of the truth's, and a column for each target or class of training."""
    if len(faults := np.flatnonzero(~np.isfinite(predicted).all(axis=1))):
        raise NearfitError(
            f"The prediction for test row {truth.rows[faults[0]]} is infinite, so it cannot be scored. "
            "Look in that row for a huge value, the log of 0 or a division by 0, and correct or remove it."
        )
    return (_score_classes if truth.classes else _score_numbers)(truth, predicted, weights)


def _score_numbers(truth: Truth, predicted: Floats, weights: Floats | None) -> NumberScores:
    actual, options = truth.values, {"sample_weight": weights, "multioutput": "raw_values"}
    mse = metrics.mean_squared_error(actual, predicted, **options)
    mae = metrics.mean_absolute_error(actual, predicted, **options)
    # scikit-learn makes up a value for each of these two where it has none.
    amounts, guesses = actual.copy(), predicted.copy()  # a percentage of a logarithm would mean nothing
    for t, inverse in enumerate(truth.inverses):
        if inverse:
            amounts[:, t], guesses[:, t] = np.nan_to_num([inverse(actual[:, t]), inverse(predicted[:, t])])
    varies, n_zeros = np.ptp(actual, axis=0) > 0, (amounts == 0).sum(axis=0)
    r2 = np.where(varies, metrics.r2_score(actual, predicted, **options) if varies.any() else 0, np.nan)
    mape = np.where(n_zeros, np.nan, metrics.mean_absolute_percentage_error(amounts, guesses, **options))
    return NumberScores(truth.names, actual, predicted, mse, np.sqrt(mse), mae, r2, mape, n_zeros)


def _score_classes(truth: Truth, probabilities: Floats, weights: Floats | None) -> ClassScores:
    actual, predicted, n_known = truth.labels, probabilities.argmax(axis=1), probabilities.shape[1]
    present = np.union1d(actual, predicted)
    classes = tuple(truth.classes[label] for label in present)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        actual, predicted, labels=present, average=None, sample_weight=weights, zero_division=np.nan
    )
    roc, is_weighted = {}, slice(None) if weights is None else weights > 0
    for label in present:
        is_it = actual == label
        if is_it[is_weighted].any() and not is_it[is_weighted].all():
            chances = probabilities[:, label] if label < n_known else np.zeros(len(actual))
            roc[truth.classes[label]] = Curve(*metrics.roc_curve(is_it, chances, sample_weight=weights)[:2])
    is_lone = len(present) == 1  # which scikit-learn warns of
    return ClassScores(
        classes,
        truth.classes[n_known:],
        np.array([[len(actual)]]) if is_lone else metrics.confusion_matrix(actual, predicted, labels=present),
        float(metrics.accuracy_score(actual, predicted, sample_weight=weights)),
        precision,
        recall,
        f1,
        np.array([metrics.auc(*roc[label]) if label in roc else np.nan for label in classes]),
        roc,
        truth.classes[1] if len(truth.classes) == n_known == 2 else None,
    )
