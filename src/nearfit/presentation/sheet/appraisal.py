"""What one page of a sheet shows, as numbers."""

from dataclasses import dataclass

from nearfit.arrays import Bools, Floats, Ints
from nearfit.formula.inverse import Inverse
from nearfit.tables.table import Table


@dataclass(frozen=True, eq=False)
class Estimate:
    """A predicted number, on the scale of the response."""

    name: str
    value: float
    limits: Floats | None
    inverse: Inverse | None


@dataclass(frozen=True, eq=False)
class Verdict:
    """A predicted class. The comparables account for the probability of the `explained` one."""

    name: str
    classes: tuple[str, ...]
    probabilities: Floats
    in_set: Bools | None
    predicted: int
    explained: int
    labels: Ints  # of the comparables


@dataclass(frozen=True, eq=False)
class Appraisal:
    """One prediction for one new row, and all its comparables."""

    number: int
    subject: Table
    answer: Estimate | Verdict
    is_unfamiliar: bool
    rows: Table
    row_numbers: Ints
    weights: Floats
    targets: Floats
    adjustments: dict[tuple[str, ...], Floats]  # by the columns that a term reads; () is for the limits
