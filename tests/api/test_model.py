import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf

SIZES = ["small", "medium", "large"]
NEW_YEAR = dt.datetime(2024, 1, 1)


def raw_columns(n, seed, towns=("Ayr", "Bath", "Cork")):
    rng = np.random.default_rng(seed)

    def draw(values):
        return [None if rng.random() < 0.15 else values[rng.integers(len(values))] for _ in range(n)]

    return {
        "area": draw(rng.normal(50, 9, n).tolist()),
        "rooms": draw(range(1, 6)),
        "town": draw(towns),
        "garden": draw([True, False]),
        "size": draw(SIZES),
        "built": draw([NEW_YEAR.date() - dt.timedelta(days) for days in range(900)]),
        "sold": draw([NEW_YEAR + dt.timedelta(hours=hours) for hours in range(900)]),
        "price": rng.normal(size=n).tolist(),
    }


def as_pandas(columns):
    return pd.DataFrame(columns | {"size": pd.Categorical(columns["size"], SIZES, ordered=True)})


LIBRARIES = {
    "pandas": as_pandas,
    "nullable": lambda columns: as_pandas(columns).convert_dtypes(),
    "arrow in pandas": lambda columns: pa.table(as_pandas(columns)).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda columns: pl.DataFrame(columns, schema_overrides={"size": pl.Enum(SIZES)}),
    "arrow": lambda columns: pa.table(as_pandas(columns)),
}
TRAIN, NEW = raw_columns(80, 0), raw_columns(30, 1, towns=("Cork", "Bath", "Deal"))


def encoded_by_hand(columns):
    def numbers(columns):
        table = as_pandas(columns)
        days = {
            name: (pd.to_datetime(table[name]) - NEW_YEAR) / dt.timedelta(1) for name in ("built", "sold")
        }
        return table[["area", "rooms"]].assign(size=table["size"].cat.codes.replace(-1, np.nan), **days)

    median = numbers(TRAIN).median()
    dummies = [
        [v == level for v in columns[name]] for name in ("town", "garden") for level in set(TRAIN[name])
    ]
    scaled = numbers(columns).fillna(median) / numbers(TRAIN).fillna(median).std()
    return np.c_[scaled, numbers(columns).isna(), np.transpose(dummies)]


@pytest.mark.parametrize("fitted_on", LIBRARIES)
@pytest.mark.parametrize("asked_with", LIBRARIES)
def test_a_raw_table_of_any_library_predicts_as_its_encoding_by_hand(fitted_on, asked_with):
    model = nf.knn("price ~ .", LIBRARIES[fitted_on](TRAIN), k=5)
    by_hand = nf.KNNRegressor(5, scale=False).fit(encoded_by_hand(TRAIN), TRAIN["price"])
    new = LIBRARIES[asked_with](dict(reversed(NEW.items())))
    assert_allclose(model.predict(new), by_hand.predict(encoded_by_hand(NEW)))
    assert model.unfamiliar(new)[np.equal(NEW["town"], "Deal")].all()


def test_one_row_predicts_as_it_does_in_a_table_though_its_gaps_have_no_type():
    model = nf.knn("price ~ .", as_pandas(TRAIN), k=5)
    rows = pl.DataFrame(NEW).to_dicts()
    assert_allclose([model.predict(row)[0] for row in rows], model.predict(NEW))
    assert_allclose([model.predict(pd.DataFrame([row]))[0] for row in rows], model.predict(NEW))


def test_a_file_is_read_by_the_types_that_the_model_learned(tmp_path):
    model = nf.knn("price ~ .", as_pandas(TRAIN), k=5)
    pl.DataFrame(NEW).write_csv(tmp_path / "new.csv")
    assert_allclose(model.predict(tmp_path / "new.csv"), model.predict(NEW))


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_explanation_comes_in_the_callers_library_with_the_rows_own_values(library):
    train = LIBRARIES[library](TRAIN | {"price": [None, *TRAIN["price"][1:]]})
    model, new = nf.knn("price ~ .", train, k=4, weights="distance"), LIBRARIES[library](NEW)
    assert type(model.explain(new)) is type(new)
    told = model.explain(NEW)
    assert told.columns == ["query", "row", "distance", "weight", "target", "adjusted", *list(TRAIN)[:-1]]
    assert told.equals(told.sort("query", "distance", maintain_order=True))
    assert told[:, 6:].rows() == pl.DataFrame(TRAIN)[told["row"], :-1].rows()
    assert_array_equal(told["target"], np.take(TRAIN["price"], told["row"]))
    assert_allclose(np.bincount(told["query"], told["weight"] * told["target"]), model.predict(new))


