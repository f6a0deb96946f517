"""R's answers are stored in tests/reference, beside the scripts that made them."""

import json
import re
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearfit as nf

REFERENCE = Path(__file__).parents[2] / "reference"


def stored(file, topic=None):
    entries = json.loads((REFERENCE / file).read_text(encoding="utf-8"))
    return [entry for entry in entries if entry.get("topic") == topic]


@cache
def read_data(file):
    path = REFERENCE / file if (REFERENCE / file).exists() else REFERENCE.parents[1] / "examples" / file
    data = pd.read_csv(path, na_values=["?"])
    if file == "lm_mixed.csv":
        data["size"] = pd.Categorical(
            data["size"], ["small", "medium", "large", "huge", "vast"], ordered=True
        )
        data["dose"] = pd.Categorical(data["dose"], ["none", "unused", "low", "high"])
        columns = {name: data[name] for name in data}
        return columns | {"day": data["day"].to_numpy("M8[D]")}
    return data


def take(data, rows):
    return {name: data[name][rows] for name in data}


def assert_close(actual, expected, what=""):
    expected = pd.DataFrame([expected] if not isinstance(expected, list) else expected).to_numpy(float)
    assert_allclose(pd.DataFrame(list(actual)).to_numpy(float), expected, rtol=1e-8, atol=1e-10, err_msg=what)


def assert_table(table, expected):
    for name, column in expected.items():
        if name == "term":
            assert list(table[name]) == column
        else:
            assert_close(table[name], column, name)


def words(text):
    """The lines after the call, without their spacing."""
    lines = re.sub(r"\A\s*Call:.*?\n\n", "", str(text), flags=re.DOTALL).strip().splitlines()
    return [" ".join(line.split()) for line in lines]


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
