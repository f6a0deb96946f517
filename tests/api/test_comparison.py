import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ttest_rel

import nearfit as nf

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def stores():
    return nf.read_table(EXAMPLES / "carseats.csv").head(120)


@pytest.mark.parametrize(("n_rows", "n_classes", "folds"), [(200, 2, 3), (90, 3, 2), (8, 2, 8)])
def test_with_random_labels_nothing_beats_the_constant_guess(n_rows, n_classes, folds):
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.normal(size=n_rows) for j in range(10)}
    data["y"] = rng.permutation(np.arange(n_rows) % n_classes).astype(str)
    comparison = nf.compare("y ~ .", data, folds)
    assert comparison.verdict.startswith("No model clearly beats the constant guess (Brier score")
    constant = comparison.table().row(0, named=True)
    assert (constant["error_rate"], constant["auc"]) == pytest.approx((1 - 1 / n_classes, 0.5))


def test_neighbours_win_on_a_curve():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    comparison = nf.compare("y ~ x", {"x": x, "y": np.cos(3 * x) + noise / 10}, folds=2)
    assert comparison.beats("textbook", "linear") and not comparison.beats("linear", "textbook")
    assert comparison.best in ("textbook", "automatic")
    assert repr(comparison).startswith(comparison.verdict)
    assert len(json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["differences"]) == 6


def test_a_line_wins_on_a_line_though_a_few_rows_make_up_the_neighbours_error():
    x = np.random.default_rng(0).lognormal(size=60)
    comparison = nf.compare("y ~ x", {"x": x, "y": 2 * x + np.sin(99 * x) / 1000}, folds=2)
    assert comparison.beats("linear", "textbook") and comparison.beats("linear", "constant")
    pairs = comparison.differences()
    assert (pairs["difference"].is_between(pairs["lower"], pairs["upper"])).all()


def test_each_model_is_the_one_that_a_user_would_fit_without_the_held_out_rows(stores):
    stores = stores.with_columns(w=pl.col("Age") / 10)
    formula, options = (
        "Sales ~ poly(Price, 2) + ns(Advertising, 2) + ShelveLoc + Age * Income",
        {"k": 4, "scale": "range"},
    )
    predictions = nf.compare(formula, stores, test=0.25, sample_weight="w", **options).predictions()
    test, train = stores[predictions["row"]], stores[np.delete(np.arange(120), predictions["row"])]
    assert len(test) == 30
    assert_allclose(predictions["constant"], np.average(train["Sales"], weights=train["w"]))
    assert_allclose(predictions["linear"], nf.lm(formula, train, "w").predict(test))
    assert_allclose(
        predictions["textbook"], nf.knn(formula, train, sample_weight="w", **options).predict(test)
    )
    assert_allclose(predictions["automatic"], nf.knn(formula, train, sample_weight="w").predict(test))


def test_an_interaction_with_a_factor_is_the_linear_models_alone(stores):
    comparison = nf.compare("Sales ~ Price * ShelveLoc - 1", stores[::2], test=stores[1::2], k=3)
    predictions, train, test = comparison.predictions(), stores[::2], stores[1::2]
    assert_allclose(predictions["linear"], nf.lm("Sales ~ Price * ShelveLoc - 1", train).predict(test))
    assert_allclose(predictions["textbook"], nf.knn("Sales ~ Price + ShelveLoc", train, k=3).predict(test))
    assert "the columns of Price:ShelveLoc singly" in repr(comparison)


def test_class_weights_count_in_the_fits_and_in_the_errors(stores):
    formula, options = "US ~ Advertising + Price", {"k": 9, "class_weight": "balanced"}
    comparison = nf.compare(formula, stores[::2], test=stores[1::2], score="error", **options)
    expected = nf.knn(formula, stores[::2], **options).evaluate(stores[1::2]).table()["recall"].mean()
    assert comparison.errors["textbook"] == pytest.approx(1 - expected)
    assert comparison.errors["constant"] == pytest.approx(0.5)


def test_the_order_of_the_rows_changes_nothing(stores):
    shuffled = stores.sample(fraction=1, shuffle=True, seed=1)
    first, second = (nf.compare("Sales ~ Price + ShelveLoc", rows, folds=2) for rows in (stores, shuffled))
    assert_allclose(first.table().drop("model"), second.table().drop("model"), atol=1e-9)


def test_groups_take_away_the_reward_for_remembering_them():
    rng = np.random.default_rng(0)
    person = np.arange(180) // 6
    x, y = rng.normal(size=(2, 30))[:, person]
    data = {"x": x + rng.normal(size=180) / 1e4, "y": y, "person": person}
    assert nf.compare("y ~ x", data, 2).beats("textbook", "constant")
    assert nf.compare("y ~ x", data, 2, groups="person").verdict.startswith("No model clearly beats")


