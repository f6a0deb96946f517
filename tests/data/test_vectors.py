"""Columns of vectors, and places, count as one column each."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import haversine_distances

import nearfit as nf


def embedded(n, seed):
    rng = np.random.default_rng(seed)
    topics, x = rng.normal(size=(n, 3)), rng.normal(size=n)
    vectors = topics @ np.random.default_rng(9).normal(size=(3, 40)) + rng.normal(0, 0.1, (n, 40))
    return pl.DataFrame({"text": vectors * 100, "x": x, "y": np.sin(topics[:, 0]) + x})


TRAIN, TEST = embedded(600, 0), embedded(200, 1)


def test_a_vector_counts_as_much_as_one_standardised_column():
    def by_hand(table):
        spread = np.sqrt(TRAIN["text"].to_numpy().var(axis=0, ddof=1).sum())
        return np.c_[table["text"].to_numpy() / spread, table["x"] / TRAIN["x"].std()]

    expected = nf.KNNRegressor(5, scale=False).fit(by_hand(TRAIN), TRAIN["y"]).predict(by_hand(TEST))
    model = nf.knn("y", TRAIN, k=5)
    assert_allclose(model.predict(TEST), expected)
    assert model.to_dict()["columns"] == ["text", "x"]
    assert_allclose(list(model.column_weights.values()), 1)


def test_every_library_and_a_saved_model_give_the_same_answers(tmp_path):
    gappy = TRAIN.with_columns(pl.when(pl.col("x") < 1.5).then("text"))
    gappy.write_parquet(tmp_path / "train.parquet")
    expected = nf.knn("y", gappy, k=5).predict_interval(gappy[:50])
    for table in (gappy.to_pandas(), gappy.to_arrow(), tmp_path / "train.parquet"):
        nf.knn("y", table, k=5).save(tmp_path / "model.nf")
        assert_allclose(nf.load(tmp_path / "model.nf").predict_interval(table)[:50], expected)


def test_the_automatic_model_learns_from_a_vector():
    model = nf.knn("y", TRAIN)
    assert model.evaluate(TEST).rmse < 0.2
    assert list(model.explain(TEST[:1], adjustments=True).columns[6:8]) == ["adjust_text", "adjust_x"]
    assert set(model.column_weights) == {"text", "x"}


def test_a_vector_of_another_length_is_refused_and_a_missing_one_flagged():
    model = nf.knn("y", TRAIN, k=5)
    with pytest.raises(nf.NearfitError, match=r"'text' has 2 number.* training had 40"):
        model.predict({"text": [[1.0, 2.0]], "x": [0]})
    assert model.predict_table({"text": [None], "x": [0]}, 0.9)["unfamiliar"].all()


def test_places_are_as_near_as_on_the_sphere():
    places = np.random.default_rng(0).uniform(-1, 1, (400, 2)) * [90, 180]
    table = pl.DataFrame({"lat": places[:, 0], "lon": places[:, 1], "y": np.arange(400) + 0.5})
    nearest = haversine_distances(np.radians(places[300:]), np.radians(places[:300])).argmin(axis=1)
    assert_array_equal(nf.knn("y ~ geo(lat, lon)", table[:300], k=1).predict(table[300:]), nearest + 0.5)
    in_km = nf.knn("y ~ geo(lat, lon)", {"lat": [0, 9], "lon": [179.5, 9], "y": [1.5, 2]}, k=1, scale=False)
    assert in_km.explain({"lat": 0, "lon": -179.5})["distance"][0] == pytest.approx(111.2, abs=0.05)


@pytest.mark.parametrize(
    ("formula", "message"), [("geo(lon, lat)", "longitude first"), ("geo(far, lon)", "latitude 120")]
)
def test_what_is_no_place_is_refused(formula, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn(f"y ~ {formula}", {"lat": [1, 2], "lon": [3, 4], "far": [5, 120], "y": [1.5, 2]}, k=1)
