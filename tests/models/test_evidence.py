"""Tables on which a rule of thumb would overrule the data, each with its right answer."""

import zipfile
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LassoCV, LogisticRegression

import nearfit as nf

pytestmark = pytest.mark.slow


def normal(rng, n, names="abc"):
    return pd.DataFrame(rng.normal(size=(n, len(names))), columns=list(names))


def rmse(model, table):
    return np.sqrt(np.mean((model.predict(table) - table["y"].to_numpy()) ** 2))


def is_covered(model, table):
    lower, upper = model.predict_interval(table).T
    return (lower <= table["y"].to_numpy()) & (table["y"].to_numpy() <= upper)


def width(model, table):
    return np.ptp(model.predict_interval(table), axis=1).mean()


# A value is never dropped or rewritten for its size or its spelling.


def with_rare_amounts(rng, n, share):
    is_large = np.arange(n) < round(share * n)
    amount = np.where(is_large, rng.uniform(5000, 10_000, n), rng.uniform(5, 200, n))
    return normal(rng, n).assign(amount=amount), is_large


@pytest.mark.parametrize("share", [0.003, 0.01, 0.015])
def test_rare_large_amounts_can_mark_a_class(share):
    rng = np.random.default_rng(0)
    table, is_large = with_rare_amounts(rng, 5000, share)
    model = nf.knn("y", table.assign(y=rng.random(5000) < np.where(is_large, 0.9, 0.02)))
    assert model.predict_proba(with_rare_amounts(rng, 300, 1)[0])[:, 1].mean() > 0.75
    assert model.predict_proba(with_rare_amounts(rng, 300, 0)[0])[:, 1].mean() < 0.03


@pytest.mark.parametrize(("n", "share"), [(5000, 0.003), (2000, 0.01)])
def test_rare_huge_lots_get_their_price(n, share):
    def sales(n, share):
        table, _ = with_rare_amounts(rng, n, share)
        return table.assign(y=100 + 0.16 * table["amount"] + 10 * table["a"] + rng.normal(0, 10, n))

    rng = np.random.default_rng(0)
    model, huge = nf.knn("y", sales(n, share)), sales(300, 1)
    assert np.abs(model.predict(huge) / huge["y"] - 1).mean() < 0.1
    assert is_covered(model, huge).mean() > 0.8
    assert rmse(model, sales(500, 0)) < 11.5


def test_999_is_an_amount_like_998():
    rng = np.random.default_rng(0)
    table = normal(rng, 2000).assign(amount=rng.uniform(1, 150, 2000).round())
    model = nf.knn("y", table.assign(y=rng.random(2000) < 1 / (1 + np.exp((125 - table["amount"]) / 4))))
    new = pd.DataFrame({"a": 0, "b": 0, "c": 0, "amount": [998, 999, 1000]})
    probabilities = model.predict_proba(new)[:, 1]
    assert probabilities.min() == probabilities.max() > 0.8
    assert set(model.why_unfamiliar(new)) == {"amount is outside its training range"}


def test_one_fill_value_in_training_does_not_make_it_familiar():
    def people(n):
        table = normal(rng, n).assign(age=rng.uniform(18, 80, n).round())
        return table.assign(y=table["age"] / 10 + table["a"] + rng.normal(0, 0.3, n))

    rng = np.random.default_rng(0)
    train, test = people(2000), people(500)
    train.loc[5, "age"] = -999
    model, filled = nf.knn("y", train), test.assign(age=-999)
    assert all("age" in reason for reason in model.why_unfamiliar(filled))
    assert width(model, filled) > 4 * width(model, test) and is_covered(model, filled).mean() > 0.87
    assert rmse(model, test) < 0.33


@pytest.mark.parametrize("seed", range(3))
def test_claims_are_priced_at_their_mean(seed):
    rng = np.random.default_rng(seed)
    table = normal(rng, 3000)
    table["y"] = rng.poisson(0.05 * np.exp(0.6 * table["a"] + 0.4 * table["b"])) * rng.lognormal(7, 1.5, 3000)
    model = nf.knn("y", table)
    assert model.predict(normal(rng, 5000)).mean() / table["y"].mean() == pytest.approx(1, abs=0.1)


