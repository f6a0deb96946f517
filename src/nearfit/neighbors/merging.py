"""Equal rows of one class and group, as one voter with their summed weight and their mean target."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from nearfit.arrays import Floats
from nearfit.neighbors.sample import Sample
from nearfit.search.duplicates import find_copies

_MOST = 0.75  # of a voter's weight, which only one of its rows can have


class Merger:
    def __init__(self, sample: Sample) -> None:
        labels = [sample.targets] if sample.n_classes else []
        marks: list[np.ndarray] = [*labels, *([] if sample.groups is None else [sample.groups])]
        self.voter_of_row, first_rows, _ = find_copies(np.column_stack([sample.matrix, *marks]))
        self.counts = np.bincount(self.voter_of_row).astype(np.float64)
        firsts = sample.take(first_rows)
        # Measured from a voter's first row, equal targets and class numbers stay exact.
        self._origins = firsts.targets[self.voter_of_row]
        self._moments = sample.weights * np.vstack([np.ones(len(sample)), (sample.targets - self._origins).T])
        mass, targets = _mass_and_mean(self._by_voter(self._moments), firsts.targets)
        self.voters = replace(firsts, targets=targets, weights=mass)

    @cached_property
    def remainders(self) -> tuple[Floats, Floats]:
        """For each row, the weight and the targets that its voter has without it."""
        moments, voters = self._moments, self.voter_of_row
        # Subtracting a row that has most of the weight would lose the others to rounding.
        is_light = moments[0] <= _MOST * self.voters.weights[voters]
        whole, light = self._by_voter(moments)[:, voters], self._by_voter(moments * is_light)[:, voters]
        return _mass_and_mean(np.where(is_light, whole - moments, light), self._origins)

    def _by_voter(self, moments: Floats) -> Floats:
        return np.array([np.bincount(self.voter_of_row, moment) for moment in moments])


def _mass_and_mean(moments: Floats, origins: Floats) -> tuple[Floats, Floats]:
    mass = moments[0]
    return mass, origins + (moments[1:] / np.where(mass > 0, mass, 1)).T
