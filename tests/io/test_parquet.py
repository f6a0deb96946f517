import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from nearfit.errors import NearfitError
from nearfit.io import parquet, read_batches, read_table, write_batches
from nearfit.io.inputs import as_table

FRAME = pl.DataFrame(
    {
        "code": ["1", "NA", " 3", "x"],
        "size": pl.Series(["S", "L", "S", None], dtype=pl.Enum(["S", "L"])),
        "tags": [[1], [], [2, 3], None],
    }
)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 3)
    FRAME.write_parquet(tmp_path / "d[1].parquet")
    return tmp_path / "d[1].parquet"


def test_columns_keep_their_stored_types(path):
    assert_frame_equal(read_table(path), FRAME)


def test_batches_pass_through_to_parquet(path):
    assert write_batches(read_batches(path, {}), path.with_name("out.parquet")) == 4
    assert_frame_equal(pl.read_parquet(path.with_name("out.parquet")), FRAME)


def test_text_is_parsed_when_the_model_wants_numbers(path):
    with pytest.raises(NearfitError, match="row 3: column 'code' has 'x'"):
        list(read_batches(path, {"code": "real"}))


def test_lists_cannot_become_csv(path):
    with pytest.raises(NearfitError, match=r"Write a \.parquet"):
        write_batches(read_batches(path, {}), path.with_name("out.csv"))


def test_batches_that_stop_early_are_noticed(path, monkeypatch):
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", lambda file, _: file.read().slice(0, 2).to_batches())
    with pytest.raises(NearfitError, match="breaks off at row 2"):
        read_table(path)


@pytest.fixture
def from_pandas(tmp_path):
    sizes = pd.Categorical(["L", None, "S"], ["S", "M", "L"], ordered=True)
    pd.DataFrame({"size": sizes, "town": pd.Categorical(list("bab"))}).to_parquet(tmp_path / "pandas.parquet")
    return tmp_path / "pandas.parquet"


def test_an_ordered_category_keeps_its_order(from_pandas):
    table = read_table(from_pandas)
    assert table.dtypes == [pl.Enum(["S", "M", "L"]), pl.Categorical]
    assert table["size"].to_list() == ["L", None, "S"]


def test_numbers_that_were_categories_stay_so(tmp_path):
    grades = pd.Categorical([10, 2, None], ordered=True)
    pd.DataFrame({"grade": grades, "site": pd.Categorical([7, 3, 7])}).to_parquet(tmp_path / "d.parquet")
    table = read_table(tmp_path / "d.parquet")
    assert table.dtypes == [pl.Enum(["2", "10"]), pl.Categorical]
    assert table.rows() == [("10", "7"), ("2", "3"), (None, "7")]


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min"])
def test_a_period_is_its_start(tmp_path, frequency):
    periods = pd.PeriodIndex(["1965-03-09 14:30", None, "2021-11-30 01:05"], freq=frequency)
    pd.DataFrame({"when": periods}).to_parquet(tmp_path / "d.parquet")
    read = read_table(tmp_path / "d.parquet")["when"].cast(pl.Datetime("us")).to_list()
    assert read == [periods[0].start_time, None, periods[2].start_time]


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (pd.MultiIndex.from_arrays([[5, 9], ["a", "b"]]), ("x",)),
        (pd.MultiIndex.from_arrays([[5, 9], ["a", "b"]], names=[None, "site"]), ("x", "site")),
        (pd.Index([5, 9], name="__null_dask_index__"), ("x",)),
        (pd.to_datetime(["2024-01-01", "2024-03-01"]), ("x", "column_2")),
    ],
)
def test_an_unnamed_index_is_left_out_unless_it_holds_dates(tmp_path, index, names):
    pd.DataFrame({"x": [1, 2]}, index).to_parquet(tmp_path / "d.parquet")
    assert as_table(tmp_path / "d.parquet").names == names


def test_arrow_types_that_polars_lacks_are_read(tmp_path):
    stamps = pa.array([0], pa.timestamp("us", "+05:30"))
    amounts = pa.array([Decimal("1.10")], pa.decimal256(50, 2))
    pq.write_table(pa.table({"t": stamps, "d": amounts}), tmp_path / "d.parquet")
    assert read_table(tmp_path / "d.parquet").row(0) == (dt.datetime(1970, 1, 1, tzinfo=dt.UTC), 1.1)


def test_a_file_without_rows_keeps_its_columns(tmp_path):
    FRAME.clear().write_parquet(tmp_path / "d.parquet")
    assert_frame_equal(read_table(tmp_path / "d.parquet"), FRAME.clear())


def test_an_unordered_category_keeps_its_baseline(tmp_path):
    frame = pd.DataFrame({"fate": pd.Categorical(["Died", "Survived"], ["Survived", "Died"])})
    frame.to_parquet(tmp_path / "d.parquet")
    for data in (frame, tmp_path / "d.parquet", read_table(tmp_path / "d.parquet")):
        column = as_table(data)["fate"]
        assert (column.levels, column.kind) == (("Survived", "Died"), "category")
