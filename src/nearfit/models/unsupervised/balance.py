"""How alike the treated rows and the controls are, before and after matching, as R's MatchIt reports it."""

from collections.abc import Iterator

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.encoder import Encoder
from nearfit.models.unsupervised.matching import Matches
from nearfit.tables.columns import level_text

COLUMNS = ("treated_before", "control_before", "smd_before", "treated_after", "control_after", "smd_after")


def balance(encoder: Encoder, treated: Floats, controls: Floats, found: Matches) -> dict[str, list | Floats]:
    """Means, and their difference in standard deviations of all the treated rows, for each number and level.

    After matching, a treated row counts once, and its controls count once between them.
    """
    counts = np.bincount(found.treated, minlength=len(treated))
    weights = np.bincount(found.controls, 1 / counts[found.treated], len(controls))
    groups: list[tuple[Floats, np.ndarray]] = [(rows, np.ones(len(rows))) for rows in (treated, controls)]
    groups += [(treated, 1.0 * (counts > 0)), (controls, weights)]
    labels, parts = [], []
    with np.errstate(all="ignore"):  # with no pair, or no spread, there is no figure
        for j, names, is_coded in _columns(encoder):
            means = np.array([_means(rows[:, j], mass, len(names) * is_coded) for rows, mass in groups])
            if is_coded:
                spread = np.sqrt(means[0] * (1 - means[0]))
                spread = np.where(spread > 0, spread, np.sqrt(means[1] * (1 - means[1]) / 2))
            else:
                spread = _spread(treated[:, j], controls[:, j])
            before, after = (np.where(a == b, 0, (a - b) / spread) for a, b in (means[:2], means[2:]))
            labels += names
            parts.append(np.array([*means[:2], before, *means[2:], after]))
    return {"term": labels} | dict(zip(COLUMNS, np.hstack(parts)))


def _columns(encoder: Encoder) -> Iterator[tuple[int, list[str], bool]]:
    """Those of the matrix, in the formula's order, each with the labels of its lines."""
    part = 0
    for j in np.argsort(encoder.owners, kind="stable").tolist():
        feature = encoder.features[encoder.owners[j]]
        if feature.is_coded:
            levels = [*map(level_text, feature.levels), *["missing"] * feature.has_missing]
            yield j, [f"{feature.label}: {level}" for level in levels], True
        else:
            part = part + 1 if feature.continues else 1
            suffix = ": missing" if j >= len(encoder.numbers) else f"[{part}]" * (feature.kind == "vector")
            yield j, [feature.label + suffix], False


def _means(values: Floats, mass: Floats, n_levels: int) -> Floats:
    """The mean, or each level's share."""
    if not n_levels:
        return np.array([values[0] + (values - values[0]) @ mass / mass.sum()])
    is_seen = values >= 0
    return np.bincount(values[is_seen].astype(np.int64), mass[is_seen], n_levels) / mass.sum()


def _spread(treated: Floats, controls: Floats) -> Floats:
    """Where the treated rows have none, it is pooled with the controls'."""
    ddof = int(not (np.isin(treated, (0, 1)).all() and np.isin(controls, (0, 1)).all()))
    own, other = (np.var(x - x[0]) * len(x) / max(len(x) - ddof, 1) for x in (treated, controls))
    return np.sqrt(own or other / 2)
