import dask
import numpy as np
from numpy.testing import assert_allclose

from nearfit.dask.summaries import quantiles


def test_quantiles_are_exact_however_the_values_are_spread():
    rng, n, levels = np.random.default_rng(0), 20_001, [0, 0.001, 0.25, 0.5, 0.75, 1]
    lone = np.r_[np.full(n - 1, np.nan), 3.0]
    gappy = np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n))
    matrix = np.c_[np.sort(rng.standard_cauchy(n)), rng.integers(0, 3, n), np.ones(n), gappy, lone]
    parts = [dask.delayed(part) for part in np.split(matrix, [0, 1, 5000, 5003, 7047, 12_000])]
    assert_allclose(quantiles(parts, np.asarray, levels), np.nanquantile(matrix, levels, axis=0), rtol=1e-15)
