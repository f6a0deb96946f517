import sys

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nearfit.errors import NearfitError
from nearfit.io import parquet, read_batches, read_table, write_batches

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
    monkeypatch.setattr(pl.LazyFrame, "collect_batches", lambda *_, **__: [FRAME.head(2)])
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


def test_without_pyarrow_the_lost_order_is_pointed_out(from_pandas, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.warns(UserWarning, match="'size' will be read as unordered"):
        read_table(from_pandas)
