"""Whether test rows are training rows, beyond what chance would make alike."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from nearfit.arrays import Bools, Ints

_BY_CHANCE = 1e-4


class Overlap(NamedTuple):
    """Of the test rows with some or all of the training rows. Each row is known by a key of its values."""

    is_found: Bools
    n_rows: int
    n_twins: int  # training rows that equal another
    checksum: int

    @classmethod
    def of(cls, test: Ints, training: Ints) -> "Overlap":
        distinct, counts = np.unique(training, return_counts=True)
        return cls(np.isin(test, distinct), len(training), int(counts[counts > 1].sum()), int(training.sum()))

    @classmethod
    def joined(cls, parts: Iterable["Overlap"]) -> "Overlap":
        found, *counts = zip(*parts)
        return cls(np.any(found, axis=0), *map(sum, counts))

    def n_shared(self, test: Ints) -> int:
        """0 if fresh rows would match as often, as they do in a table of a few yes/no columns."""
        n_found = int(self.is_found.sum())
        if n_found == self.n_rows == len(test) and not (self.checksum - int(test.sum())) % 2**64:
            return n_found
        chance = (self.n_twins + 2 * np.sqrt(self.n_twins) + 2) / self.n_rows  # on the high side
        return n_found if n_found and bdtrc(n_found - 1, len(test), min(chance, 1)) < _BY_CHANCE else 0
