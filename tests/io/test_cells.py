"""What the cells of a text file mean."""

import datetime as dt

import polars as pl
import pytest

from nearfit.errors import NearfitError
from nearfit.io import ReadOptions, read_batches, read_table
from nearfit.io.inputs import as_table

LONG = ["12345678901234567891", "12345678901234567892"]


@pytest.fixture
def column(file):
    return lambda cells: file("n,x\n" + "".join(f'1,"{cell}"\n' for cell in cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$61,200.50", "($40.50)", "-$3", "$-3", "$ (2)", "0", "NA"], [61200.5, -40.5, -3, -3, -2, 0, None]),
        (["$1,200", "$5"], [1200, 5]),
        (["980 €", "1 200 €"], [980, 1200]),
        (["45%", "-0.5 %"], [45.0, -0.5]),
        (["USD 5", "USD 6"], [5, 6]),
        (["3.5 kg", "4 kg"], [3.5, 4]),
        ([f"{n}k" for n in range(20)], [f"{n}k" for n in range(20)]),
        (["$10-20", "$20-30"], ["$10-20", "$20-30"]),
        (["5/20/62", "5/22/75", "1/1/24"], [dt.date(1962, 5, 20), dt.date(1975, 5, 22), dt.date(2024, 1, 1)]),
        (["20.05.62", "01.02.24"], [dt.date(1962, 5, 20), dt.date(2024, 2, 1)]),
        (["3-Feb-45", "3-Feb-05"], [dt.date(1945, 2, 3), dt.date(2005, 2, 3)]),
        (["2021-01", "2021-02", ""], [dt.date(2021, 1, 1), dt.date(2021, 2, 1), None]),
        (["Sep 2021", "9/2021", "2021M09"], [dt.date(2021, 9, 1)] * 3),
        (["Jan-98", "Feb-98", "Dec-05"], [dt.date(1998, 1, 1), dt.date(1998, 2, 1), dt.date(2005, 12, 1)]),
        (["Jan-01", "Feb-01", "Sep '02"], [dt.date(2001, 1, 1), dt.date(2001, 2, 1), dt.date(2002, 9, 1)]),
        (["Jan-01", "Jan-15", "Mar-31"], ["Jan-01", "Jan-15", "Mar-31"]),
        (
            [
                "2024/05/19 2:09:45 PM GMT+2",
                "2024/05/19 6:39:45 AM GMT-5:30",
                "Sun, 19 May 2024 12:09:45 GMT",
            ],
            [dt.datetime(2024, 5, 19, 12, 9, 45)] * 3,
        ),
        (["20240101T0000", "20240101T000000Z", "20240101T0130+0130"], [dt.datetime(2024, 1, 1)] * 3),
        (["2021Q1", "2021-Q4"], [dt.date(2021, 1, 1), dt.date(2021, 10, 1)]),
        (["2009-10", "2010-11", "2012-13"], ["2009-10", "2010-11", "2012-13"]),
        (["25:30:00", "0:00:01.5"], [dt.timedelta(hours=25.5), dt.timedelta(seconds=1.5)]),
    ],
)
def test_values_are_the_same_whole_and_in_batches(column, cells, values, tiny_blocks):
    path = column(cells)
    read = read_table(path)["x"].to_list()
    assert (read, type(read[0])) == (values, type(values[0]))
    batches = read_batches(path, {"x": as_table(path)["x"].kind})
    assert [value for batch in batches for value in batch.typed["x"]] == values


def test_a_decimal_comma_shows_through_a_unit(file):
    assert read_table(file("a\tb\nx\t1.200,50 €\ny\t3 €\n"))["b"].to_list() == [1200.5, 3]


@pytest.mark.parametrize("cells", [LONG, ["0031E7702", "003107702"], ["12E4", "13A4", "1304"]])
def test_codes_are_not_made_floats(column, cells):
    assert read_table(column(cells))["x"].to_list() == cells


def test_large_round_amounts_are_numbers(column):
    assert read_table(column(["25000000000000000000", "1E5"]))["x"].to_list() == [2.5e19, 1e5]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5", "$6", "7"], "line 4.*not an amount in '\\$'"),
        (["5", "6", "7%"], "line 4.*not a plain number"),
        (["1/15/35", "1/15/45", "1/15/80"], "century"),
    ],
)
def test_a_mixture_is_refused_whole_and_in_batches(column, cells, message, tiny_blocks):
    with pytest.raises(NearfitError, match=message):
        read_table(column(cells))
    with pytest.raises(NearfitError, match=message):
        list(read_batches(column(cells), {"x": "date" if "/" in cells[0] else "real"}))