def test_an_explanation_of_classes_adds_up_to_the_probabilities():
    model = nf.knn("town ~ .", TRAIN, k=6, weights="rank", class_weight="balanced")
    told = model.explain(NEW)
    votes = [np.bincount(told["query"], told["weight"] * (told["target"] == town)) for town in model.classes]
    assert_allclose(np.transpose(votes), model.predict_proba(NEW))


def test_an_explanation_keeps_columns_whose_names_it_uses_itself():
    told = nf.knn("y ~ .", {"weight": [70, 80], "weight_": [1, 2], "y": [0.5, 1]}, k=1).explain(
        {"weight": 71, "weight_": 1}
    )
    assert told["weight", "weight__", "weight_"].rows() == [(1, 70, 1)]


@pytest.mark.parametrize("response", ["price", "town"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_no_rows_give_no_answers(response, library):
    table = LIBRARIES[library](TRAIN)
    model = nf.knn(f"{response} ~ .", table, k=3)
    for answer in (model.predict, model.unfamiliar, model.explain, model.predict_table):
        assert len(answer(table[:0])) == 0


def test_the_callers_data_is_neither_changed_nor_kept():
    def columns():
        x = np.r_[np.nan, np.sin(np.arange(39))]
        return {"x": x, "y": np.arange(40) / 3, "w": np.arange(1.0, 41), "g": np.arange(40) % 4}

    mine = columns()
    model, twin = (nf.knn("y ~ x", data, k=3, sample_weight="w", groups="g") for data in (mine, columns()))
    model.predict(mine)
    for name, values in mine.items():
        assert_array_equal(values, columns()[name])
        values[:] = 1
    assert model.explain(columns()).equals(twin.explain(columns()))
    assert_array_equal(model.predict_interval(columns()), twin.predict_interval(columns()))


def test_a_column_of_many_levels_never_becomes_dummies():
    n, rng = 10_000, np.random.default_rng(0)
    table = pl.DataFrame({"shop": [f"s{i % 2000}" for i in range(n)], "x": rng.random(n), "y": rng.random(n)})
    nf.knn("y ~ .", table, k=5).predict(table[:500])  # loading kernels is no part of a fit
    tracemalloc.start()
    try:
        nf.knn("y ~ .", table, k=5).predict(table[:500])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n * 2000  # a byte for each dummy


@pytest.mark.parametrize(
    ("response", "call", "message"),
    [
        ("price", lambda model: model.predict({"area": [50]}), "no column 'rooms'"),
        (
            "price",
            lambda model: model.predict(NEW | {"area": [1] * 29 + [np.inf]}),
            "'area' is infinite.* row 29",
        ),
        (
            "price",
            lambda model: model.predict(NEW | {"area": ["1", "12..5"] * 15}),
            "'area'.* row 1 has '12..5'",
        ),
        ("price", lambda model: model.predict(NEW | {"built": [2020] * 30}), "'built' holds numbers.* dates"),
        ("price", lambda model: model.predict(NEW | {"area": [1, 2]}), "one value for each row"),
        ("price", lambda model: model.predict_proba(NEW), "is for classification"),
        ("price", lambda model: model.predict_set(NEW), "is for classification"),
        ("town", lambda model: model.predict_interval(NEW), "is for regression"),
    ],
)
def test_a_refusal_names_its_cause(response, call, message):
    model = nf.knn(f"{response} ~ .", TRAIN, k=3)
    with pytest.raises(nf.NearfitError, match=message):
        call(model)


def test_quantiles_follow_the_skew_of_the_errors_on_either_scale():
    random = np.random.default_rng(0)
    x = random.random(3000)
    y = np.exp(x + random.exponential(0.3, 3000))
    model, new = nf.knn("log(y) ~ x", {"x": x[:2000], "y": y[:2000]}, k=50), {"x": x[2000:]}
    levels = [0.1, 0.5, 0.9]
    found = model.predict_quantiles(new, levels, scale="original")
    np.testing.assert_allclose((y[2000:, None] <= found).mean(axis=0), levels, atol=0.04)
    np.testing.assert_allclose(np.log(found), model.predict_quantiles(new, levels))
    table = model.predict_table(new, quantiles=levels, scale="original")
    np.testing.assert_array_equal(table["quantile_0.1", "quantile_0.5", "quantile_0.9"], found)


@pytest.mark.parametrize("quantiles", [[], [0.5, 1], "0.5", [[0.1]], None])
def test_quantiles_must_be_probabilities(quantiles):
    with pytest.raises(nf.NearfitError, match="is not a list of probabilities"):
        nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10.5, 20, 5]}, k=2).predict_quantiles({"x": 1}, quantiles)
