import pandas as pd
import pytest

import nearfit as nf


@pytest.fixture(scope="module")
def near(table):
    return nf.Neighbors(table, "~ size + rooms + town + garden")


@pytest.mark.parametrize("method, option", [("query", {"k": 2}), ("within", {"radius": 0.3})])
def test_pairs_by_partition_count_queries_over_the_whole_frame(near, queries, split, method, option):
    lazy = getattr(near, method)(split(queries, 0, 5, 30), **option)
    expected = getattr(near, method)(queries, **option)
    expected = expected.set_axis(queries.index[expected["query"]])
    pd.testing.assert_frame_equal(lazy.compute(), expected)
    pd.testing.assert_frame_equal(lazy.partitions[3].compute(), expected[expected["query"] >= 30])
    pd.testing.assert_frame_equal(lazy.tail(2), expected.tail(2))
    assert len(lazy) == len(expected)


@pytest.mark.parametrize("method", ["impute", "outliers"])
def test_an_answer_for_each_row_keeps_its_index(near, queries, split, method):
    found, expected = (
        getattr(near, method)(split(queries, 0, 5, 30)).compute(),
        getattr(near, method)(queries),
    )
    pd.testing.assert_frame_equal(found, expected.set_axis(queries.index), check_dtype=False)


def test_scores_can_be_written_to_parquet(near, queries, split, tmp_path, client):
    near.outliers(split(queries, 0, 5, 30)).to_parquet(tmp_path, write_index=False)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path), near.outliers(queries))


def test_what_needs_all_the_rows_is_refused(near, frame):
    for call in (nf.Neighbors, near.match):
        with pytest.raises(nf.NearfitError, match="in memory"):
            call(frame)
