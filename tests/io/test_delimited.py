import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nearfit.errors import NearfitError
from nearfit.io import ReadOptions, delimited, text

PIECES = st.sampled_from(["x", "1", ",", '"', "\n", "x,y\n", '"p,q",', '"r\ns"', ",\n", "x^"])


@settings(max_examples=150)
@given(st.lists(PIECES, max_size=10).map("".join), st.sampled_from([3, 1000]))
@example('"\n"', 1000)  # white space alone is an empty row, quoted or not
def test_blocks_agree_with_the_csv_module(tmp_path_factory, body, block_chars):
    body = "u,v\n" + body
    path = tmp_path_factory.getbasetemp() / "pieces.csv"
    path.write_text("a,b\n" + body, newline="")
    try:
        expected = [row for row in csv.reader(io.StringIO(body), strict=True) if "".join(row).strip()]
    except csv.Error:
        expected = [[]]
    source = delimited.open_delimited(text.Text(path, "pieces"), ReadOptions(separator=",", header_row=1))
    with patch.object(text, "BLOCK_CHARS", block_chars):
        if any(len(row) != 2 for row in expected):
            with pytest.raises(NearfitError, match="line"):
                list(source.blocks())
        else:
            rows = [list(row) for block in source.blocks() for row in block.cells.fill_null("").rows()]
            assert rows == expected


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "HEAD_CHARS", 10)
    monkeypatch.setattr(text, "MAX_LINE_CHARS", 100)
    (tmp_path / "d.csv").write_text("x" * 500)
    with pytest.raises(NearfitError, match="over 100 characters"):
        delimited.open_delimited(text.Text(tmp_path / "d.csv", "d.csv"), ReadOptions())
