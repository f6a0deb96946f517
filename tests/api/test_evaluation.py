import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import nearfit as nf

EXAMPLES = Path(__file__).parents[2] / "examples"
LINE = {"x": [0.0, 1, 2, 3], "y": [0.5, 1.5, 2.5, 4.5], "z": [5.0, 3, 2, 0], "c": ["01", "01", "02", "02"]}


@pytest.mark.parametrize("fit", [nf.lm, lambda *given: nf.knn(*given, k=5)])
def test_numbers_get_scikit_learns_metrics_on_the_scale_of_the_response(fit):
    cars = pd.read_csv(EXAMPLES / "auto.csv")
    model, test = fit("log(mpg) ~ weight + year", cars[::2]), cars[1::2]
    scores, pair = model.evaluate(test), (np.log(test.mpg), model.predict(test))
    expected = {
        "mse": metrics.mean_squared_error,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
        "mape": lambda *logs: metrics.mean_absolute_percentage_error(*np.exp(logs)),
    }
    for name, metric in expected.items():
        assert getattr(scores, name) == scores.to_dict()[name] == pytest.approx(metric(*pair))
    assert isinstance(scores.table(), pd.DataFrame)
    assert "of log(mpg), except that MAPE and the ratios are of mpg" in repr(scores)


def test_classes_get_scikit_learns_metrics():
    iris = pd.read_csv(EXAMPLES / "iris.csv")
    model, test = nf.knn("Species ~ Sepal.Width", iris[::2], k=7), iris[1::2]
    scores, predicted = model.evaluate(test), model.predict(test)
    assert scores.accuracy == metrics.accuracy_score(test.Species, predicted)
    assert_array_equal(scores.confusion, metrics.confusion_matrix(test.Species, predicted))
    expected = metrics.precision_recall_fscore_support(test.Species, predicted, average="macro")[:3]
    assert_allclose([scores.precision, scores.recall, scores.f1], expected)
    auc = metrics.roc_auc_score(test.Species, model.predict_proba(test), multi_class="ovr")
    assert scores.auc == pytest.approx(auc)
    probabilities = model.predict_proba(test)
    assert scores.log_loss == pytest.approx(metrics.log_loss(test.Species, probabilities))
    assert scores.brier == pytest.approx(metrics.brier_score_loss(test.Species, probabilities))
    assert scores.pr_auc == pytest.approx(metrics.average_precision_score(test.Species, probabilities))
    assert scores.table()["n"].tolist() == [25, 25, 25]


def test_undefined_metrics_are_nan_and_say_why():
    scores = nf.knn("cbind(y, z) ~ x", LINE, k=1).evaluate({"x": [0, 3], "y": [1.5, 1.5], "z": [4, 0]})
    assert_allclose([scores.mae, scores.mape, scores.r2], [[2, 0.5], [4 / 3, np.nan], [np.nan, 0.875]])
    assert "MAPE is undefined, because z is zero in 1 row" in repr(scores)
    assert "R-squared is undefined, because y does not vary" in repr(scores)
    assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["mape"][1] is None


def test_rows_that_cannot_be_scored_are_counted():
    test = {"x": [0, None, 2, 3], "y": [1, 2, None, 4]}
    linear, neighbors = nf.lm("y ~ x", LINE).evaluate(test), nf.knn("y ~ x", LINE, k=1).evaluate(test)
    assert (linear.n, linear.n_without_response, linear.n_without_prediction) == (2, 1, 1)
    assert (neighbors.n, neighbors.n_without_response, neighbors.n_without_prediction) == (3, 1, 0)
    assert "skipped 1 without a response; skipped 1 without a predictor" in repr(linear)


def test_a_file_is_read_by_the_models_types_and_a_new_class_counts_as_wrong(tmp_path):
    (tmp_path / "test.csv").write_text("x,c\n0,01\n3,02\n3,03\n")
    scores = nf.knn("c ~ x", LINE, k=1).evaluate(tmp_path / "test.csv")
    assert scores.classes == ("01", "02", "03")
    assert_array_equal(scores.confusion, [[1, 0, 0], [0, 1, 0], [0, 1, 0]])
    assert "Training lacked 03" in repr(scores)


