"""Costs, thresholds, ordered classes, and sets that cover each class."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

import nearfit as nf
from nearfit.models.decisions import positive_class

REFERENCE = Path(__file__).parents[1] / "reference"
KKNN = json.loads((REFERENCE / "ordinal_cases.json").read_text())


def loans(n, seed):
    """About one in twenty goes bad."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    return pd.DataFrame({"x": x, "z": z, "y": np.where(rng.logistic(size=n) + x > 3.4, "bad", "good")})


def ranked(n, seed, n_classes):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    rank = np.clip((x + rng.normal(0, 0.05, n)) * n_classes, 0, n_classes - 1).astype(int)
    names = [f"g{i}" for i in range(n_classes)]  # which do not sort as they rank
    return pd.DataFrame({"x": x, "y": pd.Categorical.from_codes(rank, names, ordered=True)})


@pytest.fixture(scope="module")
def model():
    return nf.knn("y", loans(3000, 0), k=100)


@pytest.mark.parametrize(
    ("classes", "sizes", "position"),
    [
        ((0, 1), (1, 9), 1),
        ((False, True), (1, 9), 1),
        (("Yes", "No"), (9, 1), 0),
        (("bad", "good"), (1, 9), 0),
        ((1, 2), (9, 1), 1),
        ((0, 1, 2), (1, 1, 1), None),
    ],
)
def test_the_positive_class_is_yes_or_else_the_rarer(classes, sizes, position):
    assert positive_class(classes, np.array(sizes)) == position


def test_costs_and_a_threshold_pick_the_cheapest_class(model):
    new = loans(500, 1)
    chance = model.predict_proba(new)[:, 0]
    expected = np.where(chance > 0.125, "bad", "good")
    assert "bad" in expected and "bad" not in model.predict(new)
    assert_array_equal(model.predict(new, costs={("bad", "good"): 7}), expected)
    assert_array_equal(model.predict(new, threshold=0.125), expected)
    assert_array_equal(model.predict(new, threshold=0.875, positive="good"), expected)
    assert_array_equal(model.predict_table(new, threshold=0.125)["prediction"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {("bda", "good"): 9}}, "'bda', which is no class. Did you mean 'bad'"),
        ({"costs": {"bad": 9}}, r"by \(actual, predicted\)"),
        ({"costs": {("bad", "good"): np.nan}}, "finite number"),
        ({"costs": {}, "threshold": 0.1}, "both decide"),
        ({"threshold": 10}, "not a probability"),
        ({"positive": "bad"}, "Give that too"),
        ({"scale": "original"}, "is for numbers"),
    ],
)
def test_a_decision_that_makes_no_sense_is_refused(model, options, message):
    with pytest.raises(nf.NearfitError, match=message):
        model.predict(loans(2, 1), **options)


@pytest.mark.parametrize("options", [{}, {"k": 100}], ids=["automatic", "textbook"])
def test_sets_cover_each_class_and_the_least_sure_rows(options):
    model, test = nf.knn("y", loans(3000, 0), **options), loans(6000, 1)
    is_true, sureness = (
        model.classes == test["y"].to_numpy(object)[:, None],
        model.predict_proba(test).max(axis=1),
    )
    covered, on_average = (model.predict_set(test, by_class=choice)[is_true] for choice in (None, False))
    for rows in (test["y"] == "bad", test["y"] == "good", sureness <= np.quantile(sureness, 0.25)):
        assert covered[rows].mean() > 0.85
    assert on_average.mean() > 0.88 and on_average[test["y"] == "bad"].mean() < 0.2


@pytest.mark.parametrize("case", KKNN["cases"], ids=lambda case: f"{case['kernel']}-{case['k']}")
def test_an_ordered_response_gets_kknns_median_class(case):
    train, query = (
        pd.read_csv(REFERENCE / f"smooth_{part}.csv")[KKNN["features"]] for part in ("train", "query")
    )
    grade = pd.Categorical(KKNN["labels"], KKNN["grades"], ordered=True)
    options = {"weights": case["kernel"].replace("rectangular", "uniform"), "scale": False}
    assert (
        nf.knn("grade", train.assign(grade=grade), case["k"], **options).predict(query).tolist()
        == case["predictions"]
    )
    assert (
        nf.KNNClassifier(case["k"], **options).fit(train, grade).predict(query).tolist()
        == case["predictions"]
    )


@pytest.mark.parametrize("n_classes", [6, 500])
def test_sets_of_ordered_classes_are_short_runs(n_classes, tmp_path):
    nf.knn("y", ranked(3000, 0, n_classes), k=10).save(tmp_path / "model.nf")
    model, test = nf.load(tmp_path / "model.nf"), ranked(1000, 1, n_classes)
    sets = model.predict_set(test)
    assert sets[model.classes == test["y"].to_numpy(object)[:, None]].sum() > 870
    assert (np.abs(np.diff(sets * 1, prepend=0, append=0)).sum(axis=1) == 2).all()
    assert sets.mean() < 0.4


def test_several_labels_are_those_of_scikit_learn():
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = np.c_[X[:, 0] > 0, X[:, 1] > 1, np.digitize(X[:, 2], [-1, 1])]
    ours, theirs = (
        nf.KNNClassifier(4, scale=False).fit(X[:200], y[:200]),
        KNeighborsClassifier(4).fit(X[:200], y[:200]),
    )
    assert_array_equal(ours.predict(X[200:]), theirs.predict(X[200:]))
    assert_allclose(np.hstack(ours.predict_proba(X[200:])), np.hstack(theirs.predict_proba(X[200:])))


@pytest.mark.parametrize("labels", [("fail", "pass"), ("Yes", "No"), (0, 1)])
def test_a_glms_threshold_is_for_the_class_whose_probability_it_predicts(labels):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    is_success = rng.random(400) < 1 / (1 + np.exp(-1 - x))  # which is the commoner
    table = pd.DataFrame({"x": x, "y": pd.Categorical.from_codes(is_success.astype(int), labels)})
    fit = nf.glm("y ~ x", table, "binomial")
    success = fit.evaluate(table, threshold=0.8)
    assert success.positive == labels[1]
    assert success.confusion[:, 1].sum() == (fit.predict(table) >= 0.8).sum()
    failure = fit.evaluate(table, threshold=0.8, positive=labels[0])
    assert failure.confusion[:, 0].sum() == (1 - fit.predict(table) >= 0.8).sum()
