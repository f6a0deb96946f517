"""Every format gives the same rows, and a refusal that names the true cause."""

import bz2
import datetime as dt
import gzip
import io
import json
import lzma
import zipfile

import pandas as pd
import pytest

from nearfit.errors import NearfitError
from nearfit.io import read_batches, read_table

ROWS = [("oak", 1.0, dt.date(2024, 1, 31)), ("elm", 2.5, None)]
TYPES = {"tree": "text", "size": "real", "day": "date"}
CSV = b"tree,size,day\noak,1,2024-01-31\nelm,2.5,\n"
OBJECTS = [{"tree": "oak", "size": 1, "day": "2024-01-31"}, {"tree": "elm", "size": 2.5}]
LINES = "\n".join(map(json.dumps, OBJECTS))
ARFF = """% Trees
@RELATION trees
@attribute tree {oak, elm}
@attribute size numeric
@attribute day date "yyyy-MM-dd"
@data
oak,1,2024-01-31
elm,2.5,?
"""


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


FILES = {
    "zip": zipped({"d/": b"", "d/trees.csv": CSV, "__MACOSX/d/._trees.csv": b"\0"}),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "list": json.dumps(OBJECTS, indent=1),
    "wrapped list": json.dumps({"count": 2, "data": OBJECTS}),
    "columns": json.dumps({name: [row.get(name) for row in OBJECTS] for name in TYPES}),
    "pandas": pd.DataFrame(OBJECTS).to_json(),
    "pandas without nulls": pd.DataFrame(OBJECTS).to_json().replace(',"1":null', ""),
    "split": pd.DataFrame(OBJECTS).to_json(orient="split", index=False),
    "lines": "\ufeff" + LINES + "\n\n",
    "gzipped lines": gzip.compress(LINES.encode()),
    "arff": ARFF,
    "arff with a weight of one": ARFF.replace("2.5,?", "2.5,?,{1} % once, no more"),
}


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_rows(file, form, tiny_blocks):
    path = file(FILES[form])
    assert read_table(path).rows() == ROWS
    assert [row for batch in read_batches(path, TYPES) for row in batch.typed.rows()] == ROWS


def test_a_late_line_may_bring_a_key_or_a_type(file, tiny_blocks):
    path = file('{"a": 1}\n{"a": 2}\n{"a": "?", "b": true}\n')
    assert read_table(path).rows() == [(1, None), (2, None), (None, True)]


@pytest.mark.parametrize(("around", "lines"), [("// trees\n{}", [1]), ("```json\n{}\n```\n", [1, -1])])
@pytest.mark.parametrize("form", ["list", "pandas"])
def test_lines_around_json_are_refused_and_then_skipped(file, remedied, form, around, lines):
    named, table = remedied(file(around.format(FILES[form])))
    assert (named, table.rows()) == ({"skip_rows": lines}, ROWS)


def test_brackets_may_start_a_csv(file):
    assert read_table(file("[id],{x}\n1,2\n")).columns == ["[id]", "{x}"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a.csv": CSV, "b.csv": CSV}), r"holds 2 files \('a.csv', 'b.csv'\)"),
        (zipped({"a.parquet": b"PAR1\x15"}), "not text. Unpack it"),
        (zipped({"a.csv": b"x" * 3000}), "a line of over"),
        (zipped({"a.csv": CSV + b"\n" * 9000}), "empty lines in a row"),
        (zipped({"a.csv": CSV * 5000}), "times its size"),
        (json.dumps(OBJECTS)[:-5], "not a valid JSON table"),
        (json.dumps(OBJECTS * 500), "Write it as JSON lines"),
        (json.dumps([{f"k{i}": 1} for i in range(500)]), "keys, which its objects do not share"),
        ('[{"a":' + "[" * 2000 + "]" * 2000 + "}]", "not a valid JSON table"),
        ('{"r1": {"a": 1}, "r2": {"a": 2}}', "no table"),
        ("[[1, 2], [3, 4]]", "JSON"),
        (b"ARROW1\0\0\xff\xff", "a Feather or Arrow file. Save the table as"),
        (gzip.compress(b"X\n\0\0\0\x03\xff"), "a file of R's own"),
        (b"<stata_dta><header>", "not a readable Stata file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_refusal_gives_the_true_cause(file, content, message, monkeypatch):
    limits = {"text.HEAD_CHARS": 100, "text.MAX_LINE_CHARS": 1000, "text.MAX_EMPTY_LINES": 1000}
    limits |= {"text.MAX_WHOLE_CHARS": 10**4, "text.LARGE_BYTES": 10**5, "json_rows.FEW_CELLS": 1000}
    for name, limit in limits.items():
        monkeypatch.setattr(f"nearfit.io.{name}", limit)
    with pytest.raises(NearfitError, match=message):
        read_table(file(content))