def test_a_test_table_gets_the_paired_t_interval_and_may_have_new_classes():
    penguins = nf.read_table(EXAMPLES / "penguins.csv")
    train = penguins[::2].filter(pl.col("species") != "Chinstrap")
    comparison = nf.compare("species ~ .", train, test=penguins[1::2], score="error")
    rows = comparison.predictions()
    wrong = [(rows[model] != rows["actual"]).cast(float) for model in ("logistic", "constant")]
    pair = comparison.differences().row(0, named=True)
    assert_allclose([pair["lower"], pair["upper"]], ttest_rel(*wrong).confidence_interval())
    assert "Training lacked Chinstrap" in repr(comparison)


def test_a_big_table_scores_only_some_folds_and_says_so(stores):
    comparison = nf.compare("Sales ~ Price", stores, max_scored=20)
    assert comparison.n == 20
    assert "20 of 120 rows, in 2 of 10 shuffled folds" in repr(comparison)


def test_a_handful_of_rows_gets_no_verdict(stores):
    comparison = nf.compare("Sales ~ Price", stores, test=stores.tail(3))
    assert comparison.verdict == "Can't tell which model is best from 3 rows."


def test_rounding_is_no_victory():
    comparison = nf.compare("y ~ x", {"x": np.arange(30) / 7, "y": [0.1] * 30}, folds=2)
    assert comparison.best == "constant" and comparison.verdict.startswith("No model clearly beats")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Sales", {"folds": 1}, "folds=1 is not a number of folds"),
        ("Sales", {"test": 20}, "not a share of the rows"),
        ("Sales", {"test": 0.999}, "leaves 0 of 120 rows"),
        ("Sales", {"groups": "US"}, "leaves 1 of 2 groups"),
        ("Sales", {"k": 115}, "With 12 rows held out: k=115"),
        ("Sales", {"max_scored": 0}, "max_scored=0"),
        ("Sales", {"test": {"Price": [1]}}, "no column 'Sales'"),
        ("Sales", {"class_weight": "balanced"}, "class_weight is for classification"),
        ("Sales", {"score": "auc"}, "score='auc' is not for numbers. Choose from 'rmse', 'mae'"),
        ("US", {"score": "logloss"}, "Did you mean 'log_loss'"),
        ("ShelveLoc ~ Age + offset(Price)", {}, "numbers or two classes"),
        ("cbind(Sales, Age) ~ Price", {}, "one response"),
    ],
)
def test_refusals(stores, formula, options, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.compare(formula, stores, **options)


@pytest.mark.filterwarnings("error")
def test_a_class_of_weight_zero_has_no_roc_curve(stores):
    comparison = nf.compare("ShelveLoc ~ Sales", stores, test=0.3, k=3, class_weight={"Medium": 0})
    assert comparison.table()["auc"].is_finite().all()


def test_a_rare_class_is_judged_by_its_probabilities():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2500)
    loans = {"x": x, "y": np.where(rng.logistic(size=2500) < x - 3, "bad", "good")}
    comparison = nf.compare("y ~ x", loans, test=0.8, k=50)
    assert comparison.measure == "Brier score" and comparison.beats("logistic", "constant")
    assert repr(comparison).splitlines()[4].split()[-5:] == ["Error", "rate", "Log", "loss", "AUC"]


def test_a_higher_auc_wins(stores):
    comparison = nf.compare("US ~ Advertising", stores[::2], test=stores[1::2], score="auc", k=9)
    model = nf.knn("US ~ Advertising", stores[::2], k=9)
    assert comparison.errors["textbook"] == pytest.approx(model.evaluate(stores[1::2]).auc)
    assert comparison.errors[comparison.best] == pytest.approx(max(comparison.errors.values()))
    assert comparison.beats("textbook", "constant") and not comparison.beats("constant", "textbook")


def test_an_offset_is_added_by_every_model_and_the_constant_suits_the_score(stores):
    train, test, formula = stores[:61], stores[61:], "Price ~ bs(Sales, 4) + offset(CompPrice)"
    predictions = nf.compare(formula, train, test=test, k=3, score="mae").predictions()
    neighbors = nf.knn("I(Price - CompPrice) ~ bs(Sales, 4)", train, k=3)
    assert_allclose(predictions["actual"], test["Price"])
    assert_allclose(predictions["linear"], nf.lm(formula, train).predict(test))
    assert_allclose(predictions["textbook"], neighbors.predict(test) + test["CompPrice"])
    assert_allclose(
        predictions["constant"], (train["Price"] - train["CompPrice"]).median() + test["CompPrice"]
    )


def test_a_dated_table_is_scored_on_later_rows_and_a_trend_does_not_run_away():
    day = np.arange(200)
    data = {"day": np.datetime64("2020-01-01") + day, "y": day + np.sin(day) / 9}
    comparison = nf.compare("y ~ day", data, folds=2)
    rows = comparison.predictions()
    assert rows["row"].to_list() == [*range(100, 200)]
    assert_allclose(rows["constant"], np.repeat([49.5, 74.5], 50), atol=0.01)
    assert_allclose(rows["linear"], np.repeat([99, 149], 50), atol=0.1)
    assert "In time order by day" in repr(comparison)
    assert "at random" in repr(nf.compare("y ~ day", data, test=0.2, time=False))
