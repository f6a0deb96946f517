"""The scales that the automatic model starts from: standard deviations, unless outliers inflate them."""

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.source import InMemory
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.scaling import learn_transform
from nearfit.neighbors.transform import Transform

_ROWS = 1000
_LARGEST_BOOST = 1e12


def bulk_spans(sample: Dataset) -> Floats:
    """Each column's span from its 5th to its 95th percentile; infinite if its middle half is one value."""
    values = np.sort(InMemory(sample).sample(_ROWS).matrix, axis=0)
    tail, quarter = len(values) // 20, len(values) // 4
    return np.where(values[quarter] < values[-1 - quarter], values[-1 - tail] - values[tail], np.inf)


def standard_axes(sample: Dataset, encoder: Encoder, spans: Floats) -> Transform:
    """No unit exceeds half its column's span, or one value such as 999999 would flatten all the others."""
    axes, n_numbers = (
        learn_transform(InMemory(sample), encoder, "standard", Euclidean()),
        len(encoder.numbers),
    )
    scale, least = axes.scale.copy(), 2 / np.maximum(spans[:n_numbers], 1e-300)
    with np.errstate(over="ignore"):
        scale[:n_numbers] = least.clip(scale[:n_numbers], scale[:n_numbers] * _LARGEST_BOOST)
    return Transform(Euclidean(), axes.centre, scale, sample.n_levels)
