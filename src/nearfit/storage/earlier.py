"""A nearest-neighbour model that was fitted before format 3, and so answers by the rules of its time.

Its intervals and sets widen only for a blank or a new level. It is unfamiliar with a number only far beyond
its knots. And if it is automatic, it may read a far 99, −999 or the like in a new row as a blank.
"""

from dataclasses import dataclass, replace

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import require
from nearfit.models.automatic.model import AutomaticModel
from nearfit.models.conformal import Calibration, calibrate
from nearfit.models.knn import TOO_FAR, NeighborModel, PredictedRows
from nearfit.models.support import Doubt
from nearfit.tables.table import Table

_FILL_VALUES = 10.0 ** np.arange(2, 13) - 1
_RARELY_MISSING = 0.02  # of the calibration rows
_BEYOND = 0.25  # of the span of a column's knots


@dataclass(eq=False)
class EarlierModel(NeighborModel):
    """A model from a file of format 1 or 2. `add` and `remove` give one that follows today's rules."""

    fill_limits: Floats | None = None  # (low or high, number): beyond these, a fill value is a blank

    def __post_init__(self) -> None:
        limits, encoder = self.fill_limits, self.encoder
        require(
            limits is None or (limits.shape == (2, len(encoder.numbers)) and not encoder.sparse_width),
            "The columns",
        )

    def encode(self, table: Table) -> Floats:
        encoder = self.encoder
        matrix = encoder.encode(table)
        if (is_fill := self._fill_cells(matrix)).any():
            matrix = matrix.copy()
            numbers, flags, _ = np.hsplit(matrix, np.cumsum([len(encoder.numbers), len(encoder.flagged)]))
            numbers[is_fill[:, encoder.numbers]] = np.nan
            flags[is_fill[:, encoder.flagged]] = 1
            matrix = encoder.filled(matrix)
        return matrix

    def calibrated(self) -> Calibration:
        self.calibration = self.calibration or replace(
            calibrate(self.method, self.splitter), by_columns=False, timing=None
        )
        return self.calibration

    def why_unfamiliar(self, new_rows: PredictedRows) -> np.ndarray:
        is_unknown, is_missing = self._unknown_cells(new_rows.table)
        is_far = self._is_far(new_rows) | self._is_beyond_knots(new_rows.queries) | is_missing.all(axis=1)
        reasons = np.where(is_far, TOO_FAR, None)  # type: ignore[call-overload]
        for i in np.flatnonzero(is_unknown.any(axis=0)):
            reasons[is_unknown[:, i]] = f"{self.encoder.features[i].label} has a value that training lacked"
        return reasons

    @property
    def _cluster_columns(self) -> Ints:
        return np.empty(0, np.int64)

    def _widen(self, limits: Floats, new_rows: PredictedRows, level: float) -> None:
        encoder = self.encoder
        is_unknown, is_missing = self._unknown_cells(new_rows.table)
        if is_missing.any():
            is_rare = encoder.is_missing(self.calibrated().rows.matrix).mean(axis=0) < _RARELY_MISSING
            is_unknown |= (
                is_missing & is_rare & ~np.array([feature.continues for feature in encoder.features])
            )
        causes = np.flatnonzero(is_unknown.any(axis=0)).tolist()
        if causes:
            doubts = [
                Doubt(i, np.flatnonzero(is_unknown[:, i]), np.ones(is_unknown[:, i].sum()), "")
                for i in causes
            ]
            rows, shifted, _ = self._probed(causes).limits(doubts, level)
            limits[rows] = np.maximum(limits[rows], shifted)

    def _unknown_cells(self, table: Table) -> tuple[Bools, Bools]:
        is_unknown, is_missing = self.encoder.unknown_cells(table)
        is_fill = self.fill_limits is not None and self._fill_cells(self.encoder.encode(table))
        return is_unknown | is_fill, is_missing | is_fill

    def _fill_cells(self, matrix: Floats) -> Bools:
        """Mark the (row, feature) cells that hold a fill value."""
        encoder = self.encoder
        is_fill = np.zeros((matrix.shape[0], len(encoder.features)), bool)
        if self.fill_limits is not None:
            numbers = matrix[:, : len(encoder.numbers)]
            is_far = (numbers < self.fill_limits[0]) | (numbers > self.fill_limits[1])
            is_fill[:, encoder.numbers] = is_far.any() and is_far & np.isin(np.abs(numbers), _FILL_VALUES)
        return is_fill

    def _is_beyond_knots(self, matrix: Floats) -> Bools:
        if not isinstance(self.method, AutomaticModel):
            return np.zeros(matrix.shape[0], bool)
        basis = self.method.transform.basis
        is_number = ~basis.is_coded
        low, high = basis.knots[basis.starts[:-1][is_number]], basis.knots[basis.starts[1:][is_number] - 1]
        values, margin = matrix[:, basis.columns[is_number]], _BEYOND * (high - low)
        return np.asarray(((values < low - margin) | (values > high + margin)).any(axis=1))
