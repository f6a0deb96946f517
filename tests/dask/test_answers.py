"""A model in memory, asked about a Dask frame."""

import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf

COLUMNS = "size + rooms + town"


@pytest.mark.parametrize(
    ("response", "method", "labels"),
    [
        ("price", "predict", "prediction"),
        ("price", "predict_interval", ["lower", "upper"]),
        ("price", "unfamiliar", "unfamiliar"),
        ("cbind(price, w)", "predict_interval", ["lower_price", "upper_price", "lower_w", "upper_w"]),
        ("grade", "predict", "prediction"),
        ("grade", "predict_proba", ["high", "low", "rare"]),
        ("grade", "predict_set", ["high", "low", "rare"]),
    ],
)
def test_answers_keep_the_partitions_and_the_index(table, queries, split, response, method, labels):
    ask = getattr(nf.knn(f"{response} ~ {COLUMNS}", table, k=5), method)
    lazy = ask(split(queries, 9, 9))
    answer, lengths = dask.compute(lazy, lazy.map_partitions(len))
    assert lengths.tolist() == [9, 0, len(queries) - 9]
    assert (answer.name if answer.ndim == 1 else list(answer)) == labels
    assert np.all(answer.dtypes == lazy.dtypes)
    assert_array_equal(answer.index, queries.index)
    assert_array_equal(answer, ask(queries).reshape(answer.shape))


def test_the_table_of_all_answers_is_lazy_too(table, queries, split, client):
    model = nf.knn(f"grade ~ {COLUMNS}", table, k=5)
    expected = model.predict_table(queries, 0.8).set_axis(queries.index)
    answer = model.predict_table(split(queries, 9, 9), 0.8).compute()
    pd.testing.assert_frame_equal(answer, expected, check_dtype=False)


def test_linear_predictions_can_be_assigned_to_the_frame(table):
    fit, rows = nf.lm(f"price ~ {COLUMNS}", table), table[table["w"] > 0]
    frame = dd.from_pandas(rows, npartitions=3)
    assert_allclose(frame.assign(guess=fit.predict(frame)).compute()["guess"], fit.predict(rows))
    limits = fit.predict_interval(frame, 0.5, weights="w")
    assert limits.divisions == frame.divisions
    assert_allclose(limits.compute(), fit.predict_interval(rows, 0.5, weights="w"))


def test_the_partitions_of_a_file_stay_apart_though_most_columns_are_unused(table, frame, tmp_path):
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path)
    for training in (table, frame):
        lazy = nf.knn("price ~ rooms", training, k=1).predict(dd.read_parquet(tmp_path))
        assert lazy.map_partitions(len).compute().tolist() == [100] * 4


def test_nothing_is_read_until_the_answer_is_computed(table):
    def unreadable(_):
        raise OSError("unreadable")

    lazy = nf.knn("price ~ size", table, k=5).predict(dd.from_map(unreadable, [0], meta=table[:0]))
    with pytest.raises(OSError, match="unreadable"):
        lazy.compute()


def test_each_worker_opens_the_model_once(table, split, client):
    class Opening:
        """Predicts a number that is drawn afresh whenever it is unpickled."""

        number = 0

        def __reduce__(self):
            return type(self), (), {}

        def __setstate__(self, _):
            self.number = int.from_bytes(os.urandom(4))

        def __call__(self, targets, weights):
            return np.full(len(targets), self.number)

    model, frame = nf.knn("price ~ size", table, k=1, aggregate=Opening()), split(table, *range(20, 400, 20))
    drawn = set(model.predict(frame).compute())
    assert 0 not in drawn and len(drawn) <= 2


def test_mistakes_are_refused_before_any_work(table, frame):
    model = nf.knn(f"price ~ {COLUMNS}", table, k=5)
    for call, message in [
        (lambda: model.predict(frame[["size", "rooms"]]), "no column 'town'"),
        (lambda: model.predict_interval(frame, level=2), "not a probability"),
        (lambda: model.predict_proba(frame), "for classification"),
        (lambda: model.explain(frame), "needs a table in memory"),
        (lambda: model.evaluate(frame), "needs a table in memory"),
    ]:
        with pytest.raises(nf.NearfitError, match=message):
            call()


@pytest.mark.parametrize("method", ["predict", "predict_interval"])
def test_the_answers_of_a_model_fitted_on_dask_become_an_array(table, queries, method):
    ask = getattr(nf.knn(f"price ~ {COLUMNS}", dd.from_pandas(table, 2), k=5), method)
    lazy = ask(dd.from_pandas(queries, 3))
    expected = lazy.compute().to_numpy()
    assert_array_equal(lazy.values.compute(), expected)
    assert_array_equal(lazy.to_dask_array(lengths=True).compute(), expected)


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
@pytest.mark.parametrize("is_on_dask", [False, True])
def test_lazy_classes_and_pairs_become_arrays_and_files(table, queries, tmp_path, is_on_dask):
    frame = dd.from_pandas(queries, 2)
    model = nf.knn(f"grade ~ {COLUMNS}", dd.from_pandas(table, 2) if is_on_dask else table, k=5)
    classes = model.predict(frame)
    assert_array_equal(classes.values.compute(), classes.compute())
    model.predict_table(frame).to_parquet(tmp_path / "table")
    frame.assign(prediction=classes).to_parquet(tmp_path / "scored")
    assert_array_equal(dd.read_parquet(tmp_path / "scored")["prediction"].compute(), classes.compute())
    pairs = nf.Neighbors(table, f"~ {COLUMNS}").query(frame, k=2)
    assert_array_equal(pairs.values.compute(), pairs.compute())


def test_quantiles_and_reasons_are_lazy(table, frame, queries, split):
    model = nf.knn(f"price ~ {COLUMNS}", table, k=5)
    sharded = nf.knn(f"price ~ {COLUMNS}", frame, k=5)
    for each in (model, sharded):
        found = each.predict_quantiles(split(queries, 9, 9), [0.1, 0.9]).compute()
        assert list(found) == ["quantile_0.1", "quantile_0.9"]
        assert_allclose(found, each.predict_quantiles(queries, [0.1, 0.9]))
    expected = model.reasons(queries, 2)
    found = model.reasons(split(queries, 9, 9), 2).compute()
    assert_array_equal(found.index, queries.index.repeat(2))
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected, check_dtype=False)
    assert_allclose(sharded.reasons(queries, 2).effect, expected.effect, atol=1e-9)
    with pytest.raises(nf.NearfitError, match="both on Dask's workers"):
        sharded.reasons(split(queries, 9, 9))


def test_an_automatic_model_on_the_workers_gives_lazy_reasons(frame, queries, split):
    model = nf.knn(f"grade ~ {COLUMNS}", frame)
    found = model.reasons(split(queries, 9, 9), 2).compute().reset_index(drop=True)
    pd.testing.assert_frame_equal(found, model.reasons(queries, 2), check_dtype=False)
