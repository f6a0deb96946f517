import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.io.inputs import as_table
from nearfit.tables.columns import as_categories
from nearfit.tables.convert import to_column
from nearfit.tables.frames import to_series

DAY = 86_400
LONG = [2**53, 2**53 + 1, -(2**62) - 1]


@pytest.mark.parametrize(
    "values",
    [
        [np.datetime64("1970-01-02", "ns"), np.datetime64("NaT", "ns"), np.datetime64("1970-01-03", "ns")],
        np.ma.array(np.array(["1970-01-02", "1980", "1970-01-03"], "M8[ns]"), mask=[0, 1, 0]),
        [pd.Timestamp("1970-01-02"), pd.NaT, dt.datetime(1970, 1, 3)],
        [pd.Timestamp("1970-01-02 01:00+01:00"), None, dt.date(1970, 1, 3)],
        pd.Series(["1970-01-02", None, "1970-01-03"], dtype="period[D]"),
    ],
)
def test_moments_count_seconds_however_they_are_held(values):
    column = to_column(values, "t")
    assert column.kind == "datetime"
    assert_array_equal(column.values, [DAY, np.nan, 2 * DAY])


def test_durations_count_seconds():
    column = to_column([np.timedelta64(10**9, "ns"), pd.Timedelta(2, "s"), dt.timedelta(seconds=3)], "t")
    assert (column.kind, column.values.tolist()) == ("duration", [1, 2, 3])


def test_a_null_in_an_arrow_dictionary_is_missing():
    chunks = [pa.array(part).dictionary_encode("encode") for part in (["b", None], ["a", None, "b"])]
    column = to_column(pa.chunked_array(chunks), "g")
    assert (column.levels, column.codes.tolist()) == (("b", "a"), [0, -1, 1, -1, 0])


@pytest.mark.parametrize("holder", [list, pl.Series, pa.array, lambda rows: pd.Series(rows, dtype="Int64")])
def test_long_integers_keep_their_last_digits(holder):
    column = to_column(holder([*LONG, None]), "id")
    assert as_categories(column).levels == tuple(sorted(LONG))
    assert to_series(column).to_list() == [*LONG, None]


def test_long_integers_stay_apart_as_classes_and_levels(tmp_path):
    data = {"x": [0.0, 1, 2], "id": np.array(LONG)}
    assert nf.knn("factor(id) ~ x", data, k=1).predict(data).tolist() == LONG
    nf.knn("x ~ factor(id)", data, k=1).save(tmp_path / "model.nf")
    model = nf.load(tmp_path / "model.nf")
    assert model.predict(data).tolist() == [0, 1, 2]
    assert model.predict({"id": float(LONG[2])}).tolist() == [2]


def test_an_array_without_dimensions_is_one_row():
    assert as_table({"x": np.array(1.5), "g": np.array("a")})["x"].values.tolist() == [1.5]


def test_a_dask_frame_is_refused_with_the_way_out():
    frame = type("DataFrame", (), {"__module__": "dask.dataframe"})()
    with pytest.raises(nf.NearfitError, match=r"Dask frame.*compute\(\)"):
        as_table(frame)


def test_arrow_types_that_polars_lacks_are_read():
    stamps = pa.array([DAY * 10**6, None], pa.timestamp("us", "+05:30"))
    table = as_table(pa.table({"t": stamps, "d": pa.array([Decimal("1.25"), None], pa.decimal256(50, 2))}))
    assert table.kinds == {"t": "datetime", "d": "real"}
    assert_array_equal([table["t"].values, table["d"].values], [[DAY, np.nan], [1.25, np.nan]])


def test_a_pandas_row_and_a_list_of_dicts_are_predicted():
    frame = pd.DataFrame({"x": [0, 5, 9], "g": list("aab"), "y": [0.5, 1.5, 2.5]})
    model = nf.knn("y", frame, k=1)
    assert model.predict(frame.iloc[2]).tolist() == [2.5]
    assert model.predict([{"x": 5, "g": "a"}, {"g": "b", "x": 9, "note": 1}]).tolist() == [1.5, 2.5]
    with pytest.raises(nf.NearfitError, match="Cannot use a Series"):
        model.predict(frame["x"])


@pytest.fixture
def banded():
    x = np.linspace(0.5, 19.5, 40)
    return pd.DataFrame({"x": x, "band": pd.cut(x, [0, 5, 10, 20])})


@pytest.mark.parametrize("dtype", ["category", "interval", object])
def test_an_interval_is_imputed_as_an_interval(banded, dtype):
    gapped = banded.assign(band=banded.band.mask(banded.index == 3).astype(dtype))
    near = nf.Neighbors(gapped)
    for filled in (near.impute(gapped), nf.KNNImputer().fit_transform(gapped)):
        assert filled.band.tolist() == banded.band.tolist() and filled.band.dtype == gapped.band.dtype
    assert near.impute().band[3] == pd.Interval(0, 5)


@pytest.mark.parametrize(
    "levels", [None, pd.period_range("2024", periods=3, freq="Y"), [(1, 2), (1, 3), (2, 0)]]
)
def test_a_class_that_is_an_object_is_predicted_as_that_object(banded, levels):
    table = banded if levels is None else banded.assign(band=banded.band.cat.rename_categories(levels))
    model = pickle.loads(pickle.dumps(nf.knn("band ~ x", table, k=1)))
    assert model.predict(table).tolist() == table.band.tolist()
    assert model.predict_table(table).prediction.tolist() == table.band.tolist()
    assert model.classes.tolist() == table.band.cat.categories.tolist()
    assert model.explain(table[:1], of_class=table.band[0]).adjusted[0] == 1


def test_predicted_intervals_can_be_read_again_and_saved_as_text(banded, tmp_path):
    estimator = nf.KNNClassifier(1).fit(banded[["x"]], banded.band)
    assert estimator.classes_.tolist() == banded.band.cat.categories.tolist()
    predicted = banded.assign(band=estimator.predict(banded[["x"]]))
    assert estimator.model_.evaluate(predicted).accuracy == 1
    as_floats = {"x": 1, "band": pd.Interval(0.0, 5.0)}
    assert estimator.model_.evaluate(as_floats).accuracy == 1
    estimator.model_.save(tmp_path / "bands.nf")
    assert nf.load(tmp_path / "bands.nf").predict({"x": 1}).tolist() == ["(0, 5]"]
    assert estimator.model_.predict_table({"x": 1})["prediction"].to_list() == ["(0, 5]"]
