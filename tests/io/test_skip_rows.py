"""`skip_rows`, and the refusals that name it."""

import gzip
import tracemalloc
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearfit.errors import NearfitError
from nearfit.io import ReadOptions, read_batches, read_table, text
from nearfit.io.inputs import as_table
from nearfit.io.reading import DataFile

FORMS = pytest.mark.parametrize("form", ["text", "sheet"])
NAMES = "area,size,cost\n"
BODY = "North,1,2.5\nSouth,3,4.5\nEast,5,6.5\nWest,7,8.5\n"
ROWS = [("North", 1, 2.5), ("South", 3, 4.5), ("East", 5, 6.5), ("West", 7, 8.5)]


@settings(max_examples=60, deadline=None)
@given(st.sets(st.integers(2, 15) | st.integers(-11, -1)), st.sampled_from([3, 20, 1000]), st.integers(0, 2))
def test_skipping_agrees_with_deleting_the_lines(tmp_path_factory, skipped, block_chars, n_last_breaks):
    path = tmp_path_factory.getbasetemp() / "numbered.csv"
    path.write_text("line,x\n" + "\n".join(f"{line},a" for line in range(2, 13)) + "\n" * n_last_breaks)
    kept = [line for line in range(2, 13) if line not in skipped and line - 13 not in skipped]
    options = ReadOptions(skip_rows=skipped)
    with patch.object(text, "BLOCK_CHARS", block_chars), patch("io.DEFAULT_BUFFER_SIZE", 1):
        batches = list(read_batches(path, {"line": "integer"}, options))
        assert [line for batch in batches for line in batch.typed["line"]] == kept
        if kept:
            with pytest.raises(NearfitError, match=f"line {kept[0]}: column 'x'"):
                list(read_batches(path, {"x": "real"}, options))


@FORMS
@pytest.mark.parametrize(
    "options",
    [
        {"skip_rows": [1, 2, 4, -1]},
        {"skip_rows": [range(1, 3), 4, 9, 500]},
        {"skip_rows": [4, -1], "header_row": 3},
        {"skip_rows": [1, 4, -1], "header_row": 3},
    ],
)
def test_lines_count_as_header_row_counts_them(saved, form, options):
    path = saved(f"a,b,c\n\n{NAMES}1,2,3\n{BODY}4,5,6\n\n \n", form)
    table = read_table(path, **options)
    assert (table.columns, table.rows()) == (["area", "size", "cost"], ROWS)


@FORMS
def test_a_fault_below_skipped_lines_is_named_by_its_own_line(saved, form):
    with pytest.raises(NearfitError, match=r"(line|row) 8: column 'size' has '1..'"):
        read_table(saved(f"{NAMES}x\ny\n{BODY}Mid,1..,2\n{BODY}", form), skip_rows=[2, 3])


def test_the_printout_names_the_skipped_lines(file):
    table = as_table(DataFile(file(NAMES + BODY), ReadOptions(skip_rows=[2, 3, -1])))
    assert table.notes == ("skipped lines -1, 2 to 3 as asked",)


