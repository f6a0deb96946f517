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
