import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearfit as nf

ESTIMATORS = [nf.KNNRegressor, nf.KNNClassifier, nf.AutoKNNRegressor, nf.AutoKNNClassifier]
EXPECTED_FAILURES = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")],
    "A weight multiplies a row's vote. Copies of the row would also push other neighbours out.",
)
X, Q = np.random.default_rng(0).normal(size=(2, 60, 3))
y = X @ [1, 2, 3]
FRAME = pd.DataFrame(X, columns=["a", "b c", "y"])


def with_checks(*kinds):
    return parametrize_with_checks(
        [kind() for kind in kinds], expected_failed_checks=lambda _: EXPECTED_FAILURES
    )


@with_checks(nf.KNNRegressor, nf.KNNClassifier)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.slow
@with_checks(nf.AutoKNNRegressor, nf.AutoKNNClassifier)
def test_scikit_learns_own_checks_pass_for_the_automatic_estimators(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_scores_as_scikit_learns_model_does():
    ours, theirs = (
        GridSearchCV(pipeline, {f"{pipeline.steps[-1][0]}__n_neighbors": [1, 3, 9]}, cv=3).fit(X, y)
        for pipeline in (
            make_pipeline(nf.KNNRegressor()),
            make_pipeline(StandardScaler(), KNeighborsRegressor()),
        )
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_a_clone_keeps_the_options_and_forgets_the_fit():
    model = nf.KNNRegressor([2, 4], aggregate=nf.Quantile(0.3), metric=nf.Minkowski(3)).fit(X, y)
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(Q)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_model_of_a_raw_table_survives_pickling(kind):
    table = FRAME.assign(text=["u", "v", None] * 20, gap=[1, np.nan] * 30)
    model = kind().fit(table, y > 0)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), model.predict(table))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_named_columns_are_matched_by_name_and_others_by_position(convert):
    model, expected = nf.KNNRegressor(3).fit(convert(FRAME), y), nf.KNNRegressor(3).fit(X, y).predict(X)
    assert model.feature_names_in_.tolist() == ["a", "b c", "y"]
    assert_allclose(model.predict(convert(FRAME.iloc[:, ::-1].assign(extra=1))), expected)
    assert_allclose(model.predict(X), expected)
    with pytest.raises(nf.NearfitError, match="no column 'b c'"):
        model.predict(convert(FRAME[["a", "y"]]))
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_every_column_is_kept_even_one_that_counts_the_rows():
    table = pd.DataFrame({"id": range(30), "name": [f"n{i}" for i in range(30)]})
    assert nf.KNNRegressor(1).fit(table, y[:30]).model_.kinds == {"id": "integer", "name": "text"}


def test_a_list_of_rows_may_mix_numbers_text_and_gaps():
    model = nf.KNNRegressor(1).fit([[1, "a"], [2, "b"], [None, "b"], [10, "a"]], [1, 2, 3, 4])
    assert model.predict([[9, "a"], [None, "b"]]).tolist() == [4, 3]


def test_a_gap_in_a_list_of_labels_is_no_class():
    assert nf.KNNClassifier(1).fit(X[:3], ["a", np.nan, "b"]).classes_.tolist() == ["a", "b"]


def test_a_lazy_frame_and_a_lone_weight_are_taken():
    model = nf.KNNRegressor(3).fit(pl.LazyFrame(FRAME), y, np.float32(2))
    assert_allclose(model.predict(pl.LazyFrame(FRAME)), nf.KNNRegressor(3).fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("target", "formula"),
    [
        (y, "y_ ~ ."),
        (pd.Series(y, name="net price"), "`net price` ~ ."),
        (pl.DataFrame({"u": y, "v": y}), "cbind(u, v) ~ ."),
    ],
)
def test_the_target_keeps_its_name_and_never_takes_a_features(target, formula):
    assert formula in str(nf.KNNRegressor(3).fit(FRAME, target).model_)


def test_arrays_can_be_explained_and_flagged():
    model = nf.KNNRegressor(3).fit(X, y)
    assert_array_equal(model.explain(Q)["row"], model.kneighbors(Q)[1].ravel())
    assert model.unfamiliar([[0, 0, 0], [0, 0, 50]]).tolist() == [False, True]


def test_changing_the_arrays_after_the_fit_changes_nothing():
    arrays = X.copy(), y.copy(), np.arange(1.0, 61), np.arange(60) % 5
    model, twin = nf.KNNRegressor().fit(*arrays), nf.KNNRegressor().fit(*map(np.copy, arrays))
    for array in arrays:
        array[:] = 1
    assert_array_equal(model.predict_interval(Q), twin.predict_interval(Q))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["b", "A", "a"]),
        np.array(["b", "A", "a"], object),
        np.array([True, False, True]),
        np.array([2.0, -1.0, 10.0]),
        np.array([2**62 + 1, 2**62, -5]),
        pd.Categorical(["low", "high", "mid"], ["low", "mid", "unused", "high"], ordered=True),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_classes_keep_their_type_in_numpys_order(labels):
    labels = labels[np.arange(60) % 3]
    model = nf.KNNClassifier(1).fit(X, labels)
    assert_array_equal(model.classes_, np.unique(labels), strict=True)
    assert_array_equal(model.predict(X), labels)
    assert log_loss(labels, model.predict_proba(X)) < 1e-9


