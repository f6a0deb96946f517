import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
from tests.neighbors import naive

QUERIES = naive.tied_rows(12, values=9, seed=1)[0] / 2


@pytest.mark.parametrize("kernel", naive.KERNELS)
@pytest.mark.parametrize("ties", naive.TIES)
@pytest.mark.parametrize(("n", "ks"), [(25, [1, 2, 7, 24, 25]), (300, [3, 70])], ids=["few", "merged"])
def test_kernel_equals_the_oracle_with_ties_and_row_weights(kernel, ties, n, ks):
    X, y = naive.tied_rows(n)
    weights = np.random.default_rng(2).uniform(0.1, 3, n)
    for k in ks:
        model = nf.KNNRegressor(k, kernel, scale=False, ties=ties).fit(X, y, weights)
        expected = [naive.votes(naive.distances(X, q), k, kernel, ties, weights) @ y for q in QUERIES]
        assert_allclose(model.predict(QUERIES), expected, rtol=1e-10)


@pytest.mark.parametrize("ties", naive.TIES)
def test_a_function_of_distances_is_a_kernel(ties):
    X, y = naive.tied_rows(300)
    by_function, by_name = (
        nf.KNNRegressor(30, weights, ties=ties).fit(X, y).predict(QUERIES)
        for weights in (lambda d: 1 / d, "distance")
    )
    assert_allclose(by_function, by_name)


@pytest.mark.parametrize(
    "function", [lambda d: -d, lambda d: d * np.nan, lambda d: d[:, 0], lambda d: 1 if d < 1 else 0]
)
def test_a_function_that_gives_no_weights_is_refused(function):
    with pytest.raises(nf.NearfitError, match="weights function"):
        nf.KNNRegressor(3, function).fit(*naive.tied_rows(30)).predict(QUERIES)
