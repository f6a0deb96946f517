"""Small tables that libraries are known to get wrong, and what a fit refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import nearfit as nf
from nearfit.models.linear import design
from nearfit.models.linear.design import Factor
from nearfit.runtime.threads import blas_threads_for

X = np.arange(1, 7)
D = {"y": [1, 3, 2, 5, 4, 7], "x": X, "x2": 2 * X, "g": list("ababcc")}


def estimates(fit):
    return dict(zip(fit.coef_table()["term"], fit.coef_table()["estimate"]))


def test_a_power_of_integers_is_a_power():
    assert_allclose(list(estimates(nf.lm("y ~ x + I(x^2)", D)).values()), [0.9, 0.4036, 0.0893], atol=5e-5)


def test_cut_keeps_its_training_intervals():
    fit = nf.lm("y ~ 0 + cut(x, 2)", D)
    assert list(estimates(fit)) == ["cut(x, 2)(0.995,3.5]", "cut(x, 2)(3.5,6]"]
    assert_allclose(fit.predict({"x": [1, 2, 6, 60]}), [2, 2, 16 / 3, np.nan])


@pytest.mark.parametrize("arguments", ["x", "x, 2.5", "x, c(1, 1)", "x, c(1, NA)", "0 * x, 2", "x, 2, 'a'"])
def test_intervals_that_cannot_be_made_are_refused(arguments):
    with pytest.raises(nf.NearfitError, match="Cannot compute cut"):
        nf.lm(f"y ~ cut({arguments})", D)


def test_overlapping_fits_give_blas_its_threads_back():
    def counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    with threadpool_limits(2):
        before, first, second = counts(), blas_threads_for(10), blas_threads_for(10)
        first.__enter__(), second.__enter__()
        assert set(counts()) <= {1}
        first.__exit__(None, None, None), second.__exit__(None, None, None)
        assert counts() == before


def test_the_later_of_two_collinear_columns_is_aliased():
    found = estimates(nf.lm("y ~ x + x2", D))
    assert_allclose([found["x"], found["x2"]], [1.0286, np.nan], atol=5e-5)


def test_sequential_anova_keeps_the_order_of_the_formula():
    assert_allclose(nf.lm("y ~ x + g", D).anova()["sum_sq"][:2], [18.514, 2.319], atol=5e-4)


def test_a_timestamp_loses_no_digits():
    data = D | {"t": 1.7e9 + X - 1}
    fit, plain = nf.lm("y ~ t", data), nf.lm("y ~ x", data)
    assert round(fit.r2, 4) == 0.7935
    assert_allclose(fit.predict_interval(data), plain.predict_interval(data), rtol=1e-13)
    assert "t is nearly collinear" in str(fit.summary())


def test_an_empty_level_is_dropped():
    fit = nf.lm("y ~ g", D | {"g": pd.Categorical(D["g"], list("zcba"))})
    assert list(estimates(fit)) == ["(Intercept)", "gb", "ga"]


def test_dotted_and_backticked_names_fit():
    fit = nf.lm("y ~ log(a.b) + `my col`", {"y": D["y"], "a.b": X, "my col": X % 2})
    assert list(estimates(fit)) == ["(Intercept)", "log(a.b)", "`my col`"]


def test_an_unseen_level_is_refused_with_its_row_in_the_whole_table(monkeypatch):
    monkeypatch.setattr(design, "BLOCK_CELLS", 1)
    with pytest.raises(nf.NearfitError, match="Row 700 has the level 'q' of g"):
        nf.lm("y ~ g", D).predict({"g": ["a"] * 700 + ["q"]})


def test_a_number_between_two_levels_is_unseen():
    with pytest.raises(nf.NearfitError, match=r"'1\.5' of factor\(x\)"):
        nf.lm("y ~ factor(x)", D).predict({"x": [1.5]})


def test_a_missing_predictor_gives_a_missing_prediction():
    fit = nf.lm("y ~ x + g", D)
    new = {"x": [1, None, 3], "g": ["a", "b", None]}
    assert np.isnan(fit.predict(new)).tolist() == [False, True, True]
    assert np.isnan(fit.predict_interval(new)[:, 0]).tolist() == [False, True, True]
    assert fit.predict({"x": [], "g": []}).shape == (0,)


def test_new_data_may_spell_a_column_in_another_type():
    fit = nf.lm("y ~ x + I(!b)", D | {"b": X % 2 == 0})
    expected = fit.predict({"x": [2.0], "b": [True]})
    assert fit.predict({"x": ["2"], "b": ["TRUE"]}) == fit.predict({"x": [2], "b": [1]}) == expected
    with pytest.raises(nf.NearfitError, match="infinite in row 1"):
        fit.predict({"x": [1, np.inf], "b": [True, True]})


def test_a_prediction_that_rests_on_an_aliased_coefficient_warns(recwarn):
    fit = nf.lm("y ~ x + x2", D)
    fit.predict({"x": [0, 3.5, 1e6], "x2": [0, 7, 2e6]})
    assert not recwarn
    with pytest.warns(UserWarning, match="1 of these predictions, first that of row 1"):
        fit.predict({"x": [1, 1], "x2": [2, 3]})


def test_more_columns_than_rows_leave_no_degrees_of_freedom():
    fit = nf.lm("y ~ factor(x) * g", D)
    assert (fit.df_residual, fit.r2) == (0, 1)
    assert_allclose(fit.predict(D), D["y"])
    assert np.isnan(fit.confint()["lower"].to_numpy()).all()
    assert np.isnan(fit.influence()["rstandard"].to_numpy()).all()
    assert "ALL 6 residuals are 0" in str(fit.summary())


@pytest.mark.parametrize("formula", ["x2 ~ x", "I(0 * y + 3) ~ x"])
def test_a_perfect_fit_says_so(formula):
    fit = nf.lm(formula, D)
    assert "essentially perfect" in str(fit.summary())
    assert list(fit.anova()["term"]) == ["x", "Residuals"]


def test_a_model_without_coefficients_predicts_its_offset():
    fit = nf.lm("y ~ 0 + offset(x)", D)
    assert_allclose(fit.predict_interval(D, kind="confidence"), np.column_stack([X, X]))
    assert_allclose(fit.influence()["residual"], D["y"] - X)
    assert "No Coefficients" in str(fit.summary())


def test_few_residuals_are_listed_by_row():
    lines = str(nf.lm("y ~ 1", {"y": [1, None, 2, 6]}).summary()).splitlines()
    assert [line.split() for line in lines[4:6]] == [["0", "2", "3"], ["-2", "-1", "3"]]
    assert "  (1 observation deleted due to missingness)" in lines


def test_polynomial_contrasts_stay_orthonormal_for_many_levels():
    contrasts = Factor(tuple(range(80)), ordered=True).columns(np.arange(80), slice(None), full=False)
    assert_allclose(contrasts @ contrasts.T, np.eye(79), atol=1e-12)
    assert_allclose(np.corrcoef(contrasts[0], np.arange(80))[0, 1], 1)


@pytest.mark.parametrize(
    ("formula", "more", "weights", "message"),
    [
        ("g ~ x", {}, None, "response g holds categories"),
        ("cbind(y, x) ~ g", {}, None, "one response"),
        ("y ~ log(x - 1)", {}, None, r"log\(x - 1\) is infinite in row 0"),
        ("y ~ z", {"z": [None] * 6}, None, "z is missing in 6 of 6"),
        ("y ~ z", {"z": ["a"] * 6}, None, "z is 'a' in every complete row"),
        ("y ~ x + z:x2", {"z": X * 1e307}, None, "z:x2 are too large"),
        ("y ~ z", {"z": X * 1e-200}, None, "z are too small"),
        ("y ~ x", {"w": [None, 1, -2, 1, 1, 1]}, "w", "Row 2 has the weight -2"),
        ("y ~ x", {"w": 0 * X}, "w", "Every weight"),
        ("y ~ x", {}, "g", "weights in 'g' are categories"),
        ("y ~ x", {}, "X2", "Did you mean 'x2'"),
        ("y ~ x", {}, X, "give the column's name"),
        ("y ~ x", {name: [] for name in D}, None, "no rows"),
    ],
)
def test_refusals_name_the_cause(formula, more, weights, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.lm(formula, D | more, weights=weights)


def test_too_many_coefficients_are_refused_before_any_is_built():
    with pytest.raises(nf.NearfitError, match=r"limit is 5,000.*factor\(a\):factor\(b\)"):
        nf.lm("y ~ factor(a) * factor(b)", dict.fromkeys("yab", np.arange(3000)))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: nf.lm("y ~ x + x2", D).vif(), "x2 is aliased"),
        (lambda: nf.lm("y ~ 0 + x + g", D).vif(), "with an intercept"),
        (lambda: nf.lm("y ~ I(x == 3)", D).coef_table(se="hc3"), "row 2 alone"),
        (lambda: nf.lm("y ~ x", D).coef_table(se="HC3"), "Did you mean 'hc3'"),
        (lambda: nf.lm("y ~ x", D).confint(95), "give 0.95"),
        (lambda: nf.lm("y ~ x", D).predict_interval(D, kind="conf"), "'confidence'"),
        (lambda: nf.lm("y ~ x", D).predict({"g": ["a"]}), "no column 'x'"),
        (lambda: nf.anova(nf.lm("y ~ x", D), nf.lm("y ~ g", D)), "not nested"),
        (lambda: nf.anova(nf.lm("y ~ offset(x)", D), nf.lm("y ~ g", D)), "not nested"),
        (lambda: nf.anova(nf.lm("y ~ 1", D), nf.lm("log(y) ~ x", D)), "different responses"),
        (lambda: nf.anova(nf.lm("y ~ 1", D), nf.lm("y ~ x", D, "x")), "different weights"),
        (lambda: nf.anova(nf.lm("y ~ 1", D), nf.lm("y ~ sqrt(x - 2)", D)), "6 and 5 rows"),
        (lambda: nf.anova("y ~ x"), "fits made by lm"),
        (lambda: nf.lm(D, "y ~ x"), "formula comes first"),
    ],
)
def test_inference_that_is_not_defined_is_refused(ask, message):
    with pytest.raises(nf.NearfitError, match=message):
        ask()
