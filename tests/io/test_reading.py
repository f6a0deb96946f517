import datetime as dt
import gzip
import io
import sys
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nearfit.errors import NearfitError
from nearfit.io import ReadOptions, read_batches, read_table
from nearfit.io.inputs import as_table

EXAMPLES = Path(__file__).parents[2] / "examples"
CLEAN = "town,size,day,paid\nZürich,1234.5,2024-01-31,true\nNew York,,2024-02-01,false\n"
TYPES = {"town": "text", "size": "real", "day": "date", "paid": "logical"}
EXPECTED = pl.DataFrame(
    {
        "town": ["Zürich", "New York"],
        "size": [1234.5, None],
        "day": [dt.date(2024, 1, 31), dt.date(2024, 2, 1)],
        "paid": [True, False],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal comma": GERMAN,
    "thousands point": GERMAN.replace("1234", "1.234"),
    "thousands space": GERMAN.replace("1234", "1\u00a0234"),
    "thousands comma": CLEAN.replace("1234.5", '"1,234.5"'),
    "sep line": "sep=;\n" + GERMAN,
    "title": "Sales,,,\n,,,\n" + CLEAN,
    "comments": "# by us, for you, today\n\n" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    "trailing blank lines": CLEAN + "\n\n,,,\n \n",
    "empty rows": CLEAN.replace("\n", "\n\n"),
    "rule under header": CLEAN.replace("paid\n", "paid\n---,---,---,---\n"),
    "spaces": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",true", ', "true"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in header": CLEAN.replace("\n", ",\n", 1),
    "row labels of R": '"",' + CLEAN.replace("\nZ", '\n"1",Z').replace("\nN", '\n"2",N'),
    "letter case": CLEAN.replace("true", "TRUE").replace(",,", ",Na,"),
    "decomposed": CLEAN.replace("ü", "u\u0308").replace(" ", "\u00a0"),
    "day first": CLEAN.replace("2024-01-31", "31.01.2024").replace("2024-02-01", "01.02.2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/24").replace("2024-02-01", "2/1/24"),
    "month names": CLEAN.replace("2024-01-31", "31-Jan-24").replace("2024-02-01", '"February 1, 2024"'),
}


def streamed(path, types, **options):
    batches = read_batches(path, types, ReadOptions(**options))
    return pl.concat([batch.typed for batch in batches], how="vertical_relaxed")


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(file, variant, tiny_blocks):
    path = file(VARIANTS[variant])
    assert_frame_equal(read_table(path), EXPECTED)
    assert_frame_equal(streamed(path, TYPES), EXPECTED)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(VARIANTS["gzip"])))
    assert_frame_equal(read_table("-"), EXPECTED)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_must_be_named(file, encoding):
    path = file(CLEAN.encode(encoding))
    with pytest.raises(NearfitError, match="encoding="):
        read_table(path)
    assert_frame_equal(read_table(path, encoding=encoding), EXPECTED)


def test_question_marks_leave_horsepower_numeric():
    horsepower = read_table(EXAMPLES / "auto_raw.csv")["horsepower"]
    assert (horsepower.dtype, horsepower.null_count()) == (pl.Int64, 5)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "NA", "?", "", " 2", "n/a", "NaN", "-"], [1, None, None, None, 2, None, None, None]),
        (["None", "Some", "NA", "Na"], ["None", "Some", None, "Na"]),
        (["1"] * 10_000 + ["1.5"], [1.0] * 10_000 + [1.5]),
        (["01234", "99"], ["01234", "99"]),
        (["05", "7", "0"], [5, 7, 0]),
        (["−1e3", "inf"], [-1000.0, float("inf")]),
        (["4G", "5G"], ["4G", "5G"]),
        (["1.2.3", "10.0.0.1"], ["1.2.3", "10.0.0.1"]),
        (["T", "F"], ["T", "F"]),
        (["9:30", "1:05:01 PM", "NA"], [dt.time(9, 30), dt.time(13, 5, 1), None]),
        (["25:30", "12:10"], ["25:30", "12:10"]),
        (
            ["2024-01-01T00:30:00.25+01:00", "2024/1/2"],
            [dt.datetime(2023, 12, 31, 23, 30, 0, 250_000), dt.datetime(2024, 1, 2)],
        ),
    ],
)
def test_a_column_is_what_its_cells_look_like(file, cells, values):
    read = read_table(file("n,x\n" + "".join(f"1,{cell}\n" for cell in cells)))["x"].to_list()
    assert (read, type(read[0])) == (values, type(values[0]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,12..5\n5,6\n", r"line 3: column 'b' has '12\.\.5'.*text="),
        ("a,b\n1,2\n3,12..5\n", r"line 3: column 'b' has '12\.\.5'"),
        ("a,b\n1,2\n3\n5,6\n", "line 3: '3' has 1 cell, but the header has 2"),
        ("a,b\n1,2\n3,4,\n5,6\n", "line 3: '3,4,' has 3 cells"),
        ('a,b\n"x,y",\n"p,q"\nz,6\n', "line 3"),
        ('a,b\n"two\nlines",2\n\nx,3\ny,oops\n', "line 6: column 'b'"),
        ('a,b\n1,"open\n3,4\n', "line 2: a quotation mark"),
        ("a,b\n1,$5\n2,$6\n3,7 €\n", "line 4.*one unit"),
        ("a,b\nkg,m\n1,2\n3,4\n", "units"),
        ("a,b\nx,2\ny,3\nTotal,5\n", "line 4: 'Total' looks like a row of totals"),
        ("a,b\n1,01/02/2024\n", "line 2.*date_order="),
        ("a,b\n1,13/02/2024\n1,02/13/2024\n", "line 3.*not a valid date"),
        ("a,b\n1,2023-02-29\n", "not a valid date"),
        ('a,b\n1,"1,234"\n', "decimal="),
        ("a;b\n1;1.234\n", "decimal="),
        ("x\n1,5\n2,5\n", "line 2 should name the columns"),
        ("1.5,2\n3,4\n", "line 1 should name the columns"),
        ("^a$,b\n1,2\n", "Rename it"),
        ('a,b\n1,"x"y"z"\n', "line 2: a quotation mark"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        (" \n", "is empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "incomplete archive"),
        (b"PAR1\x15\x00", "Parquet"),
        (b"PK\x03\x04", "incomplete zip"),
    ],
)
def test_a_refusal_names_the_place_and_the_remedy(file, content, message):
    with pytest.raises(NearfitError, match=message):
        read_table(file(content))


@pytest.mark.parametrize(
    ("content", "options", "value"),
    [
        ("a,b\n1,01/02/2024\n", {"date_order": "mdy"}, dt.date(2024, 1, 2)),
        ('a,b\n1,"1,234"\n', {"decimal": "."}, 1234),
        ('a,b\n1,"1,234"\n', {"decimal": ","}, 1.234),
        ("b\n1,5\n2,5\n", {"separator": ";"}, 1.5),
        ("a b\n1 2\n", {"separator": " "}, 2),
        ("p,q\na,b\n1,2\n", {"header_row": 2}, 2),
        ("a,b\n1,$5\n", {"text": "b"}, "$5"),
        ("a,b\n1,1234\n", {"types": {"b": "text", "absent": "real"}}, "1234"),
        ("a,b\n1,007\n", {"types": {"b": "integer"}}, 7),
        ("a,B\n1,yes\n", {"types": {"b": "logical"}}, True),
        ("a,b\n1,2\n3,4\n5..,6\n", {"columns": ["b"]}, 2),
    ],
)
def test_options_settle_it(file, content, options, value):
    assert read_table(file(content), **options)["b"][0] == value


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";"},
        {"separator": ";;"},
        {"decimal": "x"},
        {"encoding": "hex"},
        {"header_row": -1},
        {"text": "z"},
    ],
)
def test_a_bad_option_is_named(file, options):
    with pytest.raises(NearfitError, match=next(iter(options))):
        read_table(file(CLEAN), **options)