@pytest.mark.parametrize(("marker", "count"), [("**", 1), ("Unknown", 1), ("Unknown", 50)])
def test_a_refusal_names_missing_which_reads_it(column, marker, count):
    path = column([*range(20), *[marker] * count])
    with pytest.raises(NearfitError) as refusal:
        read_table(path)
    assert f"missing=[{marker!r}]" in str(refusal.value)
    assert refusal.value.column == "x"
    assert read_table(path, missing=[marker])["x"].to_list() == [*range(20), *[None] * count]


def test_missing_holds_for_every_kind_and_format(file, tmp_path):
    path = file("x,g\n-99.0,a\n1.5, refused\n")
    read_table(path).write_parquet(tmp_path / "d.parquet")
    for source in (path, tmp_path / "d.parquet"):
        assert read_table(source, missing=[-99, "refused"]).rows() == [(None, "a"), (1.5, None)]


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ('"n","land"\n1,"NA"\n2,NA\n3,"EU"\n', {}, ["NA", None, "EU"]),
        ('"n","land"\n1,"NA"\n\n2,NA\n3,"a,""NA"",b"\n', {"text": "land"}, ["NA", None, 'a,"NA",b']),
        ('"n","land"\n"1","NA"\n"2","EU"\n', {}, [None, "EU"]),
        ("n,land\n1,NA\n2,\n3,EU\n", {"text": "land"}, ["NA", None, "EU"]),
        ("n,land\n1,NA\n2,\n3,EU\n", {}, [None, None, "EU"]),
        ('[{"land": "NA"}, {"land": null}]', {}, ["NA", None]),
    ],
)
def test_north_america(file, content, options, values, tiny_blocks):
    assert read_table(file(content), **options)["land"].to_list() == values
    batches = read_batches(file(content), {"land": "text"}, ReadOptions(**options))
    assert pl.concat(batch.typed for batch in batches)["land"].to_list() == values


def test_a_level_named_na_is_read_as_that_level_in_new_rows(file):
    kinds = as_table({"land": ["NA", "EU"], "town": ["a", "b"]}).reading_kinds
    table = as_table(file("land,town\nNA,NA\n"), kinds)
    assert (table["land"].levels, table["town"].levels) == (("NA",), ())


@pytest.mark.parametrize("cells", [["1", "2", "oops"], ["01/02/2024"], ["new", ""]])
def test_a_column_without_a_kind_may_hold_anything(column, cells):
    assert len(as_table(column(cells), {"x": None})["x"]) == len(cells)
    assert len(next(read_batches(column(cells), {"x": None})).typed) == len(cells)


def test_the_encoding_that_failed_is_not_advised(file):
    with pytest.raises(NearfitError, match="is not cp1252 text") as refusal:
        read_table(file(b"a,b\n\x81,1\n"), encoding="cp1252")
    assert "encoding='utf-8'" in str(refusal.value)
    assert "encoding='cp1252'" not in str(refusal.value)


@pytest.mark.parametrize(
    ("cells", "flags", "values"),
    [
        (["810 b", "920", ":"], ["b"], [810, 920, None]),
        (["810 b", "920 ", ": c", "1.5 ep", ": "], ["b", "c", "ep"], [810, 920, None, 1.5, None]),
        (["1 p", "2 p", "3 e", "4 e", "5"], ["p", "e"], [1, 2, 3, 4, 5]),
        ([":", ":", ":", ":", "7 p", "8"], ["p"], [None, None, None, None, 7, 8]),
        (["12*", "13", "14 (p)", "15 [r]", "16", "17"], ["*", "(p)", "[r]"], [12, 13, 14, 15, 16, 17]),
    ],
)
def test_flags_are_named_with_the_remedy_that_keeps_the_numbers(column, remedied, cells, flags, values):
    named, table = remedied(column(cells), "flags")
    assert (named["flags"], table["x"].to_list()) == (flags, values)


def test_one_remedy_covers_the_flags_of_all_columns_and_spares_text(file, remedied):
    path = file("geo,2019,2020\nFlat b,810 b,5 e\nBE,920,6\nCZ,:,7\nDK,930,8\n")
    named, table = remedied(path, "flags")
    assert named == {"flags": ["b", "e"], "missing": [":"]}
    assert table.row(0) == ("Flat b", 810, 5)
