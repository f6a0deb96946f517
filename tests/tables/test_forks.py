import datetime as dt
import multiprocessing
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf
from nearfit.io.inputs import as_table
from nearfit.tables.frames import to_frame

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]
COLUMNS = {
    "text": ["b", None, "a"],
    "paid": [True, None, False],
    "count": [2**60 + 1, None, 3],
    "size": [0.5, None, 1.5],
    "day": [dt.date(2024, 1, 31), None, dt.date(1960, 1, 1)],
    "stamp": [dt.datetime(2024, 1, 31, 9, 30), None, dt.datetime(1960, 1, 1)],
    "at": [dt.time(9, 30, 1, 250), None, dt.time(0)],
    "took": [dt.timedelta(hours=30), None, dt.timedelta(0)],
}


def in_fork(function, *arguments):
    pl.read_csv(b"a\n1\n").select(pl.all().sort())  # starts the threads
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(60)


def round_trips():
    results = []
    for data in (COLUMNS, pl.DataFrame(COLUMNS), pa.table(COLUMNS), pd.DataFrame(COLUMNS, dtype=object)):
        columns = dict(zip(COLUMNS, as_table(data).columns))
        assert to_frame(columns, "pandas").isna().sum(axis=1).tolist() == [0, len(COLUMNS), 0]
        results += [{c.name: c.to_list() for c in to_frame(columns, "polars")}]
        results += [to_frame(columns, "pyarrow").to_pydict()]
    return results


def test_tables_go_in_and_out_of_a_forked_process():
    assert in_fork(round_trips) == [COLUMNS] * 8


def test_a_model_predicts_in_a_forked_process():
    frame = pd.DataFrame({"g": list("abab"), "x": [0.0, 1, 2, 3], "y": list("uvwx")})
    assert in_fork(nf.knn("y", frame, k=1).predict_table, frame)["prediction"].tolist() == list("uvwx")


def fit_and_predict(days):
    frame = pd.DataFrame({"day": days, "price": ["$1", "$2", "$3"]})
    return nf.lm("price ~ day", frame).predict({"day": "2024-01-20"}).round(6).tolist()


def test_text_is_read_as_dates_and_amounts_in_a_forked_process():
    assert in_fork(fit_and_predict, ["13/01/2024", "14/01/2024", "15/01/2024"]) == [8]
    with pytest.raises(nf.NearfitError, match="whether the day or the month"):
        in_fork(fit_and_predict, ["01/02/2024", "01/03/2024", "01/04/2024"])


def test_reading_a_file_there_is_refused_with_the_way_out(tmp_path):
    (tmp_path / "d.csv").write_text("a,b\n1,2\n")
    with pytest.raises(nf.NearfitError, match="spawn"):
        in_fork(nf.read_table, tmp_path / "d.csv")
