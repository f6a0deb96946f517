"""How one variable becomes columns of the model matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.errors import NearfitError
from nearfit.tables.columns import Label, level_text


@dataclass(frozen=True)
class Numeric:
    """Numbers enter as they are; only `poly` and splines have more than one suffix."""

    suffixes: tuple[str, ...]

    def names(self, full: bool) -> Sequence[str]:
        return self.suffixes

    def columns(self, values: Sequence[Floats], rows: slice, full: bool) -> Floats:
        return values[0][None, rows] if len(values) == 1 else np.array([column[rows] for column in values])


@dataclass(frozen=True)
class Factor:
    """With `full`, a 0/1 column for each level; else contrasts: polynomial if ordered, or treatment."""

    levels: tuple[Label, ...]
    ordered: bool

    def names(self, full: bool) -> Sequence[str]:
        if self.ordered and not full:
            return [f".{'LQC'[k - 1]}" if k <= 3 else f"^{k}" for k in range(1, len(self.levels))]
        return [level_text(level) for level in self.levels[0 if full else 1 :]]

    def columns(self, codes: Codes, rows: slice, full: bool) -> Floats:
        codes = codes[rows]
        if self.ordered and not full:
            columns = self._polynomials[:, codes]
        else:
            columns = (
                codes == np.arange(0 if full else 1, len(self.levels), dtype=np.int32)[:, None]
            ).astype(float)
        if codes.min() < 0:
            columns[:, codes < 0] = np.nan
        return columns

    @cached_property
    def _polynomials(self) -> Floats:
        # The eigenvectors of the recurrence's matrix are the polynomials' values. Orthogonalising the
        # powers of the scores instead loses every digit beyond some twenty levels.
        count = len(self.levels)
        degree = np.arange(1.0, count)
        recurrence = np.diag(degree * np.sqrt((count**2 - degree**2) / (16 * degree**2 - 4)), -1)
        vectors = np.linalg.eigh(recurrence).eigenvectors
        return vectors[1:] * np.sign(vectors[0])

    def check(self) -> None:
        if len(set(self.levels)) < max(2, len(self.levels)):
            raise NearfitError("A factor needs two or more distinct levels.")


Coding = Numeric | Factor
