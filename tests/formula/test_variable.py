from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nearfit.errors import NearfitError
from nearfit.formula import Variable
from nearfit.formula.values import numeric
from nearfit.io.inputs import as_table

SIZES = pd.Categorical(["small", "large", "large", "small", "small"], ["small", "large"], ordered=True)
TABLE = as_table({"x": [1.0, 2, None, 4, 9], "g": list("abcab"), "size": SIZES, "same": [0.1] * 5})


def values(variable, table):
    return np.array([numeric(column) for _, column in variable.evaluate(table)])


def test_a_bare_column_is_not_copied():
    assert Variable.column("x").learn(TABLE).evaluate(TABLE) == [("", TABLE["x"])]


@pytest.mark.parametrize(
    "source",
    [
        "poly(x, 2)",
        "ns(x, 3)",
        "bs(x, df = 4)",
        "log(2 + scale(x))",
        "I((x - mean(x))/sd(x))",
        "I(x > median(x))",
        "I(max(x) - min(x))",
        "as.numeric(size)",
        'I(size > "small")',
    ],
)
def test_what_was_learned_is_frozen_for_new_rows(source):
    variable = Variable(source).learn(TABLE)
    new = as_table({"x": [2.0], "size": ["large"]})
    assert_allclose(values(variable, new), values(variable, TABLE)[:, 1:2])


def test_statistics_skip_missing_values():
    assert_allclose(values(Variable("I(x - mean(x, na.rm = TRUE))"), TABLE), [[-3, -2, np.nan, 0, 5]])


def test_polynomials_of_timestamps_are_orthonormal():
    basis = values(Variable("poly(t, 12)"), as_table({"t": 1.7e9 + np.arange(200)}))
    assert_allclose(basis @ basis.T, np.eye(12), atol=1e-12)


def test_a_constant_keeps_all_its_digits_but_prints_as_in_r():
    variable = Variable.from_tree(Variable("I(x * 0.12345678901234566)")._tree)
    assert variable.label == "I(x * 0.123456789012346)"
    assert values(Variable(variable.source), TABLE)[0, 0] == 0.12345678901234566


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("log(g)", r"log\(g\): it needs numbers, but got categories such as 'c'"),
        ("I(g > 1)", "needs numbers"),
        ("month(x)", "needs dates"),
        ("bs(x, df = 2)", "df must be 3 or more"),
        ("ns(x, knots = c(3, 12))", "strictly between 1 and 9"),
        ("ns(same, 2)", "few distinct values"),
        ("poly(x, 4)", "more than 4 distinct values"),
        ("scale(same)", "spread of 0"),
        ("scale(1/(x - 2))", "row 1 is infinite"),
        ('I(size > "smal")', "Did you mean 'small'"),
        ('relevel(g, "z")', "one of the levels"),
    ],
)
def test_refusals_name_the_variable_and_the_cause(source, message):
    with pytest.raises(NearfitError, match=message):
        Variable(source).learn(TABLE)


@pytest.mark.parametrize("learned", [(), ((1.0,),), (("a", 1.0),)])
def test_damaged_state_is_never_learned_afresh(learned):
    with pytest.raises(NearfitError, match="learned"):
        replace(Variable("scale(x)"), learned=learned).evaluate(TABLE)


def test_the_parts_of_a_date_are_those_of_pandas():
    seconds = np.random.default_rng(0).integers(-4e9, 4e9, 500)
    stamps = pd.Series([*pd.to_datetime(seconds, unit="s"), pd.NaT])
    parts = stamps.dt
    expected = {"weekday": (parts.day_of_week + 1) % 7 + 1, "month": parts.month, "year": parts.year}
    for dates in (stamps, stamps.to_numpy("M8[D]"), parts.strftime("%Y-%m-%d")):
        for part, numbers in expected.items():
            assert_allclose(values(Variable(f"{part}(d)"), as_table({"d": dates}))[0], numbers)
    assert_allclose(values(Variable("hour(d)"), as_table({"d": stamps}))[0], parts.hour)
    assert Variable("factor(weekday(d))").evaluate(as_table({"d": stamps}))[0][1].levels == (*range(1, 8),)


@pytest.mark.parametrize(
    "source",
    ["log(x)", "log(base = 0.5, x)", "log2(x)", "log10(2 + x)", "log1p(x)", "sqrt(x - 1)", "log(x + 1, 3)"],
)
def test_an_inverse_gives_back_the_column(source):
    variable = Variable(source)
    assert variable.inverse.column == "x"
    assert_allclose(variable.inverse(values(variable, TABLE)[0]), TABLE["x"].values)
    assert np.diff(variable.inverse.limits(np.array([[-2.0, 1.0]]))) > 0


@pytest.mark.parametrize("source", ["log(x/same)", "exp(x)", "log(log(x))", "I(log(x) + 1)"])
def test_the_original_scale_is_refused_where_there_is_no_inverse(source):
    assert Variable(source).inverse is Variable("x").inverse_for("original") is None
    with pytest.raises(NearfitError, match="convert the predictions yourself"):
        Variable(source).inverse_for("original")
