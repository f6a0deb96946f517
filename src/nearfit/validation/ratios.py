"""The ratio study, by which assessors judge valuations.

The definitions are those of the International Association of Assessing Officers (IAAO). With each ratio
r = predicted / actual, and their median m:

    coefficient of dispersion     COD = 100 × mean(|r − m|) / m
    price-related differential    PRD = mean(r) / (Σ predicted / Σ actual)
    price-related bias            PRB = the slope of (r − m) / m on log₂((actual + predicted / m) / 2)

No ratio is trimmed.
"""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats


class RatioStudy(NamedTuple):
    """Each statistic has an entry for each target. NaN marks one that is undefined."""

    median_ratio: Floats
    cod: Floats
    prd: Floats
    prb: Floats


@np.errstate(all="ignore")
def ratio_study(actual: Floats, predicted: Floats) -> RatioStudy:
    """Compare predicted amounts with actual ones, which are positive. Both are (row, target)."""
    ratios = predicted / actual
    median = np.median(ratios, axis=0)
    departures = (ratios - median) / np.where(median > 0, median, np.nan)
    cod = 100 * np.abs(departures).mean(axis=0)
    prd = ratios.mean(axis=0) / (predicted.sum(axis=0) / actual.sum(axis=0))

    # Regressing on the price alone, or on the prediction alone, would build in a slope. So value is both.
    doublings = np.log2((actual + predicted / median) / 2)
    centred = doublings - doublings.mean(axis=0)
    slope = (centred * departures).sum(axis=0) / (centred**2).sum(axis=0)
    prb = np.where(np.ptp(doublings, axis=0) > 0, slope, np.nan)
    return RatioStudy._make(np.where(np.isfinite(each), each, np.nan) for each in (median, cod, prd, prb))
