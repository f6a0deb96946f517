"""What a valuer asks of the automatic model: few comparables, near ones, and adjustments that make sense."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearfit as nf

AMES = pd.read_csv(Path(__file__).parents[3] / "examples" / "ames.csv").drop(columns="date")
TRAIN, TEST = AMES[AMES.index % 4 > 0].reset_index(drop=True), AMES[AMES.index % 4 == 0]
FORMULA = "log(price) ~ . - parcel"
SIGNS = {"area": 1, "built": 1, "baths": -1}


@pytest.fixture(scope="module")
def usual():
    return nf.knn(FORMULA, TRAIN)


@pytest.fixture(scope="module")
def six():
    return nf.knn(FORMULA, TRAIN, comparables=6, signs=SIGNS)


def kilometres(model):
    why = model.explain(TEST, top=6)
    subjects = TEST.iloc[why["query"]]
    north = 111 * (why["latitude"] - subjects["latitude"].to_numpy())
    east = 83 * (why["longitude"] - subjects["longitude"].to_numpy())
    return np.median(np.hypot(north, east))


def test_six_comparables_are_the_whole_prediction(six):
    why = six.explain(TEST)
    assert (why.groupby("query").size() == 6).all()
    assert_allclose((why["weight"] * why["adjusted"]).groupby(why["query"]).sum(), six.predict(TEST))


def test_six_comparables_are_near_accurate_and_covered(six, usual):
    assert six.to_dict()["map"] == ["latitude", "longitude"]
    assert kilometres(six) < 0.3
    assert six.evaluate(TEST).rmse < 1.08 * usual.evaluate(TEST).rmse
    lower, upper = six.predict_interval(TEST, scale="original").T
    assert ((lower <= TEST["price"]) & (TEST["price"] <= upper)).mean() > 0.86


@pytest.mark.parametrize("name", SIGNS)
def test_a_signed_adjustment_has_its_direction_and_depends_on_two_values_alone(six, name):
    why = six.explain(TEST, adjustments=True)
    subject, adjustments = TEST[name].to_numpy()[why["query"]], why[f"adjust_{name}"]
    assert (SIGNS[name] * adjustments * (subject - why[name]) >= 0).all()
    by_pair = adjustments.groupby([subject, why[name]])
    assert (by_pair.max() - by_pair.min()).max() < 1e-5
    assert name == "baths" or adjustments.abs().max() > 0.01


def test_the_options_survive_a_file_and_a_refit(six, tmp_path):
    six.save(tmp_path / "model.nf")
    loaded = nf.load(tmp_path / "model.nf")
    assert_allclose(loaded.predict_interval(TEST), six.predict_interval(TEST))
    facts = loaded.add(TEST.assign(neighborhood="New")).to_dict()
    assert facts["refitted"]
    assert (facts["n_comparables"], facts["signs"]) == (6, {"area": "+", "built": "+", "baths": "-"})


def test_a_sign_for_two_classes_is_for_the_positive_one():
    rng = np.random.default_rng(0)
    debt, age = rng.normal(size=(2, 600))
    table = pd.DataFrame({"debt": debt, "age": age, "y": debt + rng.normal(size=600) > 1})
    model = nf.knn("y", table, signs={"debt": 1})
    probabilities = model.predict_proba({"debt": [-1, 2], "age": [0, 0]})
    assert np.asarray(probabilities)[1, 1] > np.asarray(probabilities)[0, 1] + 0.4


@pytest.mark.parametrize(
    ("formula", "signs", "message"),
    [
        (FORMULA, {"aera": 1}, "'aera', which is no predictor. Did you mean 'area'"),
        (FORMULA, {"neighborhood": 1}, "'neighborhood', which is not a number"),
        ("price ~ I((area - 1500)^2)", {"area": 1}, "does not simply rise or fall"),
        ("neighborhood ~ area", {"area": 1}, "Signs are for numbers or two classes"),
    ],
)
def test_a_sign_that_cannot_be_kept_is_refused_by_name(formula, signs, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn(formula, TRAIN, signs=signs)


@pytest.mark.parametrize("response", ["log(price)", "I(price > 170000)"])
def test_without_a_qualifying_row_the_estimate_stands_alone_and_is_flagged(response):
    model = nf.knn(f"{response} ~ area + quality + built", TRAIN[:500], same=["neighborhood"], comparables=6)
    elsewhere = TEST.assign(neighborhood="Elsewhere")
    assert len(model.explain(elsewhere)) == 0
    assert set(model.why_unfamiliar(elsewhere)) == {"no training row has the same neighborhood"}
    scores = model.evaluate(elsewhere)
    assert scores.r2 > 0.7 if response == "log(price)" else scores.accuracy > 0.8
