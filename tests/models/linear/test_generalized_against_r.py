import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
from tests.models.linear.r_answers import assert_close, assert_table, read_data, stored, take, words


def cases(topic):
    return pytest.mark.parametrize(
        "case", stored("glm_cases.json", topic), ids=lambda case: case.get("formula")
    )


def fit_of(case, formula=None):
    request = formula or case["formula"], read_data(case["data"])
    weights = case.get("weights")
    return nf.glm(*request, case["family"], weights) if case.get("family") else nf.lm(*request, weights)


@cases("glm")
def test_all_inference_and_text_equal_r_s(case):
    fit, new = fit_of(case), take(read_data(case["data"]), case["rows"])
    assert_table(fit.coef_table(), case["coefficients"])
    for name, value in case["statistics"].items():
        assert_close([getattr(fit, name)], [np.inf if value is None else value], name)
    if case["lower"]:
        ratios = fit.odds_ratios() if fit.family == "binomial" else fit.rate_ratios()
        assert_close(fit.confint()["lower"], case["lower"])
        assert_close(np.log(ratios["lower"]), case["lower"])
    assert_close(fit.predict(new), case["predictions"], "predictions")
    assert_close(fit.predict(new, scale="link"), case["links"], "links")
    assert_close(fit.predict_interval(new), case["limits"], "limits")
    influence = fit.influence().set_index("row").loc[case["rows"]]
    for name, expected in case["influence"].items():  # R rounds a probability to at least 2e-16
        assert_allclose(influence[name], expected, rtol=1e-8, atol=1e-7, err_msg=name)
    assert_table(anova := fit.anova(), case["anova"])
    assert words(anova) == words(case["anova_text"])
    assert words(str(fit.summary()).partition("Note:")[0]) == words(case["summary_text"])


@cases("nested")
def test_nested_analysis_of_deviance_equals_r_s(case):
    result = nf.anova(*(fit_of(case, formula) for formula in case["formulas"]))
    assert_table(result, case["table"])
    assert words(result) == words(case["text"])


@cases("robust")
def test_robust_errors_equal_those_of_r_s_sandwich(case):
    fit = fit_of(case)
    for se, expected in case["plain"].items():
        assert_close(fit.coef_table(se)["se"], expected, se)
    for se, expected in case["clustered"].items():
        assert_close(fit.coef_table(se, case["cluster"])["se"], expected, f"clustered {se}")
    assert_close(fit.coef_table(cluster=read_data(case["data"])[case["cluster"]])["se"], case["default"])


@cases("spline")
def test_splines_equal_r_s_inside_and_beyond_the_training_range(case):
    fit = fit_of(case)
    assert_table(fit.coef_table(), case["coefficients"])
    assert_close(fit.predict(case["new"]), case["predictions"])