def test_probabilities_cross_validate_when_a_class_has_one_row():
    with pytest.warns((UserWarning, RuntimeWarning)):
        shares = cross_val_predict(nf.KNNClassifier(3), X, np.r_[2, y[1:] > 0], method="predict_proba")
    assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.parametrize("shape", [(60,), (60, 1), (60, 2)])
def test_predictions_have_the_shape_of_the_targets(shape):
    assert nf.KNNRegressor(3).fit(X, np.resize(y, shape)).predict(Q).shape == shape


@pytest.mark.parametrize("queries", [Q, None])
def test_kneighbors_equals_scikit_learns(queries):
    ours, theirs = nf.KNNRegressor(4, scale=False).fit(X, y), KNeighborsRegressor(4).fit(X, y)
    assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries))
    assert_array_equal(ours.kneighbors(queries, 9, False), theirs.kneighbors(queries, 9, False))


def test_kneighbors_never_gives_a_row_itself_however_many_copies_it_has():
    rows = nf.KNNRegressor(2).fit(np.ones((5, 1)), y[:5]).kneighbors(return_distance=False)
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


def test_kneighbors_numbers_rows_as_they_were_passed():
    model = nf.KNNRegressor(1).fit([[0], [1], [2], [3]], [np.nan, 1, 2, 3], [1, 0, 1, 1])
    assert model.kneighbors([[0]], 2, return_distance=False).tolist() == [[2, 3]]


@pytest.mark.parametrize("kind", [nf.AutoKNNRegressor, partial(nf.KNNClassifier, metric="gower")])
@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.coo_array, sparse.dok_array])
def test_sparse_input_that_cannot_be_searched_is_refused_with_the_remedy(kind, layout):
    with pytest.raises(nf.NearfitError, match=r"sparse.*(TruncatedSVD|toarray)"):
        kind().fit(layout(X), y > 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nf.KNNRegressor().predict(X), "not fitted"),
        (lambda: nf.KNNRegressor().kneighbors(), "not fitted"),
        (lambda: nf.KNNRegressor().fit(X, y[1:]), "60 rows, but y has 59"),
        (lambda: nf.KNNRegressor().fit(X, y, np.ones(3)), "60 rows, but sample_weight has 3"),
        (lambda: nf.KNNRegressor().fit(X, y, groups=[1, 2]), "60 rows, but groups has 2"),
        (lambda: nf.KNNRegressor().fit(X[0], y[:3]), "Reshape"),
        (lambda: nf.KNNRegressor().fit(X, ["cat"] * 60), "row 0 has 'cat'"),
        (lambda: nf.KNNRegressor().fit(X, y).predict(X[:, :2]), "2 features.* 3 features"),
        (lambda: nf.KNNRegressor().fit(X, y).kneighbors(n_neighbors=60), "k=60.* 59"),
        (lambda: nf.KNNClassifier().fit(X, y), "continuous"),
    ],
)
def test_a_refusal_names_its_cause(call, message):
    with pytest.raises(nf.NearfitError, match=message):
        call()


@pytest.mark.parametrize("names", [["a", 1], [5, 7], [0, 1]])
def test_columns_whose_labels_are_not_all_text_are_matched_by_label(names):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=names)
    model = nf.KNNRegressor(1).fit(frame, np.arange(30))
    assert model.predict(frame[names[::-1]]).tolist() == list(range(30))
    if names != [0, 1]:
        with pytest.raises(nf.NearfitError, match="was fitted on"):
            model.predict(frame.set_axis(["b", 1], axis=1))


def test_one_pandas_row_and_a_list_of_dicts_are_predicted():
    frame = pd.DataFrame({"a": [1.0, 2, 9], "b": ["p", "q", "p"]})
    model = nf.KNNRegressor(1).fit(frame, [10, 20, 30])
    assert model.predict(frame.iloc[1]).tolist() == [20]
    assert model.predict([{"b": "p", "a": 8}, {"a": 1, "b": "p"}]).tolist() == [30, 10]


