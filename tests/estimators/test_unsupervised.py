import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import impute, neighbors
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import nearfit as nf

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(2, 90, 4)) * [1, 3, 10, 1]
X[:, 3] = 2  # a constant column, from which the queries differ
GAPPED, GAPPED_Q = (np.where(rng.random(X.shape) < 0.25, np.nan, rng.normal(size=X.shape)) for _ in "XQ")
GAPPED[:, 1] = GAPPED_Q[:, 1] = GAPPED_Q[0] = np.nan
WORDS, NEW_WORDS = (sparse.random(60, 30, 0.6, "csr", random_state=seed) for seed in (0, 1))


@estimator_checks.parametrize_with_checks(
    [
        nf.NearestNeighbors(),
        nf.KNeighborsTransformer(),
        nf.KNNImputer(),
        nf.LocalOutlierFactor(),
        nf.LocalOutlierFactor(novelty=True),
    ]
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:.*feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
@pytest.mark.parametrize("kind", [nf.KNNImputer, nf.KNeighborsTransformer])
def test_its_checks_of_names_and_output_pass(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind())


@pytest.mark.parametrize(
    "rows, new, options",
    [(X, Q, {}), (X, Q, {"p": 1}), (X, Q, {"p": 3}), (X, Q, {"metric": "cosine"})]
    + [(WORDS, NEW_WORDS, {"metric": metric}) for metric in ("euclidean", "cosine")],
)
def test_answers_equal_scikit_learns(rows, new, options):
    ours, theirs = nf.NearestNeighbors(scale=False, **options), neighbors.NearestNeighbors(**options)
    radius = np.median(theirs.fit(rows).kneighbors(new)[0]) * 1.0001
    for queries in (new, None):
        assert_allclose(ours.fit(rows).kneighbors(queries), theirs.kneighbors(queries), atol=1e-12)
        found = (each.radius_neighbors(queries, radius, sort_results=True)[1] for each in (ours, theirs))
        assert all(np.array_equal(*both) for both in zip(*found, strict=True))
        graphs = (
            each.radius_neighbors_graph(queries, radius, "distance").toarray() for each in (ours, theirs)
        )
        assert_allclose(*graphs, atol=1e-12)
    for mode in ("distance", "connectivity"):
        ours = nf.KNeighborsTransformer(mode=mode, scale=False, **options).fit_transform(rows)
        theirs = neighbors.KNeighborsTransformer(mode=mode, **options).fit_transform(rows)
        assert_array_equal(ours.indices, theirs.indices)
        assert_allclose(ours.data, theirs.data, atol=1e-7)
    options |= {"n_neighbors": 7, "novelty": True, "contamination": 0.2}
    ours, theirs = nf.LocalOutlierFactor(scale=False, **options), neighbors.LocalOutlierFactor(**options)
    assert_allclose(ours.fit(rows).negative_outlier_factor_, theirs.fit(rows).negative_outlier_factor_, 1e-6)
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "distance", "add_indicator": True},
        {"weights": lambda distances: np.exp(-distances), "keep_empty_features": True},
        {"n_neighbors": 200},
    ],
)
def test_imputing_equals_scikit_learns(options):
    ours, theirs = nf.KNNImputer(scale=False, **options), impute.KNNImputer(**options)
    assert_allclose(ours.fit_transform(GAPPED), theirs.fit_transform(GAPPED), atol=1e-9)
    assert_allclose(ours.transform(GAPPED_Q), theirs.transform(GAPPED_Q), atol=1e-9)
    if not ours.keep_empty_features:  # scikit-learn gives such a column no name
        assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_another_mark_for_a_gap():
    marked = np.nan_to_num(GAPPED, nan=-99)
    assert_allclose(
        nf.KNNImputer(missing_values=-99).fit_transform(marked), nf.KNNImputer().fit_transform(GAPPED)
    )


