"""The neighbours' matrix as predictors for a linear model, so that both can predict every row.

Missing numbers are already the median and a flag. What is left to decide is how levels enter.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.columns import level_text
from nearfit.data.folds import make_folds
from nearfit.neighbors.sample import Sample
from nearfit.neighbors.training import Training

MAX_DUMMIES = 50
_PRIOR_ROWS, _FOLDS, _MAX_OUTPUTS = 5, 5, 20


@dataclass(frozen=True, eq=False)
class Predictors:
    """`lookups` gives, for a matrix column of levels, each level's values, and last an unseen level's."""

    names: tuple[str, ...]
    lookups: dict[int, Floats]

    def of(self, matrix: Floats) -> list[Floats]:
        return [column for j, values in enumerate(matrix.T) for column in self._expand(j, values)]

    def _expand(self, position: int, values: Floats) -> Floats:
        if position not in self.lookups:
            return values[None]
        return self.lookups[position][:, np.maximum(_codes(values), -1)]


def learn_predictors(training: Training) -> tuple[Predictors, list[Floats]]:
    """The recipe for new rows, and the columns of the training rows."""
    sample, names, lookups, columns = training.sample, [], {}, []
    for position, (label, levels) in enumerate(_matrix_columns(training)):
        values = sample.matrix[:, position]
        if not levels:
            names.append(label)
            columns.append(values)
        elif len(levels) <= MAX_DUMMIES:
            names += [label + level for level in levels[1:]]
            lookups[position] = _dummies(_codes(values), len(levels), sample.weights)
            columns += list(lookups[position][:, _codes(values)])
        else:
            lookups[position], means = _mean_outcomes(_codes(values), len(levels), sample)
            names += [f"{label}.mean{i + 1 if len(means) > 1 else ''}" for i in range(len(means))]
            columns += list(means)
    return Predictors(tuple(names), lookups), columns


def many_levelled(training: Training) -> list[str]:
    return [label for label, levels in _matrix_columns(training) if len(levels) > MAX_DUMMIES]


def _matrix_columns(training: Training) -> Iterator[tuple[str, list[str]]]:
    """Each column's label, and its levels if it has any."""
    encoding, features = training.encoding, training.encoding.features
    for feature in (features[i] for i in encoding.numbers):
        # Too many ordered levels for dummies can enter by their rank.
        yield feature.label, [*map(level_text, feature.levels)] * (len(feature.levels) <= MAX_DUMMIES)
    for feature in (features[i] for i in encoding.flagged):
        yield f"{feature.label}.missing", []
    for feature in (features[i] for i in encoding.coded):
        yield feature.label, [*map(level_text, feature.levels), *[".missing"] * feature.has_missing]


def _codes(values: Floats) -> Ints:
    return values.astype(np.int64)


def _dummies(codes: Ints, n_levels: int, weights: Floats) -> Floats:
    """Treatment contrasts. A level that no training row has gets the average row's effect."""
    shares = np.bincount(codes, weights, n_levels + 1) / weights.sum()
    return np.where(shares > 0, np.eye(n_levels, n_levels + 1), shares[:-1, None])[1:]


def _mean_outcomes(codes: Ints, n_levels: int, sample: Sample) -> tuple[Floats, Floats]:
    """Each level's mean response, shrunk to the overall mean; and the same for each training row.

    A row's own value comes from other folds. Otherwise a rare level would merely repeat the response.
    """
    outcomes = sample.targets.T
    if sample.n_classes:
        commonest = np.argsort(-np.bincount(sample.labels), kind="stable")
        outcomes = 1.0 * (sample.labels == commonest[: min(sample.n_classes - 1, _MAX_OUTPUTS), None])
    order, folds = sample.content_order[0], np.empty(len(sample), np.int64)
    folds[order] = make_folds(
        len(order), _FOLDS, groups=None if sample.groups is None else sample.groups[order]
    )
    overall = np.average(outcomes, axis=1, weights=sample.weights)[:, None]

    def means(weights: Floats) -> Floats:
        sums = [np.bincount(codes, weights * deviations, n_levels + 1) for deviations in outcomes - overall]
        sizes = np.bincount(codes, weights, n_levels + 1) + _PRIOR_ROWS * sample.weights.mean()
        return overall + np.reshape(sums, (len(outcomes), n_levels + 1)) / sizes

    held_out = np.empty(outcomes.shape)
    for fold in range(_FOLDS):
        held_out[:, folds == fold] = means(sample.weights * (folds != fold))[:, codes[folds == fold]]
    return means(sample.weights), held_out
