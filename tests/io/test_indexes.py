"""A path, its frame, and that frame with the date as its index give the same model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearfit as nf
from nearfit.io.inputs import as_table


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A random walk, with four rows on each of 150 days."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    y = rng.normal(size=150).cumsum().repeat(4) + x + rng.normal(size=600)
    path = tmp_path_factory.mktemp("walk") / "walk.csv"
    days = pd.date_range("2023-01-01", periods=150).repeat(4)
    pd.DataFrame({"day": days, "x": x.round(3), "y": y.round(3)}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def frames(path):
    text = pd.read_csv(path)
    typed = pd.read_csv(path, parse_dates=["day"], index_col="day")
    levels = text.assign(shop="a").set_index(["shop", "day"])
    return [text, pl.read_csv(path), text.set_index("day"), typed, typed.to_period("D"), levels]


def test_the_automatic_model_is_the_same(path, frames):
    expected = nf.knn("y", path)
    for frame in frames[0], frames[2]:
        model = nf.knn("y", frame)
        assert model.core.encoder.response.time_column == "day"
        np.testing.assert_allclose(model.predict(frame), expected.predict(path))


def test_the_textbook_model_is_the_same_and_takes_the_date_in_either_place(path, frames):
    expected = nf.knn("y", path, k=5).predict(path)
    unnamed = frames[3].rename_axis(None)
    for frame in *frames, unnamed:
        model = nf.knn("y", frame, k=5)
        np.testing.assert_allclose(model.predict(frame), expected)
        np.testing.assert_allclose(model.predict(frames[2]), expected)
        np.testing.assert_allclose(model.predict(unnamed), expected)
        np.testing.assert_allclose(model.predict(frames[3].iloc[7]), expected[7])
    np.testing.assert_allclose(model.predict(unnamed.reset_index()), expected)


def test_a_comparison_holds_out_the_same_later_rows(path, frames):
    expected = nf.compare("y", path, test=0.2).errors
    for frame in frames[0], frames[2]:
        assert nf.compare("y", frame, test=0.2).errors == pytest.approx(expected)


def test_an_unnamed_index_is_named_as_in_a_file(frames, tmp_path):
    unnamed = frames[3].rename_axis(None)
    unnamed.to_csv(tmp_path / "t.csv")
    assert as_table(unnamed).calendar_names == as_table(tmp_path / "t.csv").calendar_names == ("column_1",)


def test_other_indexes_are_ignored(frames):
    frame = frames[0]
    for index in [f"row {i}" for i in range(600)], np.arange(600) + 1900, pd.Index(frame["day"]):
        assert as_table(frame.set_axis(index)).names == ("day", "x", "y")


def test_a_linear_model_uses_the_index_only_by_name(path, frames):
    for fit in nf.lm, nf.glm:
        np.testing.assert_allclose(fit("y ~ .", frames[2]).predict(path), fit("y ~ x", path).predict(path))
        named = fit("y ~ . + day", frames[2])
        np.testing.assert_allclose(named.predict(frames[3]), fit("y ~ .", path).predict(path))


def test_estimators_count_no_feature_for_the_index(path, frames):
    X, y = frames[2][["x"]], frames[2]["y"]
    plain = nf.KNNRegressor(5).fit(X, y)
    assert plain.model_.core.encoder.response.time_column == "day"
    bare = X.to_numpy()
    np.testing.assert_allclose(plain.predict(bare), nf.KNNRegressor(5).fit(bare, y).predict(bare))
    automatic = nf.AutoKNNRegressor().fit(X, y)
    np.testing.assert_allclose(automatic.predict(X), nf.knn("y", path).predict(path))
    np.testing.assert_allclose(automatic.predict(X.reset_index()), automatic.predict(X))
    imputer = nf.KNNImputer().fit(X)
    assert imputer.transform(X).shape == X.shape
    for estimator in plain, automatic, imputer:
        assert (estimator.n_features_in_, estimator.feature_names_in_.tolist()) == (1, ["x"])


def test_imputing_leaves_the_index_as_it_is():
    frame = pd.DataFrame({"x": [1, 9, None, 1]}, pd.to_datetime(["2024-01", "2024-09", "2024-08", None]))
    filled = nf.Neighbors(frame).impute(frame, k=1)
    pd.testing.assert_frame_equal(filled, frame.fillna(9))


def test_a_plain_estimator_can_keep_to_earlier_rows_of_the_index():
    X = pd.DataFrame({"x": [1.0, 5.0, 9.0]}, pd.date_range("2024-01-01", periods=3))
    model = nf.KNNRegressor(1, earlier=True).fit(X, [10, 20, 30])
    assert model.predict(X.assign(x=9.0)).tolist() == [10, 20, 30]
