"""Intervals and sets cover as often as they say."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf

MODELS = pytest.mark.parametrize("options", [{}, {"k": "auto"}], ids=["automatic", "textbook"])


def fanning(n, seed):
    """The noise grows with x."""
    rng = np.random.default_rng(seed)
    x, z, w = rng.random((3, n))
    y = 3 * np.sin(5 * z) + rng.normal(size=n) * (0.2 + 2 * x)
    return pl.DataFrame({"x": x, "z": z, "w": w**2, "y": y, "label": np.digitize(y, [-1, 1]).astype(str)})


def is_covered(model, table, level=0.9):
    lower, upper = model.predict_interval(table, level).T
    return (lower <= table["y"].to_numpy()) & (table["y"].to_numpy() <= upper)


@pytest.mark.parametrize(("options", "sample_weight"), [({}, "w"), ({"k": "auto"}, None), ({"k": 20}, "w")])
def test_intervals_cover_where_the_noise_is_small_and_where_it_is_large(options, sample_weight):
    model, test = (
        nf.knn("y ~ x + z", fanning(1000, 0), sample_weight=sample_weight, **options),
        fanning(3000, 1),
    )
    for level in (0.5, 0.9):
        assert is_covered(model, test, level).mean() == pytest.approx(level, abs=0.045)
    quiet, noisy = test.filter(pl.col("x") < 0.25), test.filter(pl.col("x") > 0.75)
    assert min(is_covered(model, quiet).mean(), is_covered(model, noisy).mean()) > 0.78
    assert (
        np.ptp(model.predict_interval(noisy), axis=1).mean() > np.ptp(model.predict_interval(quiet), 1).mean()
    )


@MODELS
def test_intervals_cover_new_groups(options):
    def visits(n_groups, seed):
        rng, g = np.random.default_rng(seed), np.repeat(np.arange(n_groups), 5)
        x, z, offset = rng.normal(size=(3, n_groups))[:, g] + rng.normal(0, 0.01, (3, len(g)))
        return pl.DataFrame({"g": g, "x": x, "z": z, "y": x + offset})

    assert (
        0.85
        < is_covered(nf.knn("y ~ .", visits(120, 0), groups="g", **options), visits(600, 1)).mean()
        < 0.95
    )


def test_learned_weights_do_not_narrow_the_intervals_for_pure_noise():
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(1300, 21))).rename({"column_0": "y"})
    assert is_covered(nf.knn("y ~ .", table[:300]), table[300:]).mean() > 0.86


@pytest.mark.parametrize(("options", "class_weight"), [({}, None), ({"k": "auto"}, {"1": 5})])
def test_sets_cover_and_hold_the_predicted_class(options, class_weight):
    model, test = (
        nf.knn("label ~ x + z", fanning(400, 0), class_weight=class_weight, **options),
        fanning(2000, 1),
    )
    sets = model.predict_set(test, 0.9)
    assert 0.87 < sets[model.classes == test["label"].to_numpy()[:, None]].mean() < 0.96
    assert model.predict_set(test, 0.05)[model.classes == model.predict(test)[:, None]].all()
    assert (sets <= model.predict_set(test, 0.99)).all()


@MODELS
def test_several_targets_each_get_an_interval(options):
    limits = nf.knn("cbind(y, w) ~ x + z", fanning(300, 0), **options).predict_interval(
        test := fanning(900, 1)
    )
    truth = test["y", "w"].to_numpy()
    assert_allclose(((limits[..., 0] <= truth) & (truth <= limits[..., 1])).mean(axis=0), 0.9, atol=0.06)


def test_rounding_does_not_push_a_constant_out_of_its_interval():
    train, test = (fanning(200, seed).with_columns(y=0.1) for seed in (0, 1))
    assert is_covered(nf.knn("y ~ x", train, k=7, weights="distance"), test, 0.5).all()


@pytest.mark.parametrize("n", [300, 4500])
def test_order_and_level_names_change_no_textbook_interval(n):
    rng = np.random.default_rng(0)
    train = pl.DataFrame({"x": rng.integers(n // 9, size=n), "y": rng.integers(-3, 4, n) / 10})
    train = train.with_columns(c=pl.Series(rng.choice(list("pqr"), n)))
    other = train.with_columns(pl.col("c").replace("p", "z"))
    expected = nf.knn("y ~ .", train, k=5).predict_interval(train[:200])
    assert_allclose(
        nf.knn("y ~ .", other[::-1, ::-1], k=5).predict_interval(other[:200]), expected, atol=1e-9
    )


@MODELS
def test_too_few_rows_for_the_level_are_refused(options):
    assert nf.knn("y ~ x", fanning(9, 0), **options).predict_interval({"x": 0.5}, 0.9).shape == (1, 2)
    with pytest.raises(nf.NearfitError, match=r"level=0.9 needs at least 9 rows .* has 8"):
        nf.knn("y ~ x", fanning(8, 0), **options).predict_interval({"x": 0.5}, 0.9)
    with pytest.raises(nf.NearfitError, match="at least 99 rows"):
        nf.knn("label ~ x", fanning(30, 0), **options).predict_set({"x": 0.5}, 0.99)
    with pytest.raises(nf.NearfitError, match=r"at least 9 rows .* has 2"):
        nf.knn("y ~ x", fanning(2, 0), **options).predict_interval({"x": 0.5}, 0.9)


@pytest.mark.parametrize("level", [0, 1, 90, float("nan"), "0.9", None])
def test_a_level_must_be_a_probability(level):
    with pytest.raises(nf.NearfitError, match="not a probability"):
        nf.knn("y ~ x", fanning(20, 0), k=3).predict_interval({"x": 0.5}, level)


def test_calibration_waits_until_it_is_needed_and_happens_once():
    model, new = nf.knn("y ~ x + z", fanning(60, 0), k="auto"), fanning(5, 1)
    before = model.predict(new)
    model.predict_table(new), model.explain(new), str(model)
    assert model.core.calibration is None
    model.predict_interval(new)
    calibration = model.core.calibration
    model.predict_interval(new, 0.5)
    assert model.core.calibration is calibration is not None
    assert_array_equal(model.predict(new), before)


def test_heaps_of_copies_are_calibrated_on_fewer_rows():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.integers(4, size=20_000), "y": rng.normal(size=20_000)})
    model = nf.knn("y ~ x", table, k=5, aggregate="median")
    assert is_covered(model, table).mean() == pytest.approx(0.9, abs=0.03)
    assert len(model.core.calibration.rows) <= 1000
