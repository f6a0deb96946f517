"""A prediction is a function of the data alone."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf

OPTIONS = [
    {"k": 3},
    {"k": "auto"},
    {"k": 4, "ties": "all", "weights": "distance", "scale": False},
    {"k": 6, "weights": "optimal", "metric": "manhattan", "scale": "robust"},
    {"k": 5, "weights": "tricube", "metric": "chebyshev", "scale": "range"},
    {"k": 5, "weights": "triangular", "metric": nf.Minkowski(3)},
    *({"k": 4, "metric": metric} for metric in ("cosine", "mahalanobis", "hamming", "gower")),
]
AGGREGATES = ["median", "mode", nf.TrimmedMean(0.2), nf.LocalPolynomial(1), nf.LocalPolynomial(2)]


def decimals(n, seed):
    """Their distances tie on paper, but not in float64."""
    rng = np.random.default_rng(seed)
    a, b, c = (rng.integers(4, size=(3, n)) / 10 + [[30.8], [30.8], [0.7]]).round(1)
    return pl.DataFrame(
        {
            "a": a,
            "b": pl.Series(np.where(rng.random(n) < 0.1, np.nan, b)),
            "c": c,
            "colour": rng.choice(["red", "green", "blue"], n),
            "y": rng.integers(1, 20, n) / 4,
            "label": rng.choice(["p", "q", "r"], n, p=[0.2, 0.3, 0.5]),
        }
    )


def shuffled(table):
    return table[np.random.default_rng(0).permutation(len(table))].select(reversed(table.columns))


@pytest.mark.parametrize("options", [*OPTIONS, *({"k": 9, "aggregate": a} for a in AGGREGATES)], ids=str)
@pytest.mark.parametrize("n", [80, 1500])
def test_shuffling_rows_and_columns_changes_no_number(options, n):
    train, new = decimals(n, 0), decimals(100, 1)
    plain, mixed = (nf.knn("y ~ . - label", table, **options) for table in (train, shuffled(train)))
    assert_allclose(mixed.predict(new), plain.predict(new), rtol=1e-9)
    assert_array_equal(mixed.unfamiliar(new), plain.unfamiliar(new))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_renaming_classes_and_levels_changes_no_class(options):
    names = {"p": "z", "q": "x", "r": "y", "red": "1", "green": "2", "blue": "3"}
    train, new = decimals(200, 0), decimals(200, 1)
    rename = pl.col("label", "colour").replace(names)
    plain = nf.knn("label ~ . - y", train, **options).predict(new)
    renamed = nf.knn("label ~ . - y", shuffled(train.with_columns(rename)), **options)
    assert renamed.predict(new.with_columns(rename)).tolist() == [names[label] for label in plain]


@pytest.mark.parametrize("options", [*OPTIONS[:4], {"k": 9, "aggregate": "median"}], ids=str)
def test_threads_and_batches_change_nothing(options):
    train, new = decimals(700, 0), decimals(2500, 1)
    serial, threaded = (nf.knn("y ~ . - label", train, n_jobs=n, **options) for n in (1, 3))
    in_batches = np.concatenate([serial.predict(new[a:b]) for a, b in [(0, 1), (1, 9), (9, 9), (9, 2500)]])
    assert_allclose(threaded.predict(new), in_batches, rtol=1e-12)


@pytest.mark.parametrize("factor", [1e-200, 3, 1e200])
def test_scaling_all_row_weights_changes_nothing(factor):
    train, new = decimals(200, 0), decimals(50, 1)
    plain, scaled = (
        nf.knn("y ~ a + b", train.with_columns(w=pl.col("c") * f), aggregate="median", sample_weight="w")
        for f in (1, factor)
    )
    assert_allclose(scaled.predict(new), plain.predict(new))


@pytest.mark.parametrize("factor", [1e-200, 1e-22, 2.54, 1e39, 1e200])
@pytest.mark.parametrize("scale", [True, False])
def test_the_unit_of_measurement_changes_nothing(factor, scale):
    X, y = decimals(150, 0)["a", "c"].to_numpy(), np.arange(100)
    plain, rescaled = (
        nf.KNNRegressor(12, "triangular", scale=scale).fit(rows[:100], y).predict(rows[100:])
        for rows in (X, X * factor)
    )
    assert_allclose(rescaled, plain)


@pytest.mark.parametrize("aggregate", AGGREGATES, ids=str)
def test_a_query_is_not_affected_by_the_one_before_it(aggregate):
    model, new = nf.knn("y ~ . - label", decimals(80, 0), k=9, aggregate=aggregate), decimals(40, 1)
    assert_allclose(model.predict(new[::-1])[::-1], model.predict(new), rtol=1e-12)
