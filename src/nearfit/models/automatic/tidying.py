"""The rows that the automatic model learns from, in a form that depends on their content alone.

Learning amplifies rounding, so it must add the same numbers in the same order whatever it is given.
"""

from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset, evenly
from nearfit.data.encoder import Encoder
from nearfit.data.folds import by_first_appearance
from nearfit.neighbors.local import LocalCurve
from nearfit.neighbors.transform import Transform


class Tidy:
    """Rows and columns in their content's order, with levels and classes numbered as they then appear."""

    def __init__(self, sample: Dataset, encoder: Encoder, n_rows: int) -> None:
        order = sample.content_order
        self.columns = _in_blocks(order.columns, encoder)
        self.owners = _owners(order.twins, encoder)[self.columns]
        picked = thinned(sample, n_rows, order.rows)
        matrix, n_numbers = picked.matrix.take(self.columns, axis=1), len(self.columns) - len(sample.n_levels)
        n_levels = tuple(sample.n_levels[j - n_numbers] for j in self.columns[n_numbers:])
        self._codes: dict[int, Ints] = {}  # by column, the old code for each new one
        for j, count in enumerate(n_levels, n_numbers):
            matrix[:, j], self._codes[j] = _renumbered(matrix[:, j].astype(np.int64), count)
        self.sample = replace(
            Dataset.of_arrays(matrix, _targets(picked), sample.n_classes),
            weights=_weights(picked),
            groups=picked.groups,
            n_levels=n_levels,
        )

    def restored(self, curve: LocalCurve, axes: Transform) -> LocalCurve:
        """For the columns and levels as they were given, and the axes of all the rows."""
        terms = zip(curve.basis.columns.tolist(), curve.basis.levels)
        levels = [self._codes[j][int(level)] if j in self._codes else level for j, level in terms]
        columns = self.columns[curve.basis.columns]
        return replace(
            curve,
            basis=curve.basis._replace(
                columns=columns, levels=np.array(levels, np.float64), scale=axes.scale[columns]
            ),
        )


def thinned(sample: Dataset, count: int, order: Ints | None = None) -> Dataset:
    rows = evenly(len(sample), count)
    few = sample.take(rows if order is None else order[rows])
    return few if few.groups is None or len(np.unique(few.groups)) > 1 else replace(few, groups=None)


def _in_blocks(columns: Ints, encoder: Encoder) -> Ints:
    """Numbers, then flags, then codes. Flags are often alike, so they go by the order of their numbers."""
    n_numbers, n_flags = len(encoder.numbers), len(encoder.flagged)
    numbers, codes = columns[columns < n_numbers], columns[columns >= n_numbers + n_flags]
    flags = {feature: j for j, feature in enumerate(encoder.flagged, n_numbers)}
    features = encoder.owners[numbers].tolist()
    return np.array([*numbers, *(flags[feature] for feature in features if feature in flags), *codes])


def _owners(twins: Ints, encoder: Encoder) -> Ints:
    """Equal for columns that must share a weight: a number and its flag, and twins, as no order is fair."""
    by_feature = np.zeros(len(encoder.features), np.int64)
    np.add.at(by_feature, encoder.owners, twins)
    return by_feature[encoder.owners]


def _renumbered(codes: Ints, n_levels: int) -> tuple[Ints, Ints]:
    """The codes by first appearance, and the old code for each new one."""
    first_rows = np.full(n_levels, len(codes))
    np.minimum.at(first_rows, codes, np.arange(len(codes)))
    old = np.argsort(first_rows, kind="stable")
    return np.argsort(old)[codes], old


def _targets(sample: Dataset) -> Floats:
    if sample.n_classes:
        return by_first_appearance(sample.labels)[:, None].astype(np.float64)
    # Below 1, and exactly so by a power of two, their squares neither overflow nor vanish.
    return np.ldexp(sample.targets, -np.frexp(np.abs(sample.targets).max(axis=0))[1])


def _weights(sample: Dataset) -> Floats:
    """Coarse, so that scaling them all changes no bit."""
    return (sample.weights / sample.weights.max()).astype(np.float32).clip(1e-30).astype(np.float64)
