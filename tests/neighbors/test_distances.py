"""What a model means by distance: its metric, its scaling, and its reading of each kind of column."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import iqr
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import nearfit as nf

RNG = np.random.default_rng(0)
X, Q = RNG.uniform(-1, 1, (2, 150, 2))
Y = RNG.normal(size=(150, 2))
MIXED = pd.DataFrame({"a": X[:30, 0] * 50, "b": X[:30, 1], "colour": RNG.choice(["r", "g", "b"], 30)})


def all_distances(train, new, **options):
    model = nf.KNNRegressor(len(train), **options).fit(train, np.arange(len(train)))
    distances, rows = model.kneighbors(new)
    return np.take_along_axis(distances, rows.argsort(axis=1), axis=1)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize(
    ("metric", "theirs"),
    [
        *(
            (name, {"metric": name})
            for name in ("euclidean", "manhattan", "chebyshev", "cosine", "haversine")
        ),
        *((nf.Minkowski(p), {"p": p}) for p in (1.5, 3, 8)),
        ("mahalanobis", {"metric": "mahalanobis", "metric_params": {"VI": np.linalg.inv(np.cov(X.T))}}),
    ],
)
def test_predictions_equal_scikit_learns_on_tie_free_data(metric, theirs, weights):
    ours, theirs = {"metric": metric, "scale": False}, theirs | {"weights": weights, "algorithm": "brute"}
    expected = KNeighborsRegressor(7, **theirs).fit(X, Y).predict(Q)
    assert_allclose(nf.KNNRegressor(7, weights, **ours).fit(X, Y).predict(Q), expected, atol=1e-7)
    labels = np.digitize(Y[:, 0], [-0.5, 0.5])
    expected = KNeighborsClassifier(7, **theirs).fit(X, labels).predict_proba(Q)
    assert_allclose(nf.KNNClassifier(7, weights, **ours).fit(X, labels).predict_proba(Q), expected, atol=1e-7)


def test_hamming_equals_scikit_learns_when_no_tie_is_cut():
    codes, queries = np.random.default_rng(0).integers(3, size=(2, 30, 9))
    theirs = KNeighborsRegressor(30, weights="distance", metric="hamming").fit(codes, Y[:30])
    ours = nf.KNNRegressor(30, "distance", metric="hamming").fit(codes, Y[:30])
    assert_allclose(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize(
    ("scale", "spread"),
    [
        ("auto", X.std(axis=0, ddof=1)),
        (True, X.std(axis=0, ddof=1)),
        (False, 1),
        ("robust", iqr(X, axis=0)),
        ("range", np.ptp(X, axis=0)),
    ],
)
def test_numbers_are_scaled_on_the_training_rows_and_a_constant_counts_for_nothing(scale, spread):
    found = all_distances(np.c_[X, np.full(150, 0.1)], np.c_[3 * Q, Y[:, 0]], scale=scale)
    assert_allclose(found, cdist(3 * Q / spread, X / spread))


def test_robust_scaling_keeps_a_column_that_is_mostly_one_value():
    x = np.c_[[0.0] * 9 + [5]]
    assert_allclose(all_distances(x, x[:1], scale="robust")[0, -1], 5 / x.std(ddof=1))


@pytest.mark.parametrize(
    ("metric", "theirs"),
    [
        ("euclidean", {}),
        ("manhattan", {"metric": "cityblock"}),
        ("chebyshev", {"metric": "chebyshev"}),
        (nf.Minkowski(3), {"metric": "minkowski", "p": 3}),
        ("cosine", {"metric": "cosine"}),
    ],
)
def test_categories_count_as_unscaled_dummies(metric, theirs):
    numbers = MIXED[["a", "b"]]
    dummies = np.c_[(numbers - numbers.mean()) / numbers.std(), pd.get_dummies(MIXED["colour"])].astype(float)
    found = all_distances(MIXED, MIXED, metric=metric, scale=True)
    assert_allclose(found, cdist(dummies, dummies, **theirs), atol=1e-14)


def test_mahalanobis_ignores_the_directions_that_dummies_and_copies_make_redundant():
    full_rank = pd.get_dummies(MIXED, drop_first=True).to_numpy(float)
    expected = cdist(full_rank, full_rank, "mahalanobis", VI=np.linalg.inv(np.cov(full_rank.T)))
    table = MIXED.assign(twice=2 * MIXED["a"], constant=1)
    assert_allclose(all_distances(table, table, metric="mahalanobis"), expected)


def test_gower_is_the_mean_share_of_each_range():
    a, b, colour = (MIXED[name].to_numpy() for name in MIXED)
    total = abs(a - a[:, None]) / np.ptp(a) + abs(b - b[:, None]) / np.ptp(b) + (colour != colour[:, None])
    assert_allclose(all_distances(MIXED, MIXED, metric="gower"), total / 3)


def test_missing_is_a_level_and_an_unseen_level_is_equally_far_from_all():
    found = all_distances(pd.DataFrame({"g": ["a", "b", None]}), pd.DataFrame({"g": [None, "new"]}))
    assert_allclose(found**2, [[2, 2, 0], [2, 2, 2]])


def test_a_missing_number_is_the_median_and_an_unscaled_flag():
    x = np.c_[[0, 10, 50, np.nan]]
    assert_allclose(all_distances(x, x[3:], scale=False) ** 2, [[101, 1, 1601, 0]])
    assert all_distances(x, x[3:])[0, 1] == 1
    assert_array_equal(all_distances(x[:3], x[3:], scale=False), [[10, 0, 40]])


def test_ordered_levels_keep_their_order_however_new_data_spells_them():
    sizes = pd.Categorical(["large", "small", "huge"], ["small", "medium", "large", "huge"], ordered=True)
    found = all_distances(pd.DataFrame({"size": sizes}), pd.DataFrame({"size": ["medium"]}), scale=False)
    assert_array_equal(found, [[1, 1, 2]])


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([dt.date(2024, 3, day) for day in (1, 2)], "2024-03-01"),
        ([dt.datetime(2024, 3, day, 9, 30) for day in (1, 2)], "2024-03-01 09:30"),
        ([dt.datetime(2024, 3, day, tzinfo=dt.UTC) for day in (1, 2)], "2024-03-01T09:00:00+09:00"),
        ([dt.time(9, 30), dt.time(10)], "09:30"),
        ([2.5, 3], " 2.5"),
    ],
)
def test_new_data_may_spell_a_value_as_text_and_a_gap_as_a_blank(values, text):
    found = all_distances(pd.DataFrame({"x": [*values, None]}), {"x": [text, ""]}, scale=False)
    assert found[0, 0] == found[1, 2] == 0


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "mahalanobis", "gower"])
def test_a_query_that_overflows_when_scaled_still_gets_a_prediction(metric):
    model = nf.KNNRegressor(3, "gaussian", metric=metric, scale=True).fit(X * 1e-20, Y)
    assert np.isfinite(model.predict([[1e300, 1e300], [1e300, -1e300]])).all()
