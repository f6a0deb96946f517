import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
from tests.neighbors import naive

K = 10
QUERIES = naive.tied_rows(12, values=9, seed=1)[0] / 2


def largest(targets, weights):
    return targets.max(axis=1)


# Each takes the training rows, one target, the votes and the query.
ORACLES = {
    "mean": lambda X, y, w, q: w @ y,
    "harmonic": lambda X, y, w, q: 1 / (w @ (1 / y)),
    "median": lambda X, y, w, q: naive.quantile(y, w, 0.5),
    "mode": lambda X, y, w, q: naive.mode(y, w, naive.distances(X, q)),
    nf.Quantile(0): lambda X, y, w, q: naive.quantile(y, w, 0),
    nf.Quantile(0.8): lambda X, y, w, q: naive.quantile(y, w, 0.8),
    nf.Quantile(1): lambda X, y, w, q: naive.quantile(y, w, 1),
    nf.TrimmedMean(0.25): lambda X, y, w, q: naive.mean_between(y, w, 2 / K, 1 - 2 / K),
    nf.LocalPolynomial(1, ridge=0.05): lambda X, y, w, q: naive.local_line(X, y, w, q, 0.05),
    largest: lambda X, y, w, q: y[w > 0].max(),
}


@pytest.mark.parametrize("aggregate", ORACLES, ids=lambda each: getattr(each, "__name__", str(each)))
@pytest.mark.parametrize("ties", naive.TIES)
@pytest.mark.parametrize(("n", "kernel"), [(40, "uniform"), (40, "triangular"), (300, "distance")])
def test_aggregator_equals_the_oracle_with_ties_row_weights_and_two_targets(aggregate, ties, n, kernel):
    X, y = naive.tied_rows(n)
    Y, weights = np.c_[y, y[::-1] ** 2], np.random.default_rng(2).integers(1, 3, n)
    model = nf.KNNRegressor(K, kernel, aggregate, scale=False, ties=ties).fit(X, Y, weights)
    votes = [naive.votes(naive.distances(X, q), K, kernel, ties, weights) for q in QUERIES]
    expected = [[ORACLES[aggregate](X, target, w, q) for target in Y.T] for w, q in zip(votes, QUERIES)]
    assert_allclose(model.predict(QUERIES), expected, rtol=1e-9)


def test_among_several_modes_the_closest_wins():
    model = nf.KNNRegressor(4, aggregate="mode").fit([[1], [2], [3], [4]], [9, 9, 5, 5])
    assert model.predict([[0], [5]]).tolist() == [9, 5]


@pytest.mark.parametrize("degree", [1, 2])
def test_a_local_polynomial_without_a_ridge_reproduces_a_polynomial(degree):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = (1 + X @ [2, -3]) ** degree
    model = nf.KNNRegressor(20, aggregate=nf.LocalPolynomial(degree, ridge=0)).fit(X[10:], y[10:])
    assert_allclose(model.predict(X[:10]), y[:10])


def test_the_harmonic_mean_refuses_a_target_that_is_not_positive_by_its_row():
    with pytest.raises(nf.NearfitError, match="row 2 has 0"):
        nf.knn("y ~ x", {"x": [1, 2, 3], "y": [None, 1.5, 0]}, k=1, aggregate="harmonic")


@pytest.mark.parametrize(
    "function", [np.median, lambda targets, weights: targets, lambda targets, weights: targets[:, 0] * np.nan]
)
def test_a_function_that_gives_no_predictions_is_told_what_it_must_do(function):
    with pytest.raises(nf.NearfitError, match="one number for each query"):
        nf.KNNRegressor(3, aggregate=function).fit(*naive.tied_rows(30)).predict(QUERIES)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (nf.Quantile, 75),
        (nf.Quantile, np.nan),
        (nf.Quantile, "0.5"),
        (nf.TrimmedMean, 0.5),
        (nf.LocalPolynomial, 3),
    ],
)
def test_a_setting_out_of_range_is_refused(kind, value):
    with pytest.raises(nf.NearfitError, match=f"{kind.__name__} has .*{value}"):
        kind(value)
