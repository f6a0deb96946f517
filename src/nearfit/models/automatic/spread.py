"""Where errors are large. The columns that tell may be others than those that tell the target."""

from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.neighbors.transform import ScaledTransform

_BINS = 5
_LEAST = 0.02  # for every column, so that few rows tie


def by_errors(unscaled: ScaledTransform, rows: Dataset, predictions: Floats) -> ScaledTransform:
    """Scales in which a column counts by the share of the errors' sizes that it explains beyond chance."""
    ranks = np.column_stack([_ranks(sizes) for sizes in np.abs(rows.targets - predictions).T]).mean(axis=1)
    ranks, scale = (ranks - ranks.mean()) / (ranks.std() + 1e-9), np.zeros(len(unscaled.scale))
    groups = rows.group_codes
    redundancy = 1.0 if groups is None else np.bincount(groups)[groups].mean() ** 0.5
    for j, values in enumerate(rows.matrix.T):
        is_number = j < unscaled.n_numbers
        bins = np.unique((_ranks(values) * _BINS).astype(int) if is_number else values, return_inverse=True)[
            1
        ]
        counts = np.bincount(bins)
        explained = (
            (np.bincount(bins, ranks) ** 2 / counts).sum() / redundancy - len(counts) - 2 * len(counts) ** 0.5
        )
        span = np.ptp(np.quantile(values, [0.05, 0.95])) or np.ptp(values) if is_number else 2.0
        scale[j] = (_LEAST + np.sqrt(max(explained, 0) / len(rows))) / span if span > 1e-300 else 0.0
    return replace(unscaled, scale=scale)


def _ranks(values: Floats) -> Floats:
    """From 0 up to 1. Equal values share one."""
    ascending = np.sort(values)
    return (np.searchsorted(ascending, values) + np.searchsorted(ascending, values, "right")) / (
        2 * len(values)
    )
