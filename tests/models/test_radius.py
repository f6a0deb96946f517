"""Predicting from all the rows within a radius."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import nearfit as nf


@pytest.mark.parametrize("decimals", [0, 8], ids=["tied", "distinct"])
@pytest.mark.parametrize("weights", ["uniform", "triangular"])
@pytest.mark.parametrize("radius", [0.15, 1.2, 50])
def test_a_prediction_is_the_mean_within_the_radius_or_else_the_nearest(decimals, weights, radius):
    rng = np.random.default_rng(0)
    X, Q, y = (
        rng.normal(size=(700, 2)).round(decimals),
        1.5 * rng.normal(size=(2500, 2)),
        rng.normal(size=700),
    )
    distances = cdist(Q, X)
    votes = (distances <= radius) * (1 if weights == "uniform" else 1 - distances / radius)
    is_empty = ~votes.any(axis=1)
    votes = np.where(is_empty[:, None], distances == distances.min(axis=1, keepdims=True), votes)
    model = nf.KNNRegressor(radius=radius, weights=weights, scale=False).fit(X, y)
    assert_allclose(model.predict(Q), votes @ y / votes.sum(axis=1), atol=1e-12)
    assert_array_equal(model.unfamiliar(Q), is_empty)


def test_a_radius_is_explained_calibrated_and_saved(tmp_path):
    table = {"x": np.arange(1, 41) / 10, "y": np.arange(40.0) % 7 + 0.5}
    nf.knn("y", table, radius=0.3, scale=False).save(tmp_path / "model.nf")
    model = nf.load(tmp_path / "model.nf")
    assert model.explain({"x": 0.1})["row"].to_list() == [0, 1, 2, 3]
    assert model.predict_interval({"x": 2})[0, 1] > model.predict({"x": 2})
    assert "Radius:   0.3" in str(model) and model.tuning.best_k


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": -1}, "not a distance"),
        ({"radius": 1, "k": 3}, "only one"),
        ({"radius": 1, "weights": "rank"}, "needs a number"),
    ],
)
def test_a_radius_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn("y", {"x": [1, 2, 3], "y": [1.5, 2, 3]}, **options)


def test_every_model_counts_the_rows_at_the_edge_of_a_radius():
    rows, query = [[0.3], [0.5], [0.50001]], [[0.4]]
    near = nf.Neighbors(np.array(rows), scale=False)
    assert sorted(near.within(np.array(query), 0.1)["row"]) == [0, 1]
    assert sorted(near.match(np.array(query), k=3, caliper=0.1).pairs["control"]) == [0, 1]
    assert sorted(nf.NearestNeighbors(scale=False).fit(rows).radius_neighbors(query, 0.1)[1][0]) == [0, 1]
    assert_allclose(nf.KNNRegressor(radius=0.1, scale=False).fit(rows, [1, 3, 99]).predict(query), 2)
