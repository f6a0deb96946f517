"""Tables on which a model is easily confident and wrong."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearfit as nf

pytestmark = pytest.mark.slow

MODELS = pytest.mark.parametrize("options", [{}, {"k": "auto"}], ids=["automatic", "textbook"])


def smooth(n, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    return table.assign(y=2 * table["a"] + np.sin(2 * table["b"]) + rng.normal(0, 0.3, n))


TRAIN, TEST = smooth(1500, 0), smooth(1000, 1)
COPIED = {
    "twice": pd.concat([TRAIN[:750]] * 2),
    "half twice": pd.concat([TRAIN[:750], TRAIN[:375]]),
    "bootstrap": TRAIN.sample(1500, replace=True, random_state=0),
}


def errors(model, test=TEST):
    return np.abs(model.predict(test) - TEST["y"].to_numpy())


def rmse(model, test=TEST):
    return np.sqrt(np.mean(errors(model, test) ** 2))


def coverage(model, test=TEST):
    lower, upper = model.predict_interval(test).T
    return np.mean((lower <= TEST["y"]) & (TEST["y"] <= upper))


@pytest.fixture(scope="module")
def clean():
    return nf.knn("y", TRAIN)


@MODELS
@pytest.mark.parametrize("kind", COPIED)
def test_copied_rows_are_held_out_together(kind, options):
    model, once = (nf.knn("y", rows, **options) for rows in (COPIED[kind], COPIED[kind].drop_duplicates()))
    assert coverage(model) >= 0.87
    assert rmse(model) < 1.1 * rmse(once)
    assert f"{COPIED[kind].duplicated().sum()} rows are copies" in str(model)


ROUNDED = {
    "decimals": lambda rows: rows.round(2),
    "predictors": lambda rows: rows.round(1).assign(y=rows["y"]),
    "six digits": lambda rows: rows.map(lambda value: float(f"{value:.6g}")),
    "seven digits": lambda rows: rows.map(lambda value: float(f"{value:.7g}")),
    "fifteen digits": lambda rows: rows.map(lambda value: float(f"{value:.15g}")),
    "float32": lambda rows: rows.astype("f4").astype("f8"),
    "float32 as text": lambda rows: rows.astype("f4").astype(str).astype("f8"),
}


@pytest.mark.parametrize("rounding", ROUNDED)
def test_a_rounded_copy_is_held_out_with_its_original(rounding):
    table = pd.concat([TRAIN[:750], ROUNDED[rounding](TRAIN[:750])])
    model, shuffled = (nf.knn("y", rows, "auto") for rows in (table, table.iloc[::-1, ::-1]))
    assert coverage(model) >= 0.87 and 740 <= model.to_dict()["n_copies"] <= 750
    assert_allclose(shuffled.predict_interval(TEST), model.predict_interval(TEST), rtol=1e-9)
    unrelated = pd.concat([TRAIN[:750], ROUNDED[rounding](TRAIN[750:])])
    assert nf.knn("y", unrelated, 5).to_dict()["n_copies"] == 0


@pytest.mark.parametrize(
    "groups",
    [np.arange(1500) // 5, np.arange(1500) // 750, np.random.default_rng(0).integers(50, size=1500)],
    ids=["entered again", "one for each copy", "scattered"],
)
def test_copies_in_different_groups_are_held_out_together(groups):
    model = nf.knn("y", COPIED["twice"].assign(site=groups), "auto", groups="site")
    assert coverage(model) >= 0.87 and model.to_dict()["n_copies"] == 750


@pytest.mark.parametrize("spare", [-1, 1000, None], ids=["first", "last", "one each"])
def test_copies_under_other_names_split_no_group(spare):
    rng, site = np.random.default_rng(0), np.arange(600) // 10
    table = pd.DataFrame(rng.normal(size=(60, 3))[site] + rng.normal(0, 0.01, (600, 3)), columns=list("aby"))
    copies = table.assign(site=site)[np.arange(600) % 10 < 3]
    both = pd.concat([table.assign(site=site), copies.assign(site=spare or copies["site"] + 60)])
    assert np.diff(nf.knn("y", both, 3, groups="site").predict_interval(table)).mean() > 3


def test_repeated_measures_and_heaped_prices_are_no_copies():
    visits = TRAIN[:40].loc[np.arange(200) // 5].assign(d=TEST["d"][:200].values, site=np.arange(200) // 5)
    assert nf.knn("y", visits, 3, groups="site").to_dict()["n_copies"] == 0
    rng, n = np.random.default_rng(0), 2000
    count, price = rng.integers(1, 6, n), rng.uniform(1, 100, n).round(2)
    price[::2] = price[::2].round()
    assert nf.knn("y", {"q": count, "p": price, "y": (count * price).round(2)}, 3).to_dict()["n_copies"] == 0


def test_rounding_adds_no_copies_where_rows_repeat_anyway():
    x = np.random.default_rng(0).normal(20, 3, 2000).round(2)
    table = pd.DataFrame({"x": x, "y": np.where(np.arange(2000) % 2, x, x.round())})
    assert nf.knn("y", table, 3).to_dict()["n_copies"] <= table.duplicated().sum()


def test_a_fill_value_in_a_useful_column_of_new_rows_is_flagged_and_covered(clean, tmp_path):
    filled = TEST.assign(a=-999.0)
    clean.save(tmp_path / "model.nf")
    for model in (clean, nf.load(tmp_path / "model.nf")):
        assert coverage(model, filled) >= 0.87 and model.unfamiliar(filled).all()
    assert_allclose(clean.predict(filled), clean.predict(TEST.assign(a=-998.0)))  # both are held at the edge


def test_copied_rows_do_not_flatter_a_comparison():
    comparison = nf.compare("y", pd.concat([TRAIN[:200]] * 2), folds=3)
    assert min(comparison.errors.values()) > 0.3
    assert "200 rows are copies" in str(comparison)


@pytest.mark.parametrize(("n_columns", "n_values"), [(3, 2), (10, 2), (14, 2), (1, 2000), (3, 20)])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_rows_that_repeat_by_chance_are_no_copies(n_columns, n_values, task):
    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(5000, n_columns))
    X = np.where(rng.random(X.shape) < 0.3, X[:, :1], X)  # so that the columns are not independent
    table = pd.DataFrame(X * 1.0).assign(y=1.0 * ((X[:, 0] % 2 == 0) ^ (rng.random(5000) < 0.2)))
    assert nf.knn("y ~ .", table, k=5, task=task).to_dict()["n_copies"] == 0


def test_copies_are_found_among_few_values_by_their_amounts():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(750, 10))).assign(y=rng.normal(size=750))
    assert nf.knn("y ~ .", pd.concat([table] * 2), k=5).to_dict()["n_copies"] == 750


@MODELS
@pytest.mark.parametrize("blanks", [["a"], ["a", "b"]], ids="".join)
def test_a_blank_that_training_never_had_is_flagged_and_widens_the_interval(options, blanks):
    model, new = nf.knn("y", TRAIN, **options), TEST.assign(**dict.fromkeys(blanks, np.nan))
    assert model.unfamiliar(new).all()
    assert 0.87 <= coverage(model, new) < 0.95


def test_an_unseen_level_widens_the_set():
    train, test = (t.assign(a=np.where(t["a"] > 0, "p", "q"), y=t["y"] > 0) for t in (TRAIN, TEST))
    model = nf.knn("y", train, k=15)
    sets = model.predict_set(test.assign(a="new"))
    assert sets[np.arange(1000), test["y"].astype(int)].mean() >= 0.87
    assert model.predict_set(test).sum() < 0.7 * sets.sum()


@MODELS
def test_one_wild_target_hardly_moves_the_rest_and_is_named(options):
    spoiled = nf.knn("y", TRAIN.assign(y=TRAIN["y"].mask(TRAIN.index == 17, -999)), **options)
    assert np.median(errors(spoiled)) < 1.1 * np.median(errors(nf.knn("y", TRAIN, **options)))
    assert "in row 17, far from the rest" in str(spoiled)


def test_a_heavy_tail_is_not_wild():
    assert nf.knn("y", TRAIN.assign(y=np.exp(TRAIN["y"])), k=5).to_dict()["wild_rows"] == []


@pytest.mark.parametrize(
    ("name", "first", "is_used"),
    [
        ("year", 1950, True),
        ("age", 18, True),
        ("n", 0, False),
        ("n", 1, False),
        ("order", 70_000, False),
        ("userId", 101, False),
    ],
)
def test_consecutive_numbers_are_used_unless_they_count_the_rows(name, first, is_used):
    table = TRAIN[:70].assign(**{name: np.arange(70) + first})
    assert (name in nf.knn("y", table, k=3).kinds) == is_used


@pytest.mark.parametrize("options", [{}, {"k": 5}, {"k": 5, "metric": "hamming"}], ids=str)
def test_a_column_that_was_empty_in_training_counts_for_nothing(options, tmp_path):
    model = nf.knn("y", TRAIN[:100].round(1).assign(note=None), **options)
    expected, new = model.predict_table(TEST[:9].assign(note=None)), TEST[:9].assign(note="text")
    pd.testing.assert_frame_equal(model.predict_table(new), expected)
    new.to_csv(tmp_path / "new.csv", index=False)
    assert_allclose(model.predict(tmp_path / "new.csv"), expected["prediction"])


def test_haversine_finds_latitude_by_name():
    places = {"lon": [3.0, -3.1, 2.0], "lat": [1.5, 1.5, 0.0], "y": [10.5, 20.5, 30.5]}
    assert nf.knn("y", places, k=1, metric="haversine").predict({"lon": -3.0, "lat": 1.4}) == [20.5]
    with pytest.raises(nf.NearfitError, match="past the pole"):
        nf.KNNRegressor(1, metric="haversine").fit(np.radians([[-120, 40], [10, 10]]), [1, 2])


@pytest.mark.parametrize("kind", [nf.KNNClassifier, nf.AutoKNNClassifier])
def test_a_class_of_weight_zero_is_listed_with_probability_zero(kind):
    X, y = TRAIN[["a"]][:90], np.digitize(TRAIN["a"][:90], [-0.5, 0.5])
    model = kind().fit(X, y, sample_weight=y != 1)
    assert model.classes_.tolist() == [0, 1, 2]
    assert not model.predict_proba(X)[:, 1].any()
    assert model.predict(pd.DataFrame({"a": [-2, 2]})).tolist() == [0, 2]


@pytest.mark.parametrize("fit", [nf.lm, lambda *given: nf.knn(*given, k=2)], ids=["lm", "knn"])
def test_the_percentage_error_of_a_logged_response_is_of_the_amounts(fit):
    model = fit("log(price) ~ x", {"x": [0, 0, 1, 1], "price": [1e5, 1e5, 2e5, 2e5]})
    assert model.evaluate({"x": [0, 1], "price": [8e4, 1.6e5]}).mape == pytest.approx(0.25)


@MODELS
def test_an_interval_for_a_count_is_not_below_zero(options):
    counts = TRAIN[:400].assign(y=np.random.default_rng(0).poisson(np.exp(2 * TRAIN["a"][:400] - 1)))
    assert nf.knn("y", counts, **options).predict_interval(TEST).min() == 0


def test_the_heaviest_of_many_tied_rows_take_memory_by_the_output():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(100_000, 3)), columns=list("abc")).assign(
        y=rng.random(100_000)
    )
    model = nf.knn("y", table, k=5)
    tracemalloc.start()
    why = model.explain(table[:1000], top=3)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(why) == 3000 and peak < 100e6
    assert_allclose(why[list("abc")], table[list("abc")][:1000].to_numpy().repeat(3, axis=0))


@pytest.mark.parametrize(
    "differing", [{"source": np.repeat(["x", "z"], 750)}, {"record": 3 * np.arange(1500)}]
)
def test_copies_are_found_though_a_join_left_them_a_column_that_differs(differing):
    model = nf.knn("y ~ .", COPIED["twice"].assign(**differing), k="auto")
    assert coverage(model, TEST.assign(**{name: values[:1000] for name, values in differing.items()})) > 0.85


def test_rows_that_agree_in_mostly_empty_columns_are_not_copies():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1500, 12)) < 0.03).add_prefix("x").astype(float)
    table = table.assign(a=TRAIN["a"].round(1), b=TRAIN["b"].round(), c=TRAIN["c"], y=TRAIN["y"] > 0)
    assert "copies" not in str(nf.knn("y ~ .", table, k=5))


@pytest.mark.parametrize("large", [lambda y: y + 500, lambda y: 500], ids=["varied", "capped"])
def test_rare_large_targets_that_a_column_explains_are_not_wild(large):
    table = TRAIN.assign(is_mansion=np.arange(1500) < 15)
    table["y"] = table["y"].mask(table["is_mansion"], large)
    assert nf.knn("y ~ .", table, k=5).to_dict()["wild_rows"] == []


def test_a_far_target_that_many_rows_share_is_no_outlier_but_is_reported():
    table = TRAIN.assign(y=TRAIN["y"].mask(np.arange(1500) < 150, -999))
    facts = nf.knn("y ~ .", table, k=5).to_dict()
    assert (facts["wild_rows"], facts["far_targets"]) == ([], [{"value": -999, "n_rows": 150}])


def test_a_long_run_of_numbers_counts_the_rows_wherever_it_starts():
    assert "customer" not in nf.knn("y ~ .", TRAIN.assign(customer=np.arange(1500) + 101), k=5).kinds
