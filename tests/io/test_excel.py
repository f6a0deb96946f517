import datetime as dt

import pytest
import xlsxwriter

from nearfit.errors import NearfitError
from nearfit.io import read_table

ROWS = [
    ["code", "x", "day", "at", "paid", "extras"],
    ["01234", 1 / 3, dt.date(2024, 2, 1), dt.time(9, 30), True, "None"],
    ["00007", "?", dt.date(2024, 3, 1), dt.time(0, 0), False, "Some"],
    ["99999", 1e-12, None, None, True, "None"],
]


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Blank")
        data, other = book.add_worksheet("Data"), book.add_worksheet("Other")
        formats = {2: book.add_format({"num_format": "d/m/yy"}), 3: book.add_format({"num_format": "h:mm"})}
        data.write(1, 0, "A title")
        for row, cells in enumerate(ROWS, 3):
            for column, cell in enumerate(cells):
                data.write(row, column + 1, cell, formats.get(column))
        other.write_column(2, 0, ["y", 1, 2, "3..", 4])
    return tmp_path / "book.xlsx"


@pytest.mark.parametrize("options", [{}, {"sheet": "Data"}, {"sheet": 2, "header_row": 4}])
@pytest.mark.filterwarnings("ignore:.*2 sheets")
def test_cells_keep_their_type_and_every_digit(workbook, options):
    table = read_table(workbook, **options)
    assert [table.columns, *map(list, table.rows())] == [[None if c == "?" else c for c in r] for r in ROWS]


def test_a_typo_is_named_by_the_row_that_excel_shows(workbook):
    with pytest.raises(NearfitError, match="sheet row 6: column 'y'"):
        read_table(workbook, sheet="Other")


@pytest.mark.parametrize(("sheet", "message"), [("data", "Did you mean 'Data'"), ("Blank", "no table")])
def test_a_wrong_sheet_is_refused(workbook, sheet, message):
    with pytest.raises(NearfitError, match=message):
        read_table(workbook, sheet=sheet)


def test_an_error_cell_is_refused_unless_it_means_missing(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["a", "b"], [1, 2], [3, 4], [5, 6]], 1):
            sheet.write_row(row, 27, cells)
        sheet.write_formula(2, 27, "=NA()", None, "#N/A")
        sheet.write_formula(4, 28, "=1/0", None, "#DIV/0!")
    assert read_table(tmp_path / "book.xlsx", columns=["a"])["a"].to_list() == [None, 3, 5]
    with pytest.raises(NearfitError, match="sheet row 5: column 'b' has '#DIV/0!'"):
        read_table(tmp_path / "book.xlsx")


def test_a_page_of_notes_is_passed_over_with_a_warning(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Exported today")
        book.add_worksheet("Data").write_row(0, 0, ["x", "y"])
    with pytest.warns(UserWarning, match="2 sheets, and 'Data' is read"):
        assert read_table(tmp_path / "book.xlsx").columns == ["x", "y"]


def test_durations_may_pass_a_day(tmp_path):
    durations = [dt.timedelta(hours=12), dt.timedelta(hours=30, seconds=1.5), None, dt.timedelta(days=70)]
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["n", 1, 2, 3, 4])
        days = [each and each / dt.timedelta(days=1) for each in durations]
        sheet.write_column(0, 1, ["took", *days], book.add_format({"num_format": "[h]:mm:ss"}))
    assert read_table(tmp_path / "book.xlsx")["took"].to_list() == durations
    assert read_table(tmp_path / "book.xlsx", types={"took": "duration"})["took"].to_list() == durations
