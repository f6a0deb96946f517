import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.io.inputs import as_table
from nearfit.tables.columns import as_categories, numbers_in
from nearfit.tables.frames import to_frame

ROWS = [[1.0, 2.0], None, [3.0, 4.5]]
MATRIX = np.array([[1, 2], [np.nan, np.nan], [3, 4.5]])
HOLDERS = {
    "lists": list,
    "polars list": pl.Series,
    "polars array": lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float32, 2)),
    "arrow list": lambda rows: pa.chunked_array([pa.array([[9.0], *rows])[1:]]),
    "arrow fixed": lambda rows: pa.array(rows, pa.list_(pa.float32(), 2)),
    "pandas arrays": lambda rows: pd.Series([np.nan if row is None else np.array(row) for row in rows]),
    "pandas arrow": lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(pa.float64()))),
    "matrix": lambda _: MATRIX,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_vectors_are_one_column_however_they_are_held(holder):
    table = as_table({"v": HOLDERS[holder](ROWS)})
    assert_array_equal(table.any_column("v").values, MATRIX)
    assert table.take(slice(1, 3)).snapshot(["v"]).any_column("v").missing.tolist() == [True, False]
    assert table.reading_kinds == {"v": "vector"}


def test_vectors_go_out_and_come_back(tmp_path):
    columns = {"v": as_table({"v": ROWS}).any_column("v")}
    to_frame(columns, "pandas").to_parquet(tmp_path / "d.parquet")
    assert to_frame(columns, "polars")["v"].to_list() == ROWS
    for data in (tmp_path / "d.parquet", to_frame(columns, "pyarrow")):
        assert_array_equal(as_table(data, {"v": "vector"}).any_column("v").values, MATRIX)


@pytest.mark.parametrize("holder", [list, pl.Series])
@pytest.mark.parametrize(
    ("rows", "message"),
    [([[1, 2], None, [3]], "2 numbers in row 0, but 1 in row 2"), ([[1, None]], "lacks some")],
)
def test_uneven_vectors_are_refused(holder, rows, message):
    with pytest.raises(nf.NearfitError, match=message):
        as_table({"v": holder(rows)}).any_column("v")


def test_what_needs_single_values_refuses_vectors():
    data = {"v": ROWS, "y": [1.0, 2, 4]}
    column = as_table(data).any_column("v")
    for use in (
        lambda: numbers_in(column, "real", "v"),
        lambda: as_categories(column),
        lambda: nf.lm("y ~ v", data),
    ):
        with pytest.raises(nf.NearfitError, match="holds vectors"):
            use()


def test_dates_are_found_without_converting_other_columns(tmp_path):
    days = [None, dt.date(2024, 1, 31)]
    columns = {"n": [1, 2], "day": days, "at": [dt.time(9), None], "stamp": np.array(days, "M8[us]")}
    for data in (
        columns | {"odd": [1, "a"]},
        pl.DataFrame(columns),
        pd.DataFrame(columns),
        pa.table(columns),
    ):
        assert as_table(data).take(slice(2)).calendar_names == ("day", "stamp")
    (tmp_path / "d.csv").write_text("n,day,open,price\n1,NA,1/2/2024,$5\n2..,2024-01-31,2/2/2024,$6\n")
    table = as_table(tmp_path / "d.csv")
    assert (table.calendar_names, table.notes) == (("day",), ())