@pytest.mark.filterwarnings("error")
def test_one_row_of_one_class_has_no_auc():
    scores = nf.knn("c ~ x", LINE, k=1).evaluate({"x": 0, "c": "01"})
    assert (scores.accuracy, scores.to_dict()["auc"]) == (1, None)
    assert scores.plot().axes[1].get_title("left") == "ROC: AUC NA"


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ({"x": [1]}, "no column 'y', so there is no truth"),
        ({"x": [], "y": []}, "has no rows"),
        ({"x": [1], "y": [None]}, "No test row has a value of y"),
        ({"x": [1, 2], "y": [None, np.inf]}, "y is infinite in test row 1"),
    ],
)
def test_a_test_table_without_a_truth_is_refused(test, message):
    for model in (nf.lm("y ~ x", LINE), nf.knn("y ~ x", LINE, k=1)):
        with pytest.raises(nf.NearfitError, match=message):
            model.evaluate(test)


def test_yes_is_the_positive_class_though_it_is_the_commoner():
    stores = pd.read_csv(EXAMPLES / "carseats.csv")
    model, test = nf.knn("US ~ Advertising + Age", stores[::2], k=7), stores[1::2]
    scores, pair = model.evaluate(test), (test.US, model.predict(test))
    expected = metrics.precision_recall_fscore_support(*pair, average="binary", pos_label="Yes")[:3]
    assert_allclose([scores.precision, scores.recall, scores.f1], expected)
    assert_allclose(scores.table()["recall"], metrics.recall_score(*pair, average=None))
    assert scores.positive == "Yes" and "For Yes: precision" in repr(scores)


def test_an_infinite_prediction_is_refused_with_its_row():
    with pytest.raises(nf.NearfitError, match=r"[Rr]ow 1\b"):
        nf.lm("z ~ log(y)", LINE).evaluate({"y": [1, 0], "z": [1, 2]})


@pytest.mark.parametrize("fit", [nf.lm, lambda *given: nf.knn(*given, k=5)])
def test_a_test_file_may_spell_the_response_in_another_case(fit, tmp_path):
    cars = pd.read_csv(EXAMPLES / "auto.csv")
    cars.rename(columns=str.upper).to_csv(tmp_path / "cars.csv", index=False)
    model = fit("log(mpg) ~ weight + year", cars)
    assert model.evaluate(tmp_path / "cars.csv").rmse == model.evaluate(cars).rmse


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    return pd.DataFrame({"x": x, "y": np.where(rng.logistic(size=600) < 2 * x - 3, "bad", "good")})


@pytest.fixture(scope="module", params=["knn", "glm"])
def lender(request, loans):
    """A model, and the probability of a bad loan that it gives the other half."""
    if request.param == "knn":
        model = nf.knn("y ~ x", loans[:300], k=31)
        return model, model.predict_proba(loans[300:])[:, 0]
    model = nf.glm("y ~ x", loans[:300], "binomial")
    return model, 1 - model.predict(loans[300:])


def test_the_rarer_class_is_positive_and_costs_choose_the_class(lender, loans):
    (model, chances), test = lender, loans[300:]
    is_bad, is_refused = (test.y == "bad").to_numpy(), chances > 0.1
    scores = model.evaluate(test, costs={("bad", "good"): 9})
    assert (scores.positive, scores.n_in_training) == ("bad", 0)
    assert scores.cost == pytest.approx(np.mean(9 * (is_bad & ~is_refused) + (~is_bad & is_refused)))
    assert (
        scores.recall
        == model.evaluate(test, threshold=0.1, positive="bad").recall
        == pytest.approx(is_refused[is_bad].mean())
    )
    assert scores.pr_auc == pytest.approx(metrics.average_precision_score(is_bad, chances))
    assert scores.brier == pytest.approx(metrics.brier_score_loss(is_bad, chances))
    assert model.evaluate(test, positive="good").recall > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "Bad!"}, "Did you mean 'bad'"),
        ({"costs": {("bad", "fine"): 2}}, "'fine', which is no class"),
        ({"costs": {}, "threshold": 0.5}, "Give only one"),
    ],
)
def test_a_decision_that_makes_no_sense_is_refused(lender, loans, options, message):
    with pytest.raises(nf.NearfitError, match=message):
        lender[0].evaluate(loans, **options)


def test_calibration_sets_each_probability_against_how_often_it_came_true(loans):
    loans = loans.assign(x=loans.x > 1)
    panel = nf.glm("y ~ x", loans[:300], "binomial").evaluate(loans[300:]).plot().axes[3]
    shares = [(half.y == "bad").groupby(half.x).mean() for half in (loans[:300], loans[300:])]
    assert panel.get_xlabel() == "Probability given to bad"
    assert_allclose(panel.lines[0].get_data(), shares, atol=1e-6)


