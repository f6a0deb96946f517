import csv
import datetime as dt

import pytest

from nearfit.errors import NearfitError
from nearfit.io import read_table
from nearfit.io.inputs import as_table


def arff(declared, *cells):
    rows = "".join(f"{n},{cell}\n" for n, cell in enumerate(cells))
    return f"@relation r\n@attribute n integer\n@attribute x {declared}\n@data\n{rows}"


@pytest.mark.parametrize(
    ("declared", "cells", "values"),
    [
        ("{skilled,'not skilled'}", ["skilled", "'not skilled'"], ["skilled", "not skilled"]),
        ("{'a, b', \"c\"}", ["'a, b'", ' "c" % a comment, too', "c"], ["a, b", "c", "c"]),
        ("{not skilled, é}", ["not skilled", "é"], ["not skilled", "é"]),
        (r"{'O\'Neil','50%','{x}'}", [r"'O\'Neil'", "'50%'", "'{x}'"], ["O'Neil", "50%", "{x}"]),
        ("string", [r"'a\tb\\'", "'?'", "?", "007"], ["a\tb\\", "?", None, "007"]),
        ("REAL [0, 9] % metres", ["1e-1", "'2'", "?"], [0.1, 2, None]),
        ("date", ["2024-01-31T14:30:05", "?"], [dt.datetime(2024, 1, 31, 14, 30, 5), None]),
        ("date 'dd MMM yyyy'", ["'03 Feb 2024'"], [dt.date(2024, 2, 3)]),
        ("date yyyy-MM", ["2024-02"], [dt.date(2024, 2, 1)]),
        ("date \"yyyy-MM-dd'T'HH:mmZ\"", ["2024-01-01T02:00+0100"], [dt.datetime(2024, 1, 1, 1)]),
        ("date", ["?"], [None]),
        ("{a}", [], []),
    ],
)
def test_values_are_as_the_format_says(file, declared, cells, values):
    assert read_table(file(arff(declared, *cells)))["x"].to_list() == values


def test_names_lose_their_quotes_and_spaces_may_separate(file):
    limit = csv.field_size_limit()
    header = "@relation r\n@attribute 'body mass' real\n@ATTRIBUTE \"x\"{a b}\n@attribute\t'y' real\n"
    table = read_table(file(header + "@data\n\n% first\n1 a\t2\n"))
    assert table.to_dicts() == [{"body mass": 1, "x": "a", "y": 2}]
    assert csv.field_size_limit() == limit


def test_levels_keep_their_declared_order(file):
    column = as_table(file(arff("{survived, died}", "died", "survived")))["x"]
    assert (column.levels, column.kind) == (("survived", "died"), "category")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (arff("real", "1", "2,{5}"), "line 6: .* has a row weight.*sample_weight"),
        (arff("real", "1") + "{1 5}\n", "line 6: .* is a sparse row"),
        (arff("real", "1,2"), "line 5: .* has 3 cells, but 2 attributes"),
        (arff("real", ""), "line 5: .* has 1 cell"),
        (arff("real", "1", "1..5"), "line 6: column 'x' has '1..5', which is not a number"),
        (arff("{a,b}", "c"), "line 5: .* not among its declared values"),
        (arff("date", "31.01.2024"), "line 5: .* not a date like yyyy-MM-dd"),
        (arff("relational"), "line 3: column 'x' has the type 'relational'"),
        (arff(""), "line 3: .* is no ARFF attribute"),
        ("@relation r\n@attribute x real\n", "breaks off"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(file, content, message):
    with pytest.raises(NearfitError, match=message):
        read_table(file(content))