def test_a_mixed_table_keeps_its_types_and_index_through_a_pipeline():
    table = pd.DataFrame({"kg": [3, 4, 30, None, 32], "kind": pd.Categorical([*"ccdd", None])}, [*"vwxyz"])
    filled = make_pipeline(nf.KNNImputer(n_neighbors=1, add_indicator=True)).set_output(transform="pandas")
    expected = table.fillna({"kg": 30, "kind": "d"}).assign(
        missingindicator_kg=[0.0, 0, 0, 1, 0], missingindicator_kind=[0.0, 0, 0, 0, 1]
    )
    pd.testing.assert_frame_equal(filled.fit_transform(table), expected)
    pd.testing.assert_frame_equal(filled.transform(table[["kind", "kg"]]), expected)
    imputer = nf.KNNImputer(n_neighbors=1)
    assert imputer.fit_transform(pl.from_pandas(table))["kind"].to_list() == [*"ccddd"]
    assert imputer.fit_transform(table.to_numpy()).tolist() == expected[["kg", "kind"]].to_numpy().tolist()


def test_the_graph_feeds_clustering_and_embedding():
    scaled = StandardScaler().fit_transform(X) * np.sqrt(1 - 1 / len(X))
    graph = nf.KNeighborsTransformer(n_neighbors=30)
    found = make_pipeline(graph, DBSCAN(0.7, metric="precomputed")).fit_predict(X)
    assert_array_equal(found, DBSCAN(0.7).fit_predict(scaled))
    embedding = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=250)
    assert np.isfinite(embedding.fit_transform(nf.Neighbors(X).graph(k=17))).all()


@pytest.mark.parametrize(
    "estimator, rows, message",
    [
        (nf.NearestNeighbors(scale=True), WORDS, "scale cannot be applied to a sparse X"),
        (nf.NearestNeighbors(algorithm="hnsw"), X, "algorithm='hnsw' is not known"),
        (nf.NearestNeighbors(0), X, "k=0 is not a number of neighbours"),
        (nf.KNNImputer(), WORDS, "X.toarray"),
        (nf.KNNImputer(metric="cosine"), X, "cannot measure between rows with gaps"),
        (nf.LocalOutlierFactor(contamination=0.9), X, "contamination=0.9 is no share"),
    ],
)
def test_mistakes_are_refused(estimator, rows, message):
    with pytest.raises(nf.NearfitError, match=message):
        estimator.fit(rows)


@pytest.mark.parametrize("kind", [nf.NearestNeighbors, nf.KNeighborsTransformer, nf.LocalOutlierFactor])
def test_nan_euclidean_is_refused_where_there_are_gaps_to_skip(kind):
    rows = np.random.default_rng(0).normal(size=(30, 2))
    gapped = np.where(rows > 1, np.nan, rows)
    estimator = kind(metric="nan_euclidean", scale=False).fit(rows)
    expected = neighbors.NearestNeighbors(metric="nan_euclidean").fit(rows).kneighbors(rows + 0.1, 3)
    assert_allclose(estimator.kneighbors(rows + 0.1, 3), expected)
    for call in (estimator.kneighbors, estimator.fit):
        with pytest.raises(nf.NearfitError, match="skips gaps only in KNNImputer"):
            call(gapped)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_unscaled_logicals_count_as_in_scikit_learn(metric):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"]).assign(g=rng.choice([*"pqr"], 80))
    table = pd.get_dummies(table)
    rows, new, y = table[:60], table[60:], rng.normal(size=60)
    ours = nf.NearestNeighbors(metric=metric, scale=False).fit(rows)
    assert_allclose(ours.kneighbors(new), neighbors.NearestNeighbors(metric=metric).fit(rows).kneighbors(new))
    predicted = nf.KNNRegressor(5, metric=metric, scale=False).fit(rows, y).predict(new)
    assert_allclose(predicted, neighbors.KNeighborsRegressor(metric=metric).fit(rows, y).predict(new))


def test_unscaled_logicals_are_imputed_as_in_scikit_learn():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=[*"abc"]).assign(on=rng.random(60) < 0.5)
    table.loc[:9, "a"] = np.nan
    assert_allclose(nf.KNNImputer(scale=False).fit_transform(table), impute.KNNImputer().fit_transform(table))
