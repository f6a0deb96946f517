"""Transforms turn encoded rows into points, among which every distance is a plain p-norm.

That is all that the search knows how to measure. The textbook method scales the columns and lets a `Metric`
embed them (`ScaledTransform`). The automatic model learns its points (`models.automatic.network.Embedding`).
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Singles
from nearfit.options import Choice
from nearfit.runtime.devices import check_power
from nearfit.search.searcher import Norm, Searcher


class Transform(ABC):
    """A map from encoded rows to points, with the norm that measures between those points."""

    @property
    @abstractmethod
    def norm(self) -> Norm:
        """How the search measures between points."""

    @abstractmethod
    def points(self, matrix: Floats) -> Floats:
        """Return a point for each row. Equal rows give equal points, whatever their batch."""

    def points_and_outputs(self, matrix: Floats) -> tuple[Floats, Singles]:
        """Return the points, and whatever else the transform computes for each row on the way."""
        return self.points(matrix), np.empty((matrix.shape[0], 0), np.float32)

    def simplified(self, matrix: Floats) -> Floats:
        """Return the rows without the differences that neither points nor outputs depend on."""
        return matrix

    def distances(self, norms: Floats) -> Floats:
        """Turn the norms that the search found into the distances that users are shown."""
        return norms

    @property
    def rounding(self) -> float:
        """How far rounding, in the rows and in `points`, may move a point."""
        return 0.0

    def check_device(self) -> None:
        """Refuse a transform whose points the device in force cannot search."""
        check_power(self.norm.power, "this metric")

    def searcher(self, points: Floats, groups: Codes | None = None) -> Searcher:
        """Return an exact search among these points."""
        return Searcher(points, self.norm, groups)

    @cached_property
    def token(self) -> str:
        """A key that stands for this very transform, also in another process."""
        return os.urandom(16).hex()


class Whitening(NamedTuple):
    """The linear map that makes the Mahalanobis distance Euclidean."""

    centre: Floats
    matrix: Floats
    rounding: float


@dataclass(frozen=True, eq=False)
class ScaledTransform(Transform):
    """The textbook method's transform, in which a number counts as (x − centre) × scale.

    The numbers are followed by one column of codes for each entry of `n_levels`. The metric never sees the
    `keys`, which are the columns that restrictions compare.
    """

    metric: "Metric"
    centre: Floats
    scale: Floats
    n_levels: tuple[int, ...] = ()
    whitening: Whitening | None = None  # for a metric that learns from the rows
    keys: tuple[int, ...] = ()

    @classmethod
    def plain(cls, metric: "Metric", width: int) -> "ScaledTransform":
        """Return the transform that leaves `width` columns of numbers unscaled."""
        return cls(metric, np.zeros(width), np.ones(width))

    @property
    def n_numbers(self) -> int:
        return len(self.scale) - len(self.n_levels)

    @cached_property
    def norm(self) -> Norm:
        return self.metric.norm(self.measured)

    def points(self, matrix: Floats) -> Floats:
        return self.metric.points(self.measured, self.without_keys(matrix))

    def distances(self, norms: Floats) -> Floats:
        return self.metric.distances(self.measured, norms)

    @cached_property
    def rounding(self) -> float:
        return self.metric.rounding(self.measured)

    def fitted(self, rows: Floats) -> "ScaledTransform":
        """Add what the metric learns from the rows, and refuse columns that do not suit it."""
        self.check_device()
        return replace(self, whitening=self.metric.fitted(self.measured, self.without_keys(rows)).whitening)

    def check_device(self) -> None:
        check_power(self.metric.power, f"the {self.metric} metric")

    @property
    def measured(self) -> "ScaledTransform":
        """This is the same transform for rows that have no keys."""
        if not self.keys:
            return self
        return replace(
            self, centre=self.without_keys(self.centre), scale=self.without_keys(self.scale), keys=()
        )

    def without_keys(self, matrix: Floats) -> Floats:
        """Return the columns that distance is measured by."""
        if not self.keys:
            return matrix
        return matrix.take(np.delete(np.arange(len(self.scale)), self.keys), axis=-1)


class Metric(Choice):
    """A user's choice of distance. Unless a subclass says otherwise, it is a p-norm of scaled differences."""

    power: ClassVar[float] = 2.0
    scaling: ClassVar[str] = "standard"  # what scale="auto" means
    ignores_constants: ClassVar[bool] = True
    learns_from_rows: ClassVar[bool] = False
    has_bounds: ClassVar[bool] = False  # on the values that it takes

    def column_order(self, names: Sequence[str]) -> list[int]:
        """Return the order in which the metric needs the columns with these names."""
        return list(range(len(names)))

    def fitted(self, scaled: ScaledTransform, rows: Floats) -> ScaledTransform:
        """Add what the metric learns from the rows, and refuse columns that do not suit it."""
        return scaled

    def norm(self, transform: ScaledTransform) -> Norm:
        scale = transform.scale.copy()
        if transform.n_levels:  # unequal codes stand for two unequal dummies
            scale[transform.n_numbers :] *= 2 ** (1 / self.power)
        return Norm(scale, transform.n_numbers, self.power)

    def points(self, transform: ScaledTransform, matrix: Floats) -> Floats:
        return matrix

    def distances(self, transform: ScaledTransform, norms: Floats) -> Floats:
        return norms

    def rounding(self, transform: ScaledTransform) -> float:
        return 0.0