def test_claims_at_a_limit_count_in_the_mean_and_are_reported():
    rng = np.random.default_rng(0)
    table = normal(rng, 3000)
    table["y"] = np.where(rng.random(3000) < 0.01, 100_000, rng.gamma(2, 90, 3000) * np.exp(table["a"] / 5))
    model = nf.knn("y", table)
    assert model.predict(normal(rng, 5000)).mean() / table["y"].mean() == pytest.approx(1, abs=0.1)
    assert f"100000 in {(table['y'] == 100_000).sum()} rows counts as given" in str(model)


@pytest.mark.parametrize("name", ["payroll", "anon_customer", "YearlyPlanNo"])
def test_a_counter_is_left_out_though_a_word_for_year_hides_in_its_name(name):
    table = (
        normal(np.random.default_rng(0), 1000, "aby").sort_values("y").assign(**{name: np.arange(1001, 2001)})
    )
    assert name not in nf.knn("y", table, k=5).kinds
    assert "YearBuilt" in nf.knn("y", table.rename(columns={name: "YearBuilt"}), k=5).kinds


# Calibration rows are unseen.


@pytest.mark.parametrize("has_classes", [False, True], ids=["numbers", "classes"])
def test_a_wide_table_of_noise_teaches_nothing(has_classes):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1200, 500))).add_prefix("x")
    table["y"] = rng.random(1200) < 0.5 if has_classes else rng.normal(size=1200)
    model, test = nf.knn("y", table[:200]), table[200:]
    if has_classes:
        assert model.evaluate(test).log_loss < 1.05 * np.log(2)
        assert model.predict_set(test)[np.arange(1000), test["y"].astype(int)].mean() >= 0.87
    else:
        assert rmse(model, test) < 1.05 * np.sqrt(np.mean((test["y"] - table["y"][:200].mean()) ** 2))
        assert is_covered(model, test).mean() >= 0.87


@pytest.mark.parametrize(("n", "n_columns"), [(200, 500), (100, 200)])
def test_a_wide_table_with_two_real_columns_is_learned_as_by_the_lasso(n, n_columns):
    ratios, coverages = [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n + 500, n_columns))
        y = X[:, 0] + X[:, 1] + rng.normal(size=len(X))
        table = pd.DataFrame(X).add_prefix("x").assign(y=y)
        model, lasso = nf.knn("y", table[:n]), LassoCV(alphas=20, cv=3, tol=1e-2).fit(X[:n], y[:n])
        ratios.append(rmse(model, table[n:]) / np.sqrt(np.mean((lasso.predict(X[n:]) - y[n:]) ** 2)))
        coverages.append(is_covered(model, table[n:]).mean())
    assert np.mean(ratios) < 1.05 and np.mean(coverages) >= 0.87


@pytest.mark.parametrize(("n", "n_seeds"), [(12, 40), (20, 40), (60, 12)])
def test_tiny_tables_are_covered(n, n_seeds):
    def coverage(seed):
        rng = np.random.default_rng(seed)
        table = normal(rng, n + 200)
        table["y"] = table["a"] + np.sin(2 * table["b"]) + rng.normal(0, 0.5, len(table))
        return is_covered(nf.knn("y", table[:n]), table[n:]).mean()

    assert np.mean([coverage(seed) for seed in range(n_seeds)]) >= 0.87


@pytest.mark.parametrize("options", [{}, {"k": "auto"}], ids=["automatic", "textbook"])
def test_a_noisy_minority_is_covered(options):
    rng = np.random.default_rng(0)
    table = normal(rng, 13_000).assign(kind=rng.choice(list("pqrs"), 13_000, p=[0.5, 0.4, 0.08, 0.02]))
    noise = table["kind"].map({"p": 0.3, "q": 0.3, "r": 1.5, "s": 3})
    table["y"] = 2 * table["a"] + noise * rng.normal(size=13_000)
    model, test = nf.knn("y", table[:3000], **options), table[3000:]
    assert (
        pd.Series(is_covered(model, test)).groupby(test["kind"].to_numpy()).mean().between(0.82, 0.98).all()
    )


