"""A table that pandas or polars writes comes back with the same rows, columns, order and values."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from nearfit.io import read_table
from nearfit.io.inputs import as_table


def pandas_json(orient, **options):
    return lambda frame, path: frame.to_pandas().to_json(path, orient=orient, **options)


WRITERS = {
    "pandas csv": lambda frame, path: frame.to_pandas().to_csv(path),
    "pandas tsv.gz": lambda frame, path: frame.to_pandas().to_csv(path, sep="\t", compression="gzip"),
    "pandas columns": pandas_json("columns"),
    "pandas records": pandas_json("records"),
    "pandas lines": pandas_json("records", lines=True),
    "pandas split": pandas_json("split"),
    "pandas table": pandas_json("table", index=False),
    "object of lists": lambda frame, path: path.write_text(json.dumps(frame.to_dict(as_series=False))),
    "pandas parquet": lambda frame, path: frame.to_pandas().to_parquet(path),
    "pandas stata": lambda frame, path: frame.to_pandas().to_stata(path, write_index=False, version=118),
    "polars csv": pl.DataFrame.write_csv,
    "polars json": pl.DataFrame.write_json,
    "polars lines": pl.DataFrame.write_ndjson,
    "polars parquet": pl.DataFrame.write_parquet,
    "polars excel": pl.DataFrame.write_excel,
}
WORDS = ["oak", "Zürich", "a, b", 'say "hi"', "two\nlines", "x: {y}", '"k": 1']


def random_table(n_rows, n_columns, seed):
    """Names and rows are in no sorted order, and the numbers have few enough digits for every writer."""
    rng = np.random.default_rng(seed)
    makers = [
        lambda: rng.permutation(n_rows),
        lambda: pl.Series(np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(99, size=n_rows) / 8)),
        lambda: rng.choice(WORDS, n_rows),
    ]
    names = [f"v{number}" for number in rng.permutation(n_columns)]
    return pl.DataFrame({name: makers[i % 3]() for i, name in enumerate(names)}).fill_nan(None)


def assert_comes_back(frame, writer, folder):
    path = folder / "table.xlsx"  # which tells the reader nothing
    WRITERS[writer](frame, path)
    assert_frame_equal(read_table(path), frame, check_dtypes=False, check_exact=True)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from([each for each in WRITERS if "stata" not in each]),
    st.integers(1, 70),
    st.integers(2, 70),
    st.integers(0, 2**16),
)
def test_any_table_comes_back(tmp_path_factory, writer, n_rows, n_columns, seed):
    assert_comes_back(random_table(n_rows, n_columns, seed), writer, tmp_path_factory.getbasetemp())


@pytest.mark.parametrize("writer", WRITERS)
def test_a_wide_table_comes_back(tmp_path, writer):
    assert_comes_back(random_table(40, 40, 0), writer, tmp_path)


@pytest.mark.parametrize("writer", [each for each in WRITERS if "excel" not in each and "gz" not in each])
def test_a_long_table_comes_back(tmp_path, writer):
    assert_comes_back(random_table(100_001, 2, 0), writer, tmp_path)


def test_the_keys_of_nested_objects_do_not_reorder_the_columns(file):
    row = {"first": {"last": 1}, **{f"k{39 - n}": n for n in range(40)}, "last": 2}
    for content in (
        json.dumps([row, row]),
        json.dumps({"last": 0, "rows": [row]}),
        f"{json.dumps(row)}\n" * 2,
    ):
        assert read_table(file(content)).columns == list(row)


def test_rows_that_pandas_sorted_stay_in_the_files_order(tmp_path):
    frame = random_table(50, 2, 0).to_pandas()
    frame = frame.sort_values(frame.columns[0])
    frame.to_json(tmp_path / "d.json")
    assert read_table(tmp_path / "d.json").to_series().to_list() == list(range(50))
    assert as_table(tmp_path / "d.json").notes == ("left out the row labels",)
