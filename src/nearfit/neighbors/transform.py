"""From encoded rows to points, among which a distance is a plain p-norm."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Codes, Floats, Singles
from nearfit.options import Choice
from nearfit.search.searcher import Norm, Searcher


class Whitening(NamedTuple):
    centre: Floats
    matrix: Floats
    rounding: float


@dataclass(frozen=True, eq=False)
class Transform:
    """Numbers count as (x − centre) × scale, and are followed by columns of codes with so many levels.

    A subclass may place the rows in another way, by replacing the members from `norm` on.
    """

    metric: "Metric"
    centre: Floats
    scale: Floats
    n_levels: tuple[int, ...] = ()
    whitening: Whitening | None = None  # for a metric that learns from the rows

    @classmethod
    def plain(cls, metric: "Metric", width: int) -> "Transform":
        return cls(metric, np.zeros(width), np.ones(width))

    @property
    def n_numbers(self) -> int:
        return len(self.scale) - len(self.n_levels)

    @cached_property
    def token(self) -> str:
        """Stands for this very transform, also in another process."""
        return os.urandom(16).hex()

    @cached_property
    def norm(self) -> Norm:
        """How the search measures between points."""
        return self.metric.norm(self)

    def points(self, matrix: Floats) -> Floats:
        """Equal rows give equal points, whatever their batch."""
        return self.metric.points(self, matrix)

    def searcher(self, points: Floats, groups: Codes | None = None) -> Searcher:
        return Searcher(points, self.norm, groups)

    def place(self, matrix: Floats) -> tuple[Floats, Singles]:
        """The points, and for each row the traits that rules want beside them, if any."""
        return self.points(matrix), np.empty((len(matrix), 0), np.float32)

    def simplified(self, matrix: Floats) -> Floats:
        """Without the differences between rows that no point or rule heeds."""
        return matrix

    def is_beyond(self, matrix: Floats) -> Bools:
        """Which rows are far from the training rows in a way that their points do not show."""
        return np.zeros(len(matrix), bool)

    def distances(self, norms: Floats) -> Floats:
        """What users are shown, from what the search found."""
        return self.metric.distances(self, norms)

    @cached_property
    def rounding(self) -> float:
        """How far rounding, in the rows and in `points`, may move a point."""
        return self.metric.rounding(self)


class Metric(Choice):
    """A user's choice of distance. As it stands, the p-norm of the scaled differences."""

    power: ClassVar[float] = 2.0
    scaling: ClassVar[str] = "standard"  # what scale="auto" means
    ignores_constants: ClassVar[bool] = True
    learns_from_rows: ClassVar[bool] = False
    has_bounds: ClassVar[bool] = False  # on the values that it takes

    def column_order(self, names: Sequence[str]) -> list[int]:
        return list(range(len(names)))

    def fitted(self, scaled: Transform, rows: Floats) -> Transform:
        """Refuses columns that do not suit it."""
        return scaled

    def norm(self, transform: Transform) -> Norm:
        scale = transform.scale.copy()
        if transform.n_levels:  # unequal codes stand for two unequal dummies
            scale[transform.n_numbers :] *= 2 ** (1 / self.power)
        return Norm(scale, transform.n_numbers, self.power)

    def points(self, transform: Transform, matrix: Floats) -> Floats:
        return matrix

    def distances(self, transform: Transform, norms: Floats) -> Floats:
        return norms

    def rounding(self, transform: Transform) -> float:
        return 0.0
