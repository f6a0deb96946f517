"""Equal rows of one class, as one voter with their summed weight and their mean target."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.search.duplicates import as_cells, find_copies, is_crowded

_MOST = 0.75  # of a voter's weight, which only one of its parts can have


class Merger:
    """Voters keep to one group, so that the search can avoid it, unless most points are in many groups.

    A part is what leaving out takes from a voter: one row, or all its rows of one group.
    """

    def __init__(self, rows: Dataset) -> None:
        self._rows = rows
        points = np.column_stack([as_cells(rows.matrix), *([rows.targets] if rows.n_classes else [])])
        self._voter_of_row, first_rows, _ = find_copies(points)
        firsts = replace(rows.take(first_rows), groups=None)
        if rows.groups is not None:
            by_group = find_copies(np.column_stack([self._voter_of_row * 1.0, rows.groups]))
            if not is_crowded(points[by_group.first_rows]):
                self._voter_of_row, firsts = by_group.point_of_row, rows.take(by_group.first_rows)
        self.counts = np.bincount(self._voter_of_row).astype(np.float64)
        # Measured from a voter's first row, equal targets and class numbers stay exact.
        self._origins = firsts.targets
        offsets = rows.targets - self._origins[self._voter_of_row]
        self._moments = rows.weights * np.vstack([np.ones(len(rows)), offsets.T])
        mass, targets = _mass_and_mean(_sums(self._voter_of_row, self._moments), self._origins)
        self.voters = replace(firsts, targets=targets, weights=mass)

    def leave_out(self, own: Ints, voters: Ints) -> tuple[tuple[Ints, ...], Floats, Floats, Floats]:
        """The slots that lose rows when `own` are left out, how many, and their weight and targets then."""
        keys, counts, mass, targets = self._parts
        sought = self._keys(own)[:, None] + voters
        parts = np.minimum(np.searchsorted(keys, sought), len(keys) - 1)
        slots = np.nonzero(keys[parts] == sought)
        return slots, counts[parts[slots]], mass[parts[slots]], targets[parts[slots]]

    @cached_property
    def _parts(self) -> tuple[Ints, Floats, Floats, Floats]:
        """Each one's key and number of rows, and the weight and the targets that its voter has without it."""
        keys = self._keys(np.arange(len(self._rows))) + self._voter_of_row
        keys, first_rows, part_of_row = np.unique(keys, return_index=True, return_inverse=True)
        moments, voters = _sums(part_of_row, self._moments), self._voter_of_row[first_rows]
        # Subtracting a part that has most of the weight would lose the others to rounding.
        is_light = moments[0] <= _MOST * self.voters.weights[voters]
        whole, light = _sums(voters, moments)[:, voters], _sums(voters, moments * is_light)[:, voters]
        rest = _mass_and_mean(np.where(is_light, whole - moments, light), self._origins[voters])
        return keys, np.bincount(part_of_row).astype(np.float64), *rest

    def _keys(self, positions: Ints) -> Ints:
        """Adding a voter's number gives the key of its part that leaves with each row."""
        return (positions if self._rows.groups is None else self._rows.groups[positions]) << 32


def _sums(keys: Ints, moments: Floats) -> Floats:
    return np.array([np.bincount(keys, moment) for moment in moments])


def _mass_and_mean(moments: Floats, origins: Floats) -> tuple[Floats, Floats]:
    mass = moments[0]
    return mass, origins + (moments[1:] / np.where(mass > 0, mass, 1)).T
