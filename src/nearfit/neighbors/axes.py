"""What a matrix's columns mean: numbers, taken as (x − centre) × scale, and then category codes."""

from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats
from nearfit.neighbors.transform import Metric, Transform


@dataclass(frozen=True, eq=False)
class Axes:
    centre: Floats
    scale: Floats
    n_levels: tuple[int, ...] = ()  # of each column of codes, which count from 0

    @classmethod
    def plain(cls, width: int) -> "Axes":
        return cls(np.zeros(width), np.ones(width))

    @property
    def n_numbers(self) -> int:
        return len(self.scale) - len(self.n_levels)

    def transform(self, metric: Metric, rows: Floats) -> Transform:
        return metric.fitted(Transform(metric, self.centre, self.scale, self.n_levels), rows)