# There are no cliffs.


@pytest.mark.parametrize("n_weeks", [100, 104, 400])
def test_small_effects_of_many_levels_are_learned(n_weeks):
    rng, n = np.random.default_rng(0), 50 * n_weeks if n_weeks < 200 else 20 * n_weeks
    store, week = rng.integers(46, size=n), rng.integers(n_weeks, size=n)
    y = rng.normal(0, 1.3, 46)[store] + rng.normal(0, 0.25, n_weeks)[week] + rng.normal(0, 0.2, n)
    table = pd.DataFrame({"store": store.astype(str), "week": week.astype(str), "y": y})
    train, test = table[1000:], table[:1000]
    assert rmse(nf.knn("y", train), test) < 1.03 * rmse(nf.lm("y ~ .", train), test)


def test_thousands_of_levels_are_learned_as_by_their_means(tmp_path):
    rng, n = np.random.default_rng(0), 22_000
    level = rng.integers(4000, size=n)
    table = normal(rng, n, "a").assign(
        level=level.astype(str), y=rng.normal(0, 2, 4000)[level] + rng.normal(0, 0.5, n)
    )
    train, test = table[2000:], table[:2000]
    means = test["level"].map(train.groupby("level")["y"].mean()).fillna(0)
    model = nf.knn("y", train)
    assert rmse(model, test) < 1.03 * np.sqrt(np.mean((means - test["y"]) ** 2))
    why = model.explain(test[:20], adjustments=True)
    is_alike = why["level"].to_numpy() == test["level"].to_numpy()[why["query"]]
    assert not why["adjust_level"][is_alike].any()
    assert why["adjust_level"].abs().mean() > 10 * why["adjust_a"].abs().mean()
    model.save(tmp_path / "model.nf")
    assert np.array_equal(nf.load(tmp_path / "model.nf").predict(test), model.predict(test))


@pytest.mark.parametrize("n_classes", [32, 33, 48])
def test_one_more_class_changes_little(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 6))
    y = (X @ rng.normal(0, 1.5, (6, n_classes)) + rng.gumbel(size=(4000, n_classes))).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)

    def log_loss(model):
        return -np.log(
            model.fit(X[:3000], y[:3000]).predict_proba(X[3000:])[np.arange(1000), y[3000:]]
        ).mean()

    assert log_loss(nf.AutoKNNClassifier()) < 1.04 * log_loss(LogisticRegression(max_iter=500))


# Doubt grows with distance.


@pytest.mark.parametrize("options", [{}, {"k": "auto"}], ids=["automatic", "textbook"])
def test_rows_past_the_range_are_flagged_and_covered(options):
    def rows(low, high, n):
        table = normal(rng, n, "ab").assign(x=rng.uniform(low, high, n))
        return table.assign(y=5 + table["x"] + rng.normal(0, 0.4, n))

    rng = np.random.default_rng(0)
    model, beyond = nf.knn("y", rows(0, 50, 1500), **options), rows(59, 61, 200)
    assert set(model.why_unfamiliar(beyond)) == {"x is outside its training range"}
    assert is_covered(model, beyond).mean() >= 0.9
    widths = [width(model, beyond.assign(x=x)) for x in (49.9, 50.1, 55, 60, 100)]
    assert widths[1] < 1.1 * widths[0] and widths[1:] == sorted(widths[1:])


def test_a_value_in_the_wrong_unit_or_sign_is_flagged_by_name():
    def houses(n):
        table = normal(rng, n).assign(area=rng.lognormal(7.3, 0.3, n), percent=rng.uniform(5, 95, n))
        return table.assign(y=np.log(table["area"]) + table["percent"] / 300 + rng.normal(0, 0.1, n))

    rng = np.random.default_rng(0)
    model, new = nf.knn("y", houses(1500)), houses(500)
    assert model.unfamiliar(new).mean() < 0.03
    assert set(model.why_unfamiliar(new.assign(area=-new["area"]))) == {"area is outside its training range"}
    assert (
        np.mean(
            model.why_unfamiliar(new.assign(percent=new["percent"] / 100))
            == "percent is outside its training range"
        )
        > 0.99
    )


