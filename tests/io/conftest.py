import ast
import csv
import io
import re

import pytest
import xlsxwriter

from nearfit.errors import NearfitError
from nearfit.io import read_table


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "d[1].csv"  # which must not be taken for a glob
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr("nearfit.io.text.BLOCK_CHARS", 4)


@pytest.fixture
def saved(file, tmp_path):
    """Save lines of comma-separated cells as they are, or as the rows of a sheet."""

    def save(content, form):
        if form == "text":
            return file(content)
        with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"strings_to_numbers": True}) as book:
            sheet = book.add_worksheet()
            for row, cells in enumerate(csv.reader(io.StringIO(content))):
                sheet.write_row(row, 0, cells)
        return tmp_path / "book.xlsx"

    return save


@pytest.fixture
def remedied():
    """Read a file that must be refused, and then again with the options that the refusal names."""

    def read(path, option="skip_rows", **options):
        with pytest.raises(NearfitError) as refusal:
            read_table(path, **options)
        advice = re.search(rf"{option}=\[.*?\](?: and \w+=(?:\d+|\[.*?\]))?(?=[.,] |\.$)", str(refusal.value))
        assert advice, refusal.value
        named = dict(each.split("=") for each in advice[0].split(" and "))
        named = {name: ast.literal_eval(value) for name, value in named.items()}
        return named, read_table(path, **(options | named))

    return read