def test_skipping_streams_in_bounded_memory(file, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARS", 2**15)
    monkeypatch.setattr(text, "HEAD_CHARS", 2**12)
    path = file(gzip.compress(("a,b\n" + f"1,{'x' * 97}\n" * 100_000 + "The end\n").encode()))
    options = ReadOptions(skip_rows=[range(2, 50_002), range(10**6, 10**15), -1])
    tracemalloc.start()
    n_rows = sum(len(batch.typed) for batch in read_batches(path, {"a": "integer"}, options))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert n_rows == 50_000
    assert peak < 3 * 10**6  # the text has 10 MB


@pytest.mark.parametrize("lines", [0, [0], range(3), "2", [1.5], [True], [10**30]])
def test_only_numbers_of_lines_can_be_skipped(file, lines):
    with pytest.raises(NearfitError, match=r"skip_rows=.* count from 1"):
        read_table(file(NAMES + BODY), skip_rows=lines)


def test_the_header_and_a_file_without_lines_cannot_be_skipped_in(file, tmp_path):
    with pytest.raises(NearfitError, match="header_row=1 is also in skip_rows"):
        read_table(file(NAMES + BODY), header_row=1, skip_rows=[1])
    pl.DataFrame({"a": [1, 2]}).write_parquet(tmp_path / "d.parquet")
    with pytest.raises(NearfitError, match="skip_rows is for text files and sheets"):
        read_table(tmp_path / "d.parquet", skip_rows=[2])


@FORMS
@pytest.mark.parametrize("title", ["", "Population by area\n\n"])
@pytest.mark.parametrize(
    ("upper", "lower"),
    [
        ("Area,Base,Estimate,,", ",,2021,2022,2023"),
        ("Area,Base,Estimate,,,,", ",,2021,2022,2023,2024,2025"),
        ("Area,Base,Estimate,,", ",,low,mid,high"),
        ("Area,Base,Percentile,,", ",,10,50,90"),
        ("Area,Base,Births,Deaths,Moves", ",,2021,2021,2021"),
    ],
)
def test_a_second_row_of_names_is_refused_and_then_skipped(saved, remedied, form, title, upper, lower):
    rows = [("North", *range(50, 50 + upper.count(","))), ("South", *range(60, 60 + upper.count(",")))]
    path = saved(f"{title}{upper}\n{lower}\n" + "".join(",".join(map(str, row)) + "\n" for row in rows), form)
    named, table = remedied(path)
    assert named["skip_rows"] == [2 + title.count("\n")]
    assert (table.columns[:2], table.rows()) == (["Area", "Base"], rows)
    assert read_table(path, skip_rows=named["skip_rows"]).equals(table)


@FORMS
@pytest.mark.parametrize(
    ("answers", "question"),
    [
        (["R1,34,Yes", "R2,51,No", "R3,29,No", "R4,40,Yes"], "How old are you?"),
        (["R1,34,Yes", "R2,51,No"], '"How old,\nin years?"'),
        (["R1,old,fine", "R2,young,poor", "R3,adult,good"], "How old are you?"),
    ],
)
def test_a_survey_export_is_refused_and_then_read(saved, remedied, form, answers, question):
    import_ids = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(3))
    path = saved("\n".join(["id,Q1,Q2", f"Response ID,{question},Happy?", import_ids, *answers]), form)
    named, table = remedied(path)
    assert named == {"skip_rows": [2, 3, 4] if form == "text" and "\n" in question else [2, 3]}
    assert [",".join(map(str, row)) for row in table.rows()] == answers


@FORMS
@pytest.mark.parametrize("block_chars", [4, 1000])
@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (f"{NAMES}{BODY}\nSource: the census\n", [-1]),
        (f"{NAMES}{BODY}Source: the census\n\n\n", [-1]),
        (f"{NAMES}{BODY},,\nAll figures are provisional,,\n,,\nPrinted today,,\n", [-3, -2, -1]),
        (f"{NAMES}{BODY}* Provisional,,\n", [-1]),
        (f"{NAMES}{BODY}\nSource: census, survey, and tax\n", [-1]),
        (f"{NAMES}{BODY}\nNotes\nBy us, for you, today\nThe end\n", [-3, -2, -1]),
        (f"{NAMES}{BODY}Total,16,22\n,,\nSource: the census,,\n", [-3, -2, -1]),
        (f"{NAMES},ha,EUR\n{BODY}", [2]),
        (f"{NAMES}name,km2,1000 EUR\n{BODY}", [2]),
        (f"{NAMES}(in hectares and euros)\n{BODY}".replace("(in", ",(in").replace("s)", "s),"), [2]),
    ],
)
def test_footers_and_units_are_refused_and_then_skipped(saved, remedied, form, content, lines, block_chars):
    if form == "sheet" and "By us" in content:
        content = content.replace("By us, for you, today", "By us")
    with patch.object(text, "BLOCK_CHARS", block_chars):
        named, table = remedied(saved(content, form))
    assert (named, table.rows()) == ({"skip_rows": lines}, ROWS)


def test_a_remedy_keeps_the_lines_that_were_skipped_before(file, remedied):
    named, table = remedied(file(f"{NAMES},ha,EUR\n{BODY}Part two\n{BODY}Part three\n{BODY}"), skip_rows=[2])
    assert (named, table.rows()) == ({"skip_rows": [2, 7, 12]}, ROWS * 3)


@pytest.mark.parametrize(
    ("top", "lines"), [("size,cost\n", [1]), ("Areas\nsize,cost\n", [1, 2]), ("size\n", [1])]
)
def test_a_header_that_lacks_a_name_is_refused_and_then_left_out(file, remedied, top, lines):
    named, table = remedied(file(top + BODY))
    assert (named, table.rows()) == ({"skip_rows": lines, "header_row": 0}, ROWS)


@pytest.mark.parametrize(
    "content",
    [
        f"{NAMES}{BODY}Chad,,\n",
        f"{NAMES}{BODY}\nMid,9,\n",
        f"{NAMES}{BODY}Chad,,\n".replace("\n", "\n\n"),
        f"{NAMES},2020,1\n{BODY}".replace(",2020", "Mid,2020"),
        f"{NAMES},9,1\n{BODY}",
        "title,year,cost\nAlien: One,1,2\nUp,3,4\nJaws,5,6\nIt,7,8\nAlien: Two,,\n",
    ],
)
def test_a_row_with_gaps_is_no_header_or_footer(file, content):
    assert len(read_table(file(content))) == 5
