"""R's answers are stored in tests/reference, beside the scripts that made them."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf

REFERENCE = Path(__file__).parents[1] / "reference"
R = json.loads((REFERENCE / "knn_cases.json").read_text())

R_KERNELS = {"rectangular": "uniform", "inv": "distance"}
R_AGGREGATES = {
    "mean": {},
    "weighted_mean_inverse_distance": {"weights": "distance"},
    "median": {"aggregate": "median"},
    "harmonic_mean": {"aggregate": "harmonic"},
    **{f"trimmed_mean_{trim}": {"aggregate": nf.TrimmedMean(trim)} for trim in (0.1, 0.2)},
    **{f"quantile_{q}": {"aggregate": nf.Quantile(q)} for q in (0.1, 0.25, 0.75)},
}


@cache
def read(file):
    return pl.read_csv(
        REFERENCE / file if (REFERENCE / file).exists() else REFERENCE / "../../examples" / file
    )


def formula(topic, target="target"):
    return f"{topic[target]} ~ {' + '.join(topic['features'])}"


def cases(topic, *keys):
    return pytest.mark.parametrize("case", R[topic]["cases"], ids=lambda c: "-".join(str(c[k]) for k in keys))


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-10)


def held_out(topic, **options):
    table = read(topic["data"])
    model = nf.knn(formula(topic), table[topic["train_rows"]], k=topic["k"], scale=False, **options)
    return model, table[topic["test_rows"]]


@pytest.mark.parametrize("name", ["iris", "mtcars"])
def test_held_out_rows_have_the_neighbours_that_r_finds(name):
    topic = R[name]
    model, test = held_out(topic, ties="first")
    neighbours = model.explain(test)
    assert_close(neighbours["distance"].reshape((-1, 3)).to_numpy(), topic["distances"])
    rows = np.take(topic["train_rows"], neighbours["row"]).reshape(-1, 3)
    is_clear = ~np.array(topic["tie_at_k"])
    assert_array_equal(np.sort(rows)[is_clear], np.sort(topic["neighbour_rows"])[is_clear])


@pytest.mark.parametrize("ties", ["share", "all", "first"])
def test_iris_species_are_those_that_r_predicts(ties):
    topic = R["iris"]
    model, test = held_out(topic, ties=ties)
    predicted, actual = model.predict(test), test["Species"].to_numpy()
    assert model.classes.tolist() == topic["classes"]
    assert predicted.tolist() == topic["predictions"]
    assert_close((predicted == actual).mean(), topic["accuracy"])
    confusion = [[sum((predicted == p) & (actual == a)) for a in model.classes] for p in model.classes]
    assert confusion == topic["confusion_predicted_by_actual"]


def test_mtcars_mileage_is_what_r_predicts_by_neighbours_and_by_a_line():
    topic, cars = R["mtcars"], read("mtcars.csv")
    model, test = held_out(topic)
    for fitted, expected in [
        (model, topic),
        (nf.lm(formula(topic), cars), topic["lm_on_all_rows"]),
        (nf.lm(formula(topic), cars[topic["train_rows"]]), topic["lm_on_train_rows"]),
    ]:
        assert_close(fitted.predict(test), expected["predictions"])
        assert_close(np.abs(fitted.predict(test) - topic["actual"]).mean(), expected["mae"])


@pytest.mark.parametrize("name", ["boston_r_split", "boston_sklearn_split"])
def test_boston_prices_and_bands_follow_from_the_nearest_tracts(name):
    train = read("boston.csv")[R[name]["train_rows"]]
    train = train.with_columns(band=np.digitize(train["medv"], [10, 14]))
    for case in R[name]["queries"]:
        new, options = {"lstat": case["x0"]}, {"k": case["k"], "ties": "first", "scale": False}
        prices = nf.knn("medv ~ lstat", train, **options)
        assert sorted(np.take(R[name]["train_rows"], prices.explain(new)["row"])) == sorted(
            case["neighbour_rows"]
        )
        assert_close(prices.predict(new), case["prediction"])
        bands = nf.knn("factor(band) ~ lstat", train, **options)
        assert_close(bands.predict_proba(new), [case["class_probabilities"]])


def test_the_index_finds_the_neighbours_that_r_finds():
    topic = R["aggregators"]
    X, Q = (read(topic[part])[topic["features"]] for part in ("train", "query"))
    distances, rows = nf.Index(X).query(Q, 16)
    assert_array_equal(rows, topic["neighbour_rows"])
    assert_close(distances, topic["distances"])


@cases("aggregators", "k")
def test_aggregators_equal_rs(case):
    topic = R["aggregators"]
    for name, expected in case["predictions"].items():
        model = nf.knn(formula(topic), read(topic["train"]), k=case["k"], scale=False, **R_AGGREGATES[name])
        assert_close(model.predict(read(topic["query"])), expected)


@cases("kknn", "kernel", "k", "scale", "minkowski_p")
def test_kernels_equal_kknns(case):
    topic = R["kknn"]
    train, query = read(topic["train"]), read(topic["query"])
    options = {
        "k": case["k"],
        "weights": R_KERNELS.get(case["kernel"], case["kernel"]),
        "metric": nf.Minkowski(case["minkowski_p"]),
        "scale": case["scale"],
    }
    numbers = nf.knn(formula(topic), train, **options)
    assert_close(numbers.predict(query), case["predictions"])
    weights = np.array(case["first_query_weights"])
    assert_close(numbers.explain(query[0])["weight"], weights / weights.sum())
    classes = nf.knn(formula(topic, "class_target"), train, **options)
    assert_close(classes.predict_proba(query), case["class_probabilities"])


def test_leave_one_out_equals_fnns():
    topic = R["leave_one_out"]
    train = read(topic["train"])
    curve = nf.knn(formula(topic), train, k=topic["k"], scale=False).core.curve
    assert_close(curve.losses * len(train), topic["press"])
    assert_close(1 - curve.losses / train["y"].var(ddof=0), topic["r2_pred"])
    core = nf.knn(formula(topic), train, k=5, scale=False).core
    left_out = core.predict_left_out()
    assert_close(left_out[:, 0], topic["predictions_k5"])


@cases("loess", "features", "degree", "k")
def test_a_local_polynomial_without_a_ridge_is_loess(case):
    topic, aggregate = R["loess"], nf.LocalPolynomial(case["degree"], ridge=0)
    options = {"k": case["k"] - 1, "weights": "tricube", "aggregate": aggregate, "scale": False}
    model = nf.knn(formula(topic | case), read(topic["train"]), **options)
    assert_close(model.predict(read(topic["query"])), case["predictions"])


@cases("ties", "k")
def test_giving_every_tied_row_a_vote_equals_class_knn(case):
    topic = R["ties"]
    model = nf.knn(formula(topic), read(topic["train"]), k=case["k"], ties="all", scale=False)
    query = read(topic["query"])
    assert_close(model.predict_proba(query), case["vote_shares"])
    assert_close(model.predict_proba(query).max(axis=1), case["winning_share"])
    assert_array_equal(np.bincount(model.explain(query)["query"]), case["voters"])