def test_training_rows_are_noticed_in_any_order_and_among_others(lender, loans):
    assert "These are training rows" in repr(lender[0].evaluate(loans[299::-1]))
    assert lender[0].evaluate(loans[280:]).n_in_training == 20


def test_rows_that_are_alike_by_chance_are_not_training_rows():
    coins = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 6)), columns=[*"abcdey"])
    model = nf.knn("y ~ .", coins[:200], k=5)
    assert (model.evaluate(coins[200:]).n_in_training, model.evaluate(coins[:200]).n_in_training) == (0, 200)


# A model that predicts `value` for each sale, and sales whose ratios are 1.2, 1, 0.9 and 0.8.
SALES = {"value": [120.0, 200, 360, 640], "price": [100.0, 200, 400, 800], "town": ["b", "a", "b", None]}
VALUED = {"value": SALES["value"], "price": SALES["value"]}


@pytest.mark.parametrize("scale", ["response", "original"])
@pytest.mark.parametrize("fit", [nf.lm, lambda *given: nf.knn(*given, k=1)])
def test_the_ratio_study_is_of_the_amounts_and_matches_a_calculation_by_hand(fit, scale):
    scores = fit("log(price) ~ log(value)", VALUED).evaluate(SALES, scale=scale)
    assert scores.median_ratio == pytest.approx(0.95)
    assert scores.cod == pytest.approx(100 * (0.25 + 0.05 + 0.05 + 0.15) / 4 / 0.95)
    assert scores.prd == pytest.approx(0.975 / (1320 / 1500))
    values = [113.1579, 205.2632, 389.4737, 736.8421]  # half the price, and half the value over 0.95
    slope = np.polyfit(np.log2(values), np.array([0.25, 0.05, -0.05, -0.15]) / 0.95, 1)[0]
    assert scores.prb == scores.to_dict()["prb"] == pytest.approx(slope, rel=1e-5)
    assert "13.2%" in repr(scores)
    if scale == "original":
        assert scores.mae == pytest.approx((20 + 0 + 40 + 160) / 4)
        assert scores.table()["target"].to_list() == ["price"]


def test_there_is_no_ratio_study_unless_all_targets_are_positive():
    scores = nf.lm("z ~ x", LINE).evaluate(LINE, by="c")
    assert np.isnan(scores.cod) and "cod" not in scores.table().columns and "COD" not in repr(scores)


def test_each_level_is_scored_as_its_rows_alone_would_be(tmp_path):
    model, sales = nf.lm("log(price) ~ log(value)", VALUED), pd.DataFrame(SALES)
    sales.to_csv(tmp_path / "sales.csv", index=False)
    scores = model.evaluate(tmp_path / "sales.csv", scale="original", by="town")
    table = scores.table()
    assert table["town", "n"].rows() == [("a", 1), ("b", 2), (None, 1)]
    alone = model.evaluate(sales[sales.town == "b"], scale="original")
    assert_allclose(table["rmse", "cod", "prd", "prb"].row(1), [alone.rmse, alone.cod, alone.prd, alone.prb])
    assert scores.n == 4 and "(missing)" in repr(scores)
    assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["rows"][0]["town"] == "a"


@pytest.mark.parametrize(
    "fit", [lambda *given: nf.glm(*given, "binomial"), lambda *given: nf.knn(*given, k=5)]
)
def test_classes_are_scored_by_level_too(fit):
    cars = pd.read_csv(EXAMPLES / "mtcars.csv")
    model = fit("am ~ wt", cars)
    scores = model.evaluate(cars, by="cyl", threshold=0.3)
    alone = model.evaluate(cars[cars.cyl == 8], threshold=0.3)
    last = scores.table().iloc[-1]
    assert (last.cyl, last.n, last.accuracy, last.recall) == (8, 14, alone.accuracy, alone.recall)
    assert "cyl  Rows  Accuracy" in repr(scores)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"by": "town"}, "by='town' is no column"),
        ("y ~ x", {"by": ["c"]}, "one column"),
        ("y ~ x", {"scale": "dollars"}, "scale='dollars' is not known"),
        ("I(1 / y) ~ x", {"scale": "original"}, "the response is"),
        ("c ~ x", {"scale": "original"}, "is for numbers"),
    ],
)
def test_a_wrong_scale_or_column_of_levels_is_refused(formula, options, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn(formula, LINE, k=1).evaluate(LINE, **options)
