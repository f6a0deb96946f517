"""The automatic model: what it learns, that only the data's content decides it, and awkward tables."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.models.automatic import config

RENAMED = {"p": "z", "q": "y", "r": "x"}


def mixed(n, seed=0):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n)).round(1)
    colour, is_gap = rng.choice(list("pqr"), n), rng.random(n) < 0.1
    y = 2 * np.sin(2 * a) + b + 2 * (colour == "q") + rng.normal(0, 0.3, n)
    gappy = {"b": np.where(is_gap, np.nan, b), "noise": np.where(is_gap, np.nan, noise)}
    return pl.DataFrame({"a": a, **gappy, "colour": colour, "shade": rng.choice(list("pq"), n), "y": y})


def repeated(n):
    table = mixed(n // 6).with_columns(a2="a", colour2="colour")
    return pl.concat([table] * 6)


def mirrored(_):
    """Swapping a with b, or reversing the ring of c to f, gives the same rows again."""
    a, b, c, d, e, f = np.array(list(itertools.product(range(3), range(3), *[range(2)] * 4))).T
    return pl.DataFrame(dict(a=a, b=b, c=c, d=d, e=e, f=f, y=a * b + 0.5 * (c * d + d * e + e * f + f * c)))  # noqa: C408


def categorical(n):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.choice(list("pqr"), n) for name in "abcd"})
    rare = "p" + pl.Series(rng.integers(n // 4, size=n)).cast(pl.String) + "q"
    return table.with_columns(rare=rare, y=(pl.col("a") == pl.col("b")) + rng.integers(3, size=n) / 2)


def as_classes(table):
    return table.with_columns(y=pl.Series(np.array(list("pqr"))[table["y"].to_numpy().astype(int) % 3]))


def renamed(table):
    return table.with_columns(pl.col(pl.String).str.replace_many(RENAMED).str.reverse())


def shuffled(table):
    rng = np.random.default_rng(1)
    return table[rng.permutation(len(table))].select(rng.permutation(table.columns).tolist())


def rmse(model, table):
    return np.sqrt(np.mean((model.predict(table) - table["y"].to_numpy()) ** 2))


@pytest.fixture(params=["whole", "capped"])
def caps(request, monkeypatch):
    if request.param == "capped":
        monkeypatch.setattr(config, "MOST_ROWS", 120)
    return request.param


@pytest.fixture(scope="module")
def model():
    return nf.knn("y ~ .", mixed(500))


@pytest.mark.parametrize("make", [mixed, repeated, mirrored, categorical])
def test_order_and_names_change_no_prediction_or_interval(make, caps):
    if make is mirrored and caps == "capped":
        pytest.skip("No sample of a symmetric table is symmetric.")
    train = make(180)
    new = train.sample(40, seed=0).with_columns(pl.col(pl.Float64, pl.Int64) * 0.9)
    plain, other = nf.knn("y ~ .", train, task="regression"), shuffled(renamed(train))
    changed = nf.knn("y ~ .", other, task="regression")
    assert_allclose(changed.predict(renamed(new)), plain.predict(new), atol=1e-8)
    assert_allclose(changed.predict_interval(renamed(new)), plain.predict_interval(new), atol=1e-8)


@pytest.mark.parametrize("make", [repeated, categorical])
def test_order_and_names_change_no_probability_or_set(make, caps):
    train = as_classes(make(180))
    plain, changed = nf.knn("y ~ .", train), nf.knn("y ~ .", shuffled(renamed(train)))
    assert_allclose(changed.predict_proba(renamed(train))[:, ::-1], plain.predict_proba(train), atol=1e-8)
    assert_array_equal(changed.predict_set(renamed(train), 0.7)[:, ::-1], plain.predict_set(train, 0.7))


def test_renaming_groups_and_scaling_weights_change_nothing(caps):
    rng, new = np.random.default_rng(0), mixed(30, 1)
    train = mixed(180).with_columns(g=rng.integers(12, size=180), w=rng.integers(1, 5, 180))
    other = shuffled(train.with_columns(g=-pl.col("g"), w=pl.col("w") * 1e-7 / 3))
    plain, changed = (nf.knn("y ~ .", table, groups="g", sample_weight="w") for table in (train, other))
    assert_allclose(changed.predict_interval(new), plain.predict_interval(new), atol=1e-8)


def test_threads_batches_and_libraries_change_nothing():
    train, new = (mixed(n, n).select("a", "b", "noise", "y") for n in (600, 200))
    expected = nf.knn("y ~ .", train, n_jobs=3).predict(new)
    serial = nf.knn("y ~ .", train.to_pandas(), n_jobs=1)
    assert_allclose(np.r_[serial.predict(new[:1]), serial.predict(new[1:])], expected, atol=1e-9)
    X, y = train.drop("y").to_numpy(), train["y"].to_numpy()
    assert_allclose(nf.AutoKNNRegressor().fit(X, y).predict(new.drop("y").to_numpy()), expected, atol=1e-9)


def test_noise_gets_little_weight_and_the_textbook_method_is_beaten(model):
    weights, test = model.column_weights, mixed(500, 1)
    assert max(weights["noise"], weights["shade"]) < 0.25 * weights["a"]
    assert rmse(model, test) < 0.75 * rmse(nf.knn("y ~ .", mixed(500), k="auto"), test)


def test_explanations_add_up_to_the_prediction(model):
    new, y = mixed(50, 1).with_columns(pl.col("b") * 4), mixed(500)["y"]
    sums = model.explain(new).group_by("query", maintain_order=True)
    sums = sums.agg("row", total=pl.col("weight").sum(), y=pl.col("weight").dot("adjusted"))
    assert_allclose(sums["total"], 1)
    assert_allclose(sums["y"], model.predict(new), atol=1e-9)
    assert sums["y"].max() == pytest.approx(y.max())  # some were clipped
    assert (sums["row"].list.n_unique() == sums["row"].list.len()).all()


def test_far_rows_and_new_levels_are_unfamiliar(model):
    new = {"a": [0, 1e200, 0], "b": 0, "noise": 0, "colour": ["p", "p", "new"], "shade": "p"}
    new = pl.DataFrame(new, strict=False)
    assert model.unfamiliar(new).tolist() == [False, True, True]
    assert np.isfinite(model.predict_interval(new)).all()


@pytest.mark.parametrize("train", [mixed(200), as_classes(mixed(200))], ids=["numbers", "classes"])
def test_a_saved_model_gives_the_same_answers(train, tmp_path):
    model, new = nf.knn("y ~ .", train), mixed(50, 1)
    model.save(tmp_path / "model.nf")
    loaded = nf.load(tmp_path / "model.nf")
    assert loaded.predict_table(new, 0.8).equals(model.predict_table(new, 0.8))
    assert str(loaded) == str(model)


def test_the_printout_names_the_comparables_and_claims_no_accuracy(model):
    text = str(model)
    assert "Column weights" in text and "the nearest 80, each adjusted" in text
    assert "error" not in text.lower()


@pytest.mark.parametrize("n", [1, 2, 3, 10])
def test_a_few_rows_are_enough(n, tmp_path):
    train, new = mixed(n), mixed(20, 1)
    model = nf.knn("y ~ .", train)
    assert train["y"].min() <= model.predict(new).min() <= model.predict(new).max() <= train["y"].max()
    assert_allclose(nf.knn("y ~ .", as_classes(train)).predict_proba(new).sum(axis=1), 1)
    model.save(tmp_path / "model.nf")
    assert str(nf.load(tmp_path / "model.nf")) == str(model)


def test_a_constant_target_is_predicted_exactly():
    model = nf.knn("y ~ .", mixed(60).with_columns(y=0.1))
    assert (model.predict(mixed(9, 1)) == 0.1).all()
    assert_allclose(model.predict_interval(mixed(9, 1)), 0.1)


def test_thousands_of_classes_some_with_one_row():
    y = np.arange(2000) // 2 + np.maximum(np.arange(2000) - 1990, 0)
    model = nf.AutoKNNClassifier().fit(y[:, None] * 1.0, y)
    assert model.score(y[::10, None] * 1.0, y[::10]) > 0.95


def test_several_targets_count_alike_whatever_their_units():
    train, new = mixed(200).with_columns(z=pl.col("a") ** 2), mixed(20, 1)
    plain = nf.knn("cbind(y, z) ~ .", train).predict(new)
    assert plain.shape == (20, 2)
    scaled = nf.knn("cbind(y, z) ~ .", train.with_columns(pl.col("z") * 2.0**40)).predict(new)
    assert np.abs(scaled / [1, 2.0**40] - plain).mean() < 0.1


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-200, 1e140), (1e200, 1e-200)])
def test_huge_and_tiny_magnitudes_are_learned_as_well(model, x_unit, y_unit):
    train, test = (mixed(500, s).with_columns(pl.col("a") * x_unit, pl.col("y") * y_unit) for s in (0, 1))
    errors = (nf.knn("y ~ .", train).predict(test) - test["y"].to_numpy()) / y_unit
    assert np.sqrt(np.mean(errors**2)) < 1.1 * rmse(model, mixed(500, 1))


@pytest.mark.parametrize("outlier", [999, -1e9])
def test_one_wild_value_does_not_flatten_its_column(model, outlier):
    train, test = mixed(500), mixed(500, 1)
    train[3, "a"] = outlier
    spoiled = nf.knn("y ~ .", train)
    assert rmse(spoiled, test) < 1.2 * rmse(model, test)
    assert spoiled.column_weights["b"] > 0.1


def test_grouped_rows_do_not_mislead_it():
    def visits(seed):
        rng = np.random.default_rng(seed)
        g, x = np.repeat(np.arange(40), 12), rng.normal(size=480)
        badge, offset = rng.normal(size=(2, 40))[:, g]
        return pl.DataFrame({"g": g, "x": x, "badge": badge, "y": x + offset})

    grouped, misled = nf.knn("y ~ .", visits(2), groups="g"), nf.knn("y ~ . - g", visits(2))
    assert rmse(grouped, visits(3)) < 0.9 * rmse(misled, visits(3))


@pytest.mark.parametrize("sizes", [(100, 100), (199, 1), (190, 5, 5)])
def test_few_or_unequal_groups_still_learn(sizes):
    train, test = mixed(200).with_columns(g=np.repeat(range(len(sizes)), sizes)), mixed(200, 1)
    model = nf.knn("y ~ .", train, groups="g")
    assert rmse(model, test) < 1.1 * rmse(nf.knn("y ~ . - g", train, k=5), test)
    assert np.isfinite(model.predict_interval(test)).all()


@pytest.mark.slow
def test_hundreds_of_columns_and_thousands_of_levels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 200))
    assert nf.AutoKNNRegressor().fit(X[:400], X[:400, 7]).score(X[400:], X[400:, 7]) > 0.8
    shop, x = rng.integers(2000, size=4000), rng.normal(size=4000)
    table = pl.DataFrame({"shop": shop.astype(str), "x": x, "y": x + rng.normal(0, 0.1, 4000)})
    model = nf.knn("y ~ .", table[200:])
    assert np.median(np.abs(model.predict(table[:200]) - x[:200])) < 0.05
