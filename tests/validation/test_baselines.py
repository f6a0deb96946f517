from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import nearfit as nf
from nearfit.api.comparison import read_compared
from nearfit.io.inputs import as_table
from nearfit.models.settings import Settings


def linear(formula, data):
    return read_compared(formula, as_table(data), Settings.read(), "regression").linear


def test_an_unseen_level_gets_the_average_effect_and_a_missing_one_its_own():
    model = linear("y ~ g", {"g": ["a", "a", "b", None], "y": [1, 3, 10, 6]})
    assert_allclose(model.predict(as_table({"g": ["a", "b", None, "new"]}))[:, 0], [2, 10, 6, 5])


def test_a_missing_number_gets_its_own_mean():
    model = linear("y ~ x", {"x": [0, 1, 2, None, None], "y": [0, 2, 4, 9, 11]})
    assert_allclose(model.predict(as_table({"x": [3, None]}))[:, 0], [6, 10])


def test_a_dummy_may_be_named_as_another_column_is():
    data = {"a": list("aabbab"), "ab": [1, 2, 3, 5, 8, 13], "y": [1, 2, 13, 15, 8, 23]}
    assert_allclose(linear("y ~ .", data).predict(as_table(data))[:, 0], data["y"])


@pytest.mark.parametrize(("effect", "n_levels", "limit"), [(3, 100, 1.25), (0, 900, 1.02)])
def test_many_levels_help_if_they_matter_and_do_no_harm_otherwise(effect, n_levels, limit):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_levels, size=4000)
    y = effect * rng.normal(size=n_levels)[codes] + rng.normal(size=4000)
    model = linear("y ~ g", {"g": codes[:2000].astype(str), "y": y[:2000]})
    errors = model.predict(as_table({"g": codes[2000:].astype(str)}))[:, 0] - y[2000:]
    assert model.model.design.names == ("(Intercept)", "g.mean")
    assert np.sqrt(np.mean(errors**2)) < limit


@pytest.mark.parametrize(("rows", "expected"), [([0, 1, 4, 5], [0, 2]), ([4, 5], [2, 2])])
def test_a_class_that_a_fold_lacks_keeps_its_place(rows, expected):
    whole = read_compared("y ~ x", as_table({"x": range(6), "y": list("aabbcc")}), Settings.read())
    fold = replace(whole, rows=whole.rows.take(np.array(rows)), is_part=True)
    probabilities = fold.linear.predict(as_table({"x": [0, 5]}))
    assert probabilities.argmax(axis=1).tolist() == expected
    assert not probabilities[:, 1].any()


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300, 3)), columns=["x", "z", "y"])
    data["day"] = pd.date_range("2024", periods=300)
    return data.assign(g=rng.choice(list("abc"), 300), h=rng.choice(list("pqrstuvwxyz"), 300))


@pytest.mark.parametrize(
    "right",
    [
        "x - 1",
        "0 + g + x",
        "x * g",
        "g / x",
        "x:g",
        "g * h",
        "poly(x, 2) * g",
        "x * z * g",
        "x * day",
        "(. - day)^2",
    ],
)
def test_the_linear_model_takes_the_formula_as_lm_does(mixed, right):
    predictions = linear(f"y ~ {right}", mixed).predict(as_table(mixed))
    assert_allclose(predictions[:, 0], nf.lm(f"y ~ {right}", mixed).predict(mixed), atol=1e-9)


@pytest.mark.parametrize("columns", [["x", "z"], ["x", "h"]], ids=["dense", "sparse"])
def test_the_logistic_model_is_scikit_learns_on_standardised_dummies(mixed, columns):
    model = read_compared(f"g ~ {' + '.join(columns)}", as_table(mixed), Settings.read()).linear
    X = pd.get_dummies(mixed[columns], drop_first=True, dtype=float)
    X = (X - X.mean()) / X.std(ddof=0)
    expected = LogisticRegression().fit(X, mixed.g).predict_proba(X)
    assert_allclose(model.predict(as_table(mixed)), expected, atol=2e-3)


@pytest.mark.parametrize("columns", [["x", "z"], ["x", "h"]], ids=["dense", "sparse"])
@pytest.mark.parametrize("offset", ["", " + offset(0 * y + 1)"])
def test_two_classes_get_the_same_penalty_with_an_offset_as_without(mixed, columns, offset):
    data = mixed.assign(up=mixed.x + mixed.y > 1)
    model = read_compared(f"up ~ {' + '.join(columns)}{offset}", as_table(data), Settings.read()).linear
    X = pd.get_dummies(data[columns], drop_first=True, dtype=float)
    X = (X - X.mean()) / X.std(ddof=0)
    expected = LogisticRegression(tol=1e-10).fit(X, data.up).predict_proba(X)
    assert_allclose(model.predict(as_table(data)), expected, atol=1e-5)


def test_the_logistic_model_keeps_an_offset_whole(mixed):
    data, formula = mixed.assign(up=mixed.x + mixed.y > 1), "up ~ z + offset(2 * x + 3)"
    model = read_compared(formula, as_table(data), Settings.read()).linear
    assert_allclose(
        model.predict(as_table(data))[:, 1], nf.glm(formula, data, "binomial").predict(data), atol=5e-3
    )
