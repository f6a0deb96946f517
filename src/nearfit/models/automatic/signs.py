"""Signs: columns whose adjustments must go in a direction that the user states.

Such a column reaches the estimates only through its curve in the additive model, never through a network's
hidden units, so its adjustment depends on its own two values alone. That curve is made monotone by isotonic
regression. The column still counts in the embeddings, and so in choosing comparables.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import isotonic_regression

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder, evaluate_term, source_columns
from nearfit.data.timeline import CALENDAR_FUNCTIONS
from nearfit.errors import NearfitError, suggest, typed
from nearfit.tables.columns import Numbers

# Calendar terms have adjustments of their own, which a date's sign does not bind.
_CALENDAR_CALLS = tuple(f"{function}(" for function in CALENDAR_FUNCTIONS)


def directions_of(signs: Sequence[tuple[str, int]], encoder: Encoder, sample: Dataset) -> Ints:
    """Return for each column of the matrix whether the estimate must rise (1) or fall (−1) with it, or 0.

    A sign for `area` binds `log(area)` too, and binds `I(1 / area)` the other way.
    """
    directions = np.zeros(sample.matrix.shape[1], np.int64)
    if signs and sample.n_classes > 2:
        raise _refusal(
            signs[0][0], f"but there are {sample.n_classes} classes. Signs are for numbers or two classes."
        )
    predictors = np.flatnonzero(encoder.is_predictor)
    for name, sign in signs:
        features = (encoder.features[i] for i in encoder.owners[predictors])
        columns = [
            (j, feature)
            for j, feature in zip(predictors.tolist(), features)
            if name == feature.label or name in source_columns([encoder.terms[feature.term]])
        ]
        if not columns:
            known = source_columns([encoder.terms[term] for term in encoder.terms_of_columns[predictors]])
            raise _refusal(name, f"which is no predictor. {suggest(name, known)}")
        for j, feature in columns:
            if feature.label.startswith(_CALENDAR_CALLS) and feature.label != name:
                continue
            if feature.is_coded or feature.kind == "vector":
                raise _refusal(name, "which is not a number, and so has no direction. Leave its sign out.")
            if j < len(encoder.numbers):  # and not its flag
                directions[j] = sign * (1 if name == feature.label else _direction(name, j, encoder, sample))
    return directions


def monotone(effects: Floats, shares: Floats, direction: int) -> Floats:
    """Return the curve at a column's knots that is nearest to `effects`, and never goes the wrong way."""
    return isotonic_regression(effects, weights=shares + 1e-12, increasing=direction > 0).x


def _direction(name: str, j: int, encoder: Encoder, sample: Dataset) -> int:
    """Return whether column j of the matrix rises or falls with the user's column. It must do one."""
    feature = encoder.features[encoder.owners[j]]
    term, table = encoder.terms[feature.term], encoder.table_of(sample)
    given = table.any_column(name)
    if source_columns([term]) == (name,) and isinstance(given, Numbers):
        is_present = ~(given.missing | evaluate_term(term, table)[0][1].missing)
        steps = np.diff(sample.matrix[is_present, j][np.argsort(given.values[is_present])])
        if (steps >= 0).all() or (steps <= 0).all():
            return 1 if (steps >= 0).all() else -1
    raise _refusal(
        name, f"but the term {feature.label} does not simply rise or fall with it. Leave one of them out."
    )


def _refusal(name: str, fault: str) -> NearfitError:
    return NearfitError(f"{typed('signs')} has {name!r}, {fault}", option="signs", column=name)
