import pandas as pd
import pytest

import nearfit as nf
from tests.models.linear.r_answers import assert_close, assert_table, read_data, stored, take, words


def check_fit(case):
    data = read_data(case["data"])
    fit = nf.lm(case["formula"], data, weights=case.get("weights"))
    assert_table(fit.coef_table(), case["coefficients"])
    for name, value in case["statistics"].items():
        assert_close([getattr(fit, name)], [value], name)
    new = take(data, case["rows"])
    assert_close(fit.predict(new), case["predictions"], "predictions")
    return fit, new


@pytest.mark.parametrize("case", stored("lm_formulas.json"), ids=lambda case: case["formula"])
def test_a_formula_gives_r_s_names_estimates_and_predictions(case):
    check_fit(case)


@pytest.mark.parametrize("case", stored("lm_cases.json"), ids=lambda case: case["formula"])
def test_all_inference_and_text_equal_r_s(case):
    fit, new = check_fit(case)
    assert_table(fit.confint(), case["confint"])
    assert_table(fit.anova(), case["anova"])
    influence = pd.DataFrame({name: list(fit.influence()[name]) for name in ("row", *case["influence"])})
    assert_table(influence.set_index("row").loc[case["rows"]], case["influence"])
    for kind, limits in case["intervals"].items():
        assert_close(fit.predict_interval(new, kind=kind), limits, kind)
    if "weighted_interval" in case:
        assert_close(fit.predict_interval(new, weights=case["weights"]), case["weighted_interval"])
    if "hc3" in case:
        assert_close(fit.coef_table(se="hc3")["se"], case["hc3"], "hc3")
    if "vif" in case:
        assert_table(fit.vif(), case["vif"])
    assert words(fit.summary()) == words(case["summary_text"])
    assert words(fit.anova()) == words(case["anova_text"])


@pytest.mark.parametrize("case", stored("lm_extra.json", "nested"), ids=lambda case: case["data"])
def test_nested_anova_equals_r_s(case):
    result = nf.anova(*(nf.lm(formula, read_data(case["data"])) for formula in case["formulas"]))
    assert_table(result, case["table"])
    assert words(result) == words(case["text"])
