"""The parts of a moment, from seconds since 1970. NaN stays NaN."""

import numpy as np

from nearfit.arrays import Floats
from nearfit.tables.columns import SECONDS_PER_DAY

_LAST_SECOND = 2.0**53


def hour(seconds: Floats) -> Floats:
    """From 0 to 23."""
    return seconds // 3600 % 24


def weekday(seconds: Floats) -> Floats:
    """From 1 for Sunday to 7, as `wday` gives in R's lubridate and data.table."""
    return (seconds // SECONDS_PER_DAY + 4) % 7 + 1  # 1970 began on a Thursday


def month(seconds: Floats) -> Floats:
    """From 1 for January to 12."""
    return _months_since_1970(seconds) % 12 + 1


def year(seconds: Floats) -> Floats:
    return _months_since_1970(seconds) // 12 + 1970


def _months_since_1970(seconds: Floats) -> Floats:
    known = np.abs(seconds) < _LAST_SECOND
    days = (np.where(known, seconds, 0) // SECONDS_PER_DAY).astype(np.int64)
    return np.where(known, days.astype("M8[D]").astype("M8[M]").astype(np.int64), np.nan)
