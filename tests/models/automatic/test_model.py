"""The parts of the automatic model against naive oracles, and what it promises of awkward rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.models.automatic.rows import pseudo_random
from nearfit.models.automatic.selection import find_jumps


def smooth(n, seed):
    """`e` is 0 in four rows of five, and `c` is useless."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, n))
    e, kind = (rng.random(n) < 0.2) * rng.random(n), rng.choice(list("pqr"), n)
    y = 2 * a + np.sin(2 * b) + 4 * e + (kind == "q") + rng.normal(0, 0.3, n)
    return pl.DataFrame({"a": a, "b": b, "c": c, "e": e, "kind": kind, "y": y})


def as_classes(table):
    return table.with_columns(y=pl.Series(np.digitize(table["y"], [-1, 2]).astype(str)))


TRAIN, TEST = smooth(1100, 0), smooth(600, 1)


def errors(model, table=TEST):
    return np.abs(model.predict(table) - table["y"].to_numpy())


def rmse(model, table=TEST):
    return np.sqrt(np.mean(errors(model, table) ** 2))


@pytest.fixture(scope="module")
def model():
    return nf.knn("y ~ .", TRAIN)


@pytest.fixture(scope="module")
def classifier():
    return nf.knn("y ~ .", as_classes(TRAIN[:300]))


def test_a_fill_value_costs_little_and_is_flagged(model):
    filled = TEST.with_columns(c=-999)
    assert rmse(model, filled) < 1.15 * rmse(model) < 0.4
    assert model.unfamiliar(filled).all()


def test_one_wild_cell_in_a_column_of_mostly_zeros_costs_little(model):
    spoiled = TRAIN.clone()
    spoiled[3, "e"] = 99999
    assert rmse(nf.knn("y ~ .", spoiled)) < 1.15 * rmse(model)


def test_one_row_less_changes_little(model):
    fewer = nf.knn("y ~ .", TRAIN[1:])
    assert np.median(np.abs(fewer.predict(TEST) - model.predict(TEST))) < 0.1 * np.median(errors(model))
    assert list(fewer.column_weights) == list(model.column_weights)


def test_a_row_gets_the_same_bits_in_any_batch(model, classifier):
    assert_array_equal([model.predict(TEST[i : i + 1])[0] for i in range(20)], model.predict(TEST)[:20])
    assert_array_equal(classifier.predict_proba(TEST[3:8]), classifier.predict_proba(TEST)[3:8])


def test_a_column_that_is_equal_gets_no_adjustment_and_the_others_their_worth(model):
    told = model.explain(TEST[:20], adjustments=True)
    asked = TEST[told["query"]]
    assert (told.filter(told["kind"] == asked["kind"])["adjust_kind"] == 0).all()
    assert np.median(told["adjust_a"] / (asked["a"] - told["a"])) == pytest.approx(2, abs=0.3)
    assert_allclose(told.select("target", "^adjust_.*$").sum_horizontal(), told["adjusted"], atol=1e-12)


def test_the_vote_and_the_adjustments_add_up_to_a_probability_that_is_never_0(classifier):
    told, probabilities = classifier.explain(TEST[:30]), classifier.predict_proba(TEST)
    sums = np.bincount(told["query"], told["weight"] * told["adjusted"])
    assert_allclose(sums, probabilities[:30].max(axis=1), atol=1e-12)
    assert probabilities.min() > 0 and told["weight"].min() >= 0


def test_a_linear_target_is_predicted_exactly_and_covered():
    train, test = (table.with_columns(y=2 * pl.col("a") - pl.col("b") + 3) for table in (TRAIN[:400], TEST))
    model = nf.knn("y ~ .", train)
    lower, upper = model.predict_interval(test).T
    assert np.median(errors(model, test)) < 1e-5
    assert ((lower <= test["y"].to_numpy()) & (test["y"].to_numpy() <= upper)).mean() > 0.87


def test_jumps_are_found_also_behind_other_jumps_but_not_on_a_slope():
    matrix = np.random.default_rng(0).random((2000, 3))
    found = find_jumps(matrix, 1.0 * ((matrix[:, :1] < 0.1) & (matrix[:, 1:2] > 0.6)))
    assert_allclose([found[0][0], found[1][0]], [[0.1, 0.1], [0.6, 0.6]], atol=0.02)
    assert 2 not in found and not find_jumps(matrix, matrix.sum(axis=1, keepdims=True))


def test_drawn_numbers_have_mean_0_and_variance_1():
    numbers = pseudo_random(np.arange(500), 40)
    assert_allclose([numbers.mean(), numbers.var()], [0, 1], atol=0.03)


def test_added_rows_widen_the_limits_unless_their_target_is_wild(model):
    dearest = TRAIN.sort("y")[-1]
    higher = pl.concat([dearest.with_columns(pl.col("y") + 3 + i / 10) for i in range(20)])
    assert model.add(higher).predict(dearest)[0] > TRAIN["y"].max()
    assert rmse(model.add(TEST[:1].with_columns(y=-999.0))) < 1.01 * rmse(model)
