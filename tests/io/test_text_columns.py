"""Text in a table in memory is read as the same cells of a file are."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf
from nearfit.io import text_columns
from nearfit.io.inputs import as_table

SPELLINGS = [
    ["2024-01-31", "2024-02-01"],
    ["2024/01/31", "2024.2.1"],
    ["31.01.2024", "01.02.2024"],
    ["1/31/24", "2/1/24"],
    ["31 Jan 2024", "1-Feb-24"],
    ["January 31, 2024", "Thursday, February 1, 2024"],
    ["2024-01", "2024M02"],
    ["Jan 2024", "Feb-24"],
    ["2024Q1", "2024 Q2"],
    ["1/2024", "2/2024"],
    ["2024-01-31 2:30:05 PM", "2024-01-31T14:30:00+01:00"],
    ["20240131T1430", "20240131T1530"],
    ["14:30", "2:30 AM"],
    ["25:30:00", "1:00:00"],
    ["$61,200.50", "($40.50)"],
    ["R$ 5", "R$ 7"],
    ["USD 5", "USD 7"],
    ["980 €", "12 €"],
    ["45%", "-3.5%"],
    ["3.5 kg", "4 kg"],
    ["1,234.5", "12"],
    ["12.5", "?"],
]
LIBRARIES = [dict, pd.DataFrame, lambda c: pd.DataFrame(c, dtype=object), pl.DataFrame, pa.table]


@pytest.mark.parametrize("cells", SPELLINGS, ids=lambda cells: cells[0])
def test_a_column_is_read_as_in_a_file(cells, tmp_path):
    columns = {"a": [*cells, None, *cells], "b": list("vwxyz")}
    pl.DataFrame(columns).write_csv(tmp_path / "t.csv")
    file = as_table(tmp_path / "t.csv")
    for library in LIBRARIES:
        table = as_table(library(columns))
        assert table.calendar_names == file.calendar_names
        assert table.kinds == file.kinds
        np.testing.assert_array_equal(table["a"].values, file["a"].values)
        assert table.notes == file.notes


@pytest.mark.parametrize(
    "cells",
    [
        pd.Categorical(["2024-01-31", "2024-02-01"]),
        pl.Series(["$5", "$6"], dtype=pl.Categorical(pl.Categories("own"))),
        ["01234", "99501"],
        ["1", "2"],
        ["4G", "5G"],
        ["1", "2", "3+"],
        ["2010-11", "2011-12"],
        ["18-24", "25-34"],
    ],
)
def test_categories_and_codes_stay_labels(cells):
    column = as_table({"a": cells})["a"]
    assert column.levels == tuple(cells)
    assert column.kind == ("text" if isinstance(cells, list) else "category")


def test_ordinary_text_does_not_reach_the_reader(monkeypatch):
    monkeypatch.setattr(text_columns, "with_polars_threads", None)
    rows = range(50)
    table = as_table({"id": [f"A{i}" for i in rows], "street": [f"{i} Mill Road" for i in rows]})
    assert (table.kinds, table.calendar_names) == ({"id": "text", "street": "text"}, ())


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024", "01/03/2024"], "row 1: .* day or the month .* pd.to_datetime"),
        (["2024-01-31", "2024-01-31", "2024-02-30"], "row 2: .* not a valid date.* make it categorical"),
        (["$5", "$6", "7 €"], "row 2: .* one unit"),
        (["1,234", "2,345", "3,456"], "row 0: .* Convert the column to numbers"),
    ],
)
def test_a_doubtful_column_is_refused_only_if_it_is_used(cells, message):
    table = {"a": cells, "x": [1, 2, 4], "y": [1.5, 2, 3]}
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn("y ~ a", table, k=1)
    assert nf.knn("y ~ x", table, k=1).predict(table).tolist() == table["y"]


def test_new_rows_take_the_kinds_of_training():
    days, y = ["13/01/2024", "14/01/2024", "20/01/2024"], [1.5, 2.5, 3.5]
    as_levels = nf.knn("y", {"day": pd.Categorical(days), "y": y}, k=1)
    assert as_levels.predict({"day": days}).tolist() == y
    as_dates = nf.knn("y", {"day": days, "y": y}, k=1)
    assert as_dates.predict({"day": ["2024-01-19", "1 Jan 2024"]}).tolist() == [3.5, 1.5]
    assert as_dates.add({"day": ["25/03/2024"], "y": [9]}).predict({"day": "2024-04-01"}) == 9
    with pytest.raises(nf.NearfitError, match="day or the month"):
        as_dates.predict({"day": "01/02/2024"})


def test_estimators_read_text_as_in_their_fit():
    X = pd.DataFrame({"price": ["$1", "$2", "$9"]})
    model = nf.KNNRegressor(1).fit(X, [1, 2, 3])
    assert model.predict(pd.DataFrame({"price": ["$8"]})) == model.predict([["$8"]]) == 3
    assert "left out the unit '$' of 'price'" in str(model.model_)
    assert nf.KNNRegressor(1).fit(X.astype("category"), [1, 2, 3]).predict(X).tolist() == [1, 2, 3]


@pytest.mark.parametrize("library", LIBRARIES)
def test_gaps_in_text_are_filled_with_text_like_it(library):
    columns = {
        "x": [1.0, 9.0, 1.1],
        "day": ["31/01/2024", "05/03/2024", None],
        "price": ["-$5.5", "$9", None],
        "share": ["1,5 %", "2 %", None],
        "at": ["2:30 PM", "9:00 AM", None],
    }
    given = library(columns)
    near = nf.Neighbors(given)
    answers = [near.impute(given, k=1), near.impute(k=1), nf.KNNImputer(n_neighbors=1).fit_transform(given)]
    for filled in map(pl.DataFrame, answers):
        assert filled.head(2).equals(pl.DataFrame(columns).head(2))
        assert filled.row(2) == (1.1, "31/01/2024", "-$5.5", "1,5 %", "02:30 PM")


def test_the_imputer_takes_a_word_for_a_gap_among_amounts():
    X = pd.DataFrame({"x": [1, 9, 8, 2], "price": ["$1", "$9", "unknown", "$2"]})
    filled = nf.KNNImputer(missing_values="unknown", n_neighbors=1).fit_transform(X)
    assert filled["price"].tolist() == ["$1", "$9", "$9", "$2"]
