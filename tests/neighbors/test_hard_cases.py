"""Small inputs on which widely used libraries go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from tests.neighbors.naive import KERNELS, TIES, tied_rows


def column(values):
    return np.reshape(values, (-1, 1)) * 1.0


def predict(x, y, query, k, scale=False, **options):
    return nf.KNNRegressor(k, scale=scale, **options).fit(column(x), y).predict([[query]]).item()


def test_row_order_does_not_break_a_tie():
    assert predict([-1, 1], [0, 10], 0, 1) == predict([1, -1], [10, 0], 0, 1) == 5


def test_column_order_does_not_break_a_tie():
    grid, y = np.indices((9, 9)).reshape(2, -1).T, np.arange(81)
    plain, swapped = (
        nf.KNNRegressor(1, scale=False).fit(X, y).predict(X + 0.5) for X in (grid, grid[:, ::-1])
    )
    assert_array_equal(plain, swapped)
    assert plain[0] == (0 + 1 + 9 + 10) / 4


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("scale", [False, True, "robust", "range"])
def test_distances_that_are_equal_in_decimals_tie(kernel, scale):
    assert predict([30.81, 34.77], [14.4, 13.8], 32.79, 1, scale, weights=kernel) == pytest.approx(14.1)


def test_distances_that_really_differ_do_not_tie():
    assert predict([30.81, 34.77 + 1e-12], [14.4, 13.8], 32.79, 1) == 14.4


@pytest.mark.parametrize("aggregate", ["mean", "median", nf.TrimmedMean(0.4), nf.LocalPolynomial()])
def test_all_of_many_equal_rows_share_the_places(aggregate):
    assert predict(np.ones(1200), np.arange(1200), 1, 3, aggregate=aggregate) == pytest.approx(599.5)


def test_a_tied_vote_goes_to_the_nearer_class():
    assert nf.KNNClassifier(2, scale=False).fit([[0.1], [5]], ["z", "a"]).predict([[0]]) == ["z"]


def test_a_large_offset_costs_no_digits():
    offsets = np.array([0, 1, 2, 3, 10])
    model = nf.KNNRegressor(1, scale=False).fit(np.c_[1.7e9 + offsets, np.zeros((5, 15))], offsets)
    assert model.predict([[1.7e9 + 2.9, *[0] * 15]]) == [3]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis", nf.Minkowski(3)])
def test_a_row_is_exactly_zero_from_itself(metric):
    X = np.random.default_rng(0).normal(100, 1, (50, 20))
    distances, rows = nf.KNNRegressor(1, metric=metric, scale=False).fit(X, X[:, 0]).kneighbors(X)
    assert not distances.any()
    assert_array_equal(rows[:, 0], range(50))


def test_exact_matches_share_all_the_weight():
    assert predict([0, 0, 0], [0, 0, 9], 0, 2, weights="distance") == pytest.approx(3)
    assert predict([0, 0, 1e-9], [0, 6, 99], 0, 3, weights="distance") == pytest.approx(3)


@pytest.mark.parametrize("kernel", [*KERNELS, lambda d: np.exp(-d)])
def test_weights_do_not_vanish_far_away(kernel):
    assert 2 <= predict([0, 1, 2], [1, 2, 3], 1e6, 2, weights=kernel) <= 3
    assert 1 <= predict([0, 1, 2], [1, 2, 3], 1e300, 2, weights=kernel) <= 3


def test_leaving_a_row_out_leaves_its_duplicates_in():
    model = nf.KNNRegressor(1, scale=False).fit(np.ones((4, 1)), [1, 2, 4, 8])
    assert_allclose(model.predict(None), np.array([14, 13, 11, 7]) / 3)


def test_copies_of_a_point_are_searched_as_one():
    X, y = tied_rows(50_000, values=2)
    model = nf.KNNRegressor(scale=False).fit(X, y)
    assert_allclose(model.predict(X)[:9], [y[(row == X).all(axis=1)].mean() for row in X[:9]])
    (searched,) = model.model_.core.source.indexes.values()
    assert len(searched.voters(can_merge=True).rows) == 4


def test_too_large_a_k_is_refused_at_fit_with_both_numbers():
    with pytest.raises(nf.NearfitError, match=r"k=5.* 3 training rows"):
        nf.KNNRegressor(5).fit(column([1, 2, 3]), [1, 2, 3])


def test_a_query_without_any_value_is_unfamiliar():
    model = nf.knn("y ~ .", {"a": [1.0, 2, 3], "b": [4.0, None, 6], "y": [1.5, 2, 3]}, k=1)
    assert model.unfamiliar({"a": [None, 2], "b": [None, None]}).tolist() == [True, False]


def test_equal_row_weights_choose_the_same_k():
    X, y = np.split(np.random.default_rng(0).normal(size=(300, 3)), [2], axis=1)
    plain, doubled = (nf.KNNRegressor(scale=False).fit(X, y, w).model_.k for w in (None, np.full(300, 2)))
    assert plain == doubled > 10


def test_balanced_classes_weigh_votes_and_keep_the_neighbours():
    model = nf.KNNClassifier(5, scale=False, class_weight="balanced")
    model.fit(column([0, 0.1, 1, 1.1, 1.2, 5, 6, 7]), [1, 1, 0, 0, 0, 0, 0, 0])
    assert_allclose(model.predict_proba([[0]]), [[1 / 3, 2 / 3]])


@pytest.mark.parametrize(
    "aggregate", ["mean", nf.LocalPolynomial(1), nf.LocalPolynomial(2, ridge=0)], ids=str
)
@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("n", [40, 400])
def test_an_explanation_adds_up_to_the_prediction(aggregate, ties, n):
    (X, y), Q = tied_rows(n), tied_rows(20, values=8, seed=1)[0] / 2
    model = nf.KNNRegressor(n // 5, "triangular", aggregate, scale=False, ties=ties).fit(X, y, y % 3 + 1)
    told = model.model_.explain({"x0": Q[:, 0], "x1": Q[:, 1]})
    assert_allclose(np.bincount(told["query"], told["weight"] * told["adjusted"]), model.predict(Q))
    assert told["weight"].min() >= 0
    assert_allclose(np.bincount(told["query"], told["weight"]), 1)
