import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import nearfit as nf


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, noise, idle = rng.uniform(-1, 1, size=(3, 400))
    kind, is_blank = rng.choice(["a", "b"], 400), np.arange(400) < 40
    y = np.where(is_blank, 5, 6 * x**2) + (kind == "b") + noise / 10
    return {"x": np.where(is_blank, np.nan, x), "kind": kind, "idle": idle, "y": y}


def test_effects_recover_a_curve_a_level_and_a_blank(data):
    effects = nf.knn("y ~ .", data).effects
    assert list(effects.sizes) == ["x", "kind", "idle"]
    x, kind, _ = effects.table().partition_by("column")
    assert x["label"][-1] == "(missing)"
    assert_allclose(
        x["effect"] + np.mean(data["y"] - (data["kind"] == "b")), [*6 * x["value"][:-1] ** 2, 5], atol=0.4
    )
    assert kind["label"].to_list() == ["a", "b"] and kind["effect"].diff()[1] == pytest.approx(1, abs=0.1)
    assert [axes.get_title("left") for axes in effects.plot().axes] == list(effects.sizes)


def test_two_classes_get_the_log_odds_of_the_positive_one(data):
    effects = nf.knn("grade ~ kind + x", data | {"grade": np.where(data["y"] > 4, "high", "low")}).effects
    assert repr(effects).startswith("Effects on log-odds of high")
    assert effects.table().filter(pl.col("label") == "b")["effect"].item() > 0


def test_a_textbook_model_says_that_it_has_no_additive_model(data):
    with pytest.raises(nf.NearfitError, match="Only the automatic model has one"):
        _ = nf.knn("y ~ .", data, k=3).effects