@pytest.mark.parametrize("decimals", [1, 6])
def test_rows_of_new_clusters_are_flagged_and_covered(decimals):
    def readings(seed):
        rng, unit = np.random.default_rng(seed), np.repeat(np.arange(100), 40)
        table = normal(rng, 100, "pqr").round(decimals).iloc[unit].assign(a=rng.normal(size=4000))
        return table.assign(y=table["a"] + rng.normal(size=100)[unit] + rng.normal(0, 0.1, 4000))

    known, new = readings(0), readings(1)
    model = nf.knn("y", known[np.arange(4000) % 10 > 0])
    assert model.unfamiliar(new).mean() > 0.95 and is_covered(model, new).mean() >= 0.8
    assert model.unfamiliar(known[::10]).mean() < 0.03 and width(model, known[::10]) < 0.3 * width(model, new)


# Adding and removing rows.


def test_rows_beyond_the_range_call_for_a_new_fit():
    def rows(low, high, n):
        table = normal(rng, n, "ab").assign(size=rng.uniform(low, high, n))
        return table.assign(y=10 * table["size"] + rng.normal(size=n))

    rng = np.random.default_rng(0)
    old, test = rows(0, 10, 500), rows(0, 20, 500)
    model = nf.knn("y", old)
    for count in (500, 20):
        added = rows(10, 20, count)
        updated = model.add(added)
        assert rmse(updated, test) < 1.2 * rmse(nf.knn("y", pd.concat([old, added])), test)
        assert "it learned afresh, because" in str(updated)
    assert "afresh" not in str(model.add(rows(0, 10, 50)))


def test_later_days_call_for_a_new_fit_though_they_come_a_few_at_a_time():
    rng = np.random.default_rng(0)
    table = normal(rng, 600, "a").assign(day=pd.date_range("2020", periods=600))
    table["y"] = np.arange(600) / 10 + rng.normal(size=600)
    model = nf.knn("y", table[:540])
    for start in range(540, 600, 4):
        model = model.add(table[start : start + 4])
    assert rmse(model, table[500:]) < 1.2 * rmse(nf.knn("y", table), table[500:])


def stored_numbers(model, path):
    """Return every number in a model's file, and its JSON."""
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        arrays = [
            np.load(BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")
        ]
        return np.concatenate([array.ravel() for array in arrays]), archive.read("model.json").decode()


@pytest.mark.parametrize(
    ("formula", "n", "options"),
    [
        ("y ~ .", 500, {}),
        ("y ~ .", 30, {}),
        ("y ~ ns(salary, 3) + a", 31, {}),
        ("y ~ ns(salary, 3) + a", 31, {"k": 3}),
        ("y ~ .", 31, {"k": 3, "scale": "range"}),
        ("y ~ .", 31, {"k": 3, "scale": "robust"}),
    ],
)
def test_a_removed_rows_values_are_gone_from_the_file(formula, n, options, tmp_path):
    rng = np.random.default_rng(0)
    table = normal(rng, n, "ay").assign(salary=rng.lognormal(10, 1, n))
    by_salary = np.argsort(table["salary"].to_numpy())
    gone = np.unique([*by_salary[[0, n // 2, -1]], *range(n // 5)])
    numbers, text = stored_numbers(nf.knn(formula, table, **options).remove(gone), tmp_path / "model.nf")
    removed = table.loc[gone].to_numpy().ravel()
    assert not np.isin(removed, numbers).any()
    assert not [value for value in removed.tolist() if repr(value) in text]
    assert np.isin(table["salary"].drop(gone), numbers).all()


def test_removing_a_row_that_left_no_trace_needs_no_new_fit():
    rng = np.random.default_rng(0)
    table = normal(rng, 300).round().assign(y=rng.normal(size=300))
    common = int(table[list("abc")].abs().sum(axis=1).argmin())
    assert nf.knn("y", table).remove([common]).to_dict()["refitted"] is None