def test_an_unreadable_path_is_named(tmp_path):
    with pytest.raises(NearfitError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")


def test_a_typo_matters_only_in_a_column_that_is_used(file):
    table = as_table(file("a,b\n1,2\n3,4\n5..,6\n"))
    assert table["b"].values.tolist() == [2, 4, 6]
    with pytest.raises(NearfitError, match="line 4"):
        table["a"]


def test_names_match_across_spellings_unless_one_is_exact(file):
    path = file("Body Mass,x,X,z1.5\n1,2,3,4\n")
    types = dict.fromkeys(["body_mass", "X", "z15"], "integer")
    assert streamed(path, types).to_dicts() == [{"body_mass": 1, "X": 3}]


def test_a_lone_column_keeps_its_empty_rows(file, tiny_blocks):
    assert read_table(file("x\n1\n\n\n\n\n\n3\n\n"))["x"].to_list() == [1, *[None] * 5, 3]


def test_a_header_alone_is_one_empty_batch(file):
    (batch,) = read_batches(file("town,size,day,paid\n"), TYPES)
    assert batch.typed.schema == EXPECTED.schema


def test_the_last_batch_can_settle_how_the_first_is_read(file, tiny_blocks):
    path = file("d;x\n" + "01/02/2024;1.250\n" * 5 + "01/13/2024;0.5\n")
    assert streamed(path, {"d": "date", "x": "real"}).row(0) == (dt.date(2024, 1, 2), 1.25)


def test_batches_count_lines_and_rows_from_the_top(file, tiny_blocks):
    batches = read_batches(file('Title\n\na,b\n"1\n\n1",2\n\nx,4\nx,6\nx,oops\n'), {"b": "real"})
    seen = []
    with pytest.raises(NearfitError, match="line 10: column 'b' has 'oops'"):
        seen.extend((batch.first_row, len(batch.cells)) for batch in batches)
    assert len(seen) > 1
    assert all(start + size == following for (start, size), (following, _) in pairwise(seen))


def test_a_few_numbers_among_recurring_labels_are_text(tmp_path):
    file = tmp_path / "loans.csv"
    file.write_text("children,y\n" + "0,1\n1,1\n2,1\n3+,1\n" * 2)
    assert read_table(file)["children"].to_list() == ["0", "1", "2", "3+"] * 2
    file.write_text("children,y\n" + "0,1\n1,1\n2,1\n" * 2 + "3x,1\n")
    with pytest.raises(NearfitError, match="line 8: column 'children' has '3x'"):
        read_table(file)


def test_numbers_among_codes_with_many_prefixes_are_text(tmp_path):
    tickets = [*map(str, range(113_800, 113_830)), "A/5 21171", "PC 17599", "STON/O2. 3101282", "C.A. 2315"]
    (tmp_path / "ship.csv").write_text("ticket,y\n" + "".join(f"{ticket},1\n" for ticket in tickets))
    assert read_table(tmp_path / "ship.csv")["ticket"].to_list() == tickets


def test_utf_16_is_known_by_its_mark(tmp_path):
    (tmp_path / "unicode.txt").write_text("größe\ty\n1.5\té\n", encoding="utf-16")
    assert read_table(tmp_path / "unicode.txt").to_dicts() == [{"größe": 1.5, "y": "é"}]
