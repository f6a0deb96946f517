"""Which rows, columns and task a formula and a table give."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearfit as nf

X = np.random.default_rng(0).normal(size=24)
TABLE = pd.DataFrame({"x": X, "y": X**2, "w": np.arange(24) % 3, "site": ["n", "s"] * 12})


@pytest.mark.parametrize(
    ("response", "values", "options", "task"),
    [
        ("y", ["a", "b"], {}, "classification"),
        ("y", [True, False], {}, "classification"),
        ("y", pd.Categorical([1.5, 2.5]), {}, "classification"),
        ("y", [0, 1], {}, "classification"),
        ("y", [0.0, 1.0, np.nan], {}, "classification"),
        ("factor(y)", [1, 2, 3], {}, "classification"),
        ("y", [1, 2, 3], {"task": "classification"}, "classification"),
        ("y", ["a", "b"], {"aggregate": "mode"}, "classification"),
        ("y", [1, 2, 3], {"task": "regression"}, "regression"),
        ("y", [0, 1], {"aggregate": "mean"}, "regression"),
        ("y", [True, False], {"task": "regression"}, "regression"),
        ("y", [0.5, 1], {}, "regression"),
        ("y", range(11), {}, "regression"),
    ],
    ids=str,
)
def test_the_response_decides_the_task_unless_an_option_does(response, values, options, task):
    table = TABLE.assign(y=pd.Series(values).iloc[np.arange(24) % len(values)].array)
    assert nf.knn(f"{response} ~ x", table, k=3, **options).task == task


def test_columns_that_identify_rows_are_left_out_of_the_dot_unless_named():
    table = TABLE.assign(id=range(101, 125), name=[f"car {i}" for i in range(24)])
    model = nf.knn("y ~ .", table, k=3)
    assert list(model.kinds) == ["x", "w", "site"]
    assert "counts the rows" in str(model)
    assert "mostly differs" in str(model)
    assert {"id", "name"} < set(nf.knn("y ~ . + id + name", table, k=3).kinds)
    assert {"id", "name"} < set(nf.knn("y ~ .", table[:19], k=3).kinds)


def test_weight_and_group_columns_are_left_out_of_the_dot():
    assert list(nf.knn("y ~ .", TABLE, k=3, sample_weight="w", groups="site").kinds) == ["x"]


def test_rows_without_a_response_or_a_weight_are_as_if_absent_and_are_counted():
    table = TABLE.assign(y=TABLE["y"].mask(TABLE.index == 1), x=TABLE["x"].where(TABLE["w"] > 0, 1e6))
    model, without = (
        nf.knn("y ~ x + site", rows, k=5, weights="triangular", sample_weight="w")
        for rows in (table, table.dropna().query("w > 0"))
    )
    assert_allclose(model.predict(TABLE), without.predict(TABLE))
    assert "1 without a response" in str(model)
    assert "8 of weight 0" in str(model)


def test_several_targets_are_predicted_as_each_would_be_alone():
    alone = [nf.knn(f"{name} ~ x", TABLE, k=3, task="regression").predict(TABLE) for name in "yw"]
    assert_allclose(nf.knn("cbind(y, w) ~ x", TABLE, k=3).predict(TABLE).T, alone)


def test_terms_are_computed_for_new_rows_as_they_were_in_training():
    by_hand = TABLE.assign(a=np.exp(X), b=X * TABLE["w"], c=TABLE["w"].astype(str))
    expected = nf.knn("y ~ a + b + c", by_hand, k=3).predict(by_hand[:2])
    assert_allclose(nf.knn("y ~ exp(x) + x:w + factor(w)", TABLE, k=3).predict(TABLE[:2]), expected)


@pytest.mark.parametrize(
    ("formula", "table", "options", "message"),
    [
        ("w ~ x", TABLE, {}, "0, 1, 2, which could be amounts or classes"),
        ("y ~ x", TABLE[:0], {}, "no rows"),
        ("y ~ x", X, {}, "Cannot use a ndarray as a table"),
        ("y ~ sight", TABLE, {}, "Did you mean 'site'"),
        ("y ~ 1", TABLE, {}, "no column to measure distance by"),
        ("y ~ x + offset(w)", TABLE, {}, "no offset"),
        ("y ~ x:site", TABLE, {}, "only plain numbers"),
        ("y + w ~ x", TABLE, {}, r"cbind\(y, w\)"),
        ("cbind(y, site) ~ x", TABLE, {}, "must all be numbers"),
        ("site ~ x", TABLE, {"task": "regression"}, "row 0 has 'n'"),
        ("y ~ x", TABLE.assign(y=np.nan), {}, "24 without a response"),
        ("y ~ x", TABLE.assign(y=np.r_[X[1:], np.inf]), {}, "y is infinite.* row 23"),
        (
            "y ~ x",
            TABLE.assign(y=np.r_[np.nan, X[1:]], x=np.r_[X[1:], np.inf]),
            {},
            "'x' is infinite.* row 23",
        ),
        ("y ~ x", TABLE.assign(x=[1, "a"] * 12), {}, "'x' holds values of type int and str"),
        ("y ~ x", TABLE, {"k": 20, "sample_weight": "w"}, "k=20.* 16 training rows.* 8 of weight 0"),
        ("y ~ x", TABLE, {"sample_weight": X}, "column's name"),
        ("y ~ x", TABLE.assign(w=-1), {"sample_weight": "w"}, "Row 0 has weight -1"),
        ("y ~ x", TABLE.assign(w=np.nan), {"sample_weight": "w"}, "Row 0 has weight nan"),
        ("y ~ x", TABLE.assign(site="n"), {"groups": "site"}, "one group"),
        ("y ~ x", TABLE.assign(site=["n", "s", None] * 8), {"groups": "site"}, "Row 2 has no group"),
    ],
)
def test_a_refusal_names_its_cause(formula, table, options, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn(formula, table, **{"k": 1} | options)