def test_groups_are_routed_through_a_grid_search():
    X, groups = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) // 5
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(nf.KNNRegressor(), {"weights": ["uniform", "distance"]}, cv=GroupKFold(3))
        search.fit(X, X[:, 0], groups=groups)
    assert search.best_estimator_.model_.to_dict()["groups"] == "groups"


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_sparse_matrix_gives_the_answers_of_the_dense_one(metric, tmp_path):
    rng = np.random.default_rng(0)
    dense = (
        rng.integers(3, size=(500, 12)) * (rng.random((500, 12)) < 0.15) * 1.0
    )  # with ties, and empty rows
    target, rows = dense[:, 0] + rng.normal(size=500), sparse.csr_matrix(dense)
    ours, theirs = (
        nf.KNNRegressor(metric=metric, scale=False).fit(X[:400], target[:400]) for X in (rows, dense)
    )
    assert ours.model_.k == theirs.model_.k
    for method in ("predict", "predict_interval", "unfamiliar"):
        assert_allclose(getattr(ours, method)(rows[400:]), getattr(theirs, method)(dense[400:]), atol=1e-9)
    assert ours.explain(rows[400:], top=2)["row"].equals(theirs.explain(dense[400:], top=2)["row"])
    ours.model_.save(tmp_path / "model.nf")
    expected, ours.model_ = ours.predict(dense[400:]), nf.load(tmp_path / "model.nf")
    assert_array_equal(ours.predict(rows[400:]), expected)
    assert "scale none" in str(ours.model_)


def test_a_sparse_matrix_is_never_made_dense():
    rows = sparse.random_array((3000, 2**26), density=5 / 2**26, rng=0, format="csr")
    rows = rows[np.diff(rows.indptr) > 0]
    labels = np.arange(rows.shape[0]) % 3
    assert_array_equal(nf.KNNClassifier(1, metric="cosine").fit(rows, labels).predict(rows), labels)


def test_restrictions_reach_the_estimators():
    X = pd.DataFrame({"x": [0, 1, 2, 3, 4], "town": list("aabbb"), "parcel": [7, 8, 9, 5, 6]})
    model = clone(nf.KNNRegressor(2, same=["town"], different=["parcel"])).fit(X, [1, 2, 10, 20, 40])
    assert_allclose(model.predict(X), [2, 1, 30, 25, 15])
    assert model.model_.to_dict()["columns"] == ["x", "town"]
    distances, rows = model.kneighbors(X[:1])
    assert rows.tolist() == [[1, -1]] and distances[0, 1] == np.inf


def test_the_automatic_estimators_take_the_options_of_knn():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 2)), columns=["x0", "x1"])
    table["y"] = table["x0"] + rng.normal(size=80)
    options = {"comparables": 4, "signs": {"x0": 1}, "max_difference": {"x1": 1}}
    X = table[["x0", "x1"]].to_numpy()
    estimator = nf.AutoKNNRegressor(**options).fit(X, table["y"])
    assert_allclose(estimator.predict(X), nf.knn("y ~ .", table, **options).predict(table))


def test_a_sparse_matrix_takes_no_restrictions():
    with pytest.raises(nf.NearfitError, match="sparse"):
        nf.KNNRegressor(1, same="x0").fit(sparse.eye(3, format="csr"), [1, 2, 3])


@pytest.mark.parametrize("table", [pytest.param(X, marks=pytest.mark.slow), FRAME], ids=["array", "frame"])
def test_selectors_keep_the_column_that_matters(table):
    target = 5 * X[:, 1] + 0.1 * Q[:, 0]
    selected = SelectFromModel(nf.AutoKNNRegressor()).fit(table, target)
    eliminated = RFE(nf.AutoKNNClassifier(), n_features_to_select=1, step=2).fit(table, target > 0)
    assert selected.get_support().tolist() == eliminated.get_support().tolist() == [False, True, False]


def test_each_input_column_has_one_importance_whatever_the_model_made_of_it():
    days = pd.date_range("2020-01-01", periods=60, freq="53h")
    table = FRAME.assign(constant=1, town=list("uvw") * 20, day=days, parcel=[f"p{i}" for i in range(60)])
    model = nf.AutoKNNRegressor(different="parcel").fit(table, y)
    importances = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    weights = model.model_.column_weights
    assert sum(importances.values()) == pytest.approx(1)
    assert importances["constant"] == importances["parcel"] == 0
    assert importances["b c"] / importances["y"] == pytest.approx(weights["b c"] / weights["y"])


def test_only_a_fitted_automatic_estimator_has_importances():
    with pytest.raises(NotFittedError):
        _ = nf.AutoKNNRegressor().feature_importances_
    assert not hasattr(nf.KNNRegressor(3).fit(X, y), "feature_importances_")


def test_noise_gets_no_importance_from_a_date_in_the_index():
    noise = np.random.default_rng(0).normal(size=(120, 2))
    X = pd.DataFrame(noise, pd.date_range("2024-01-01", periods=120, name="day"), ["a", "b"])
    assert nf.AutoKNNRegressor().fit(X, np.arange(120.0)).feature_importances_.sum() < 0.2
