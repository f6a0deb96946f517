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


@pytest.mark.parametrize("date_1904", [False, True])
def test_a_cells_format_tells_dates_times_and_durations_apart(tmp_path, date_1904):
    first_day = dt.date(1904, 1, 2) if date_1904 else dt.date(1900, 1, 1)
    hours, days = dt.timedelta(hours=1), dt.timedelta(days=1)
    columns = {
        "early": ("yyyy-mm-dd", [5, 40, None], [first_day + 4 * days, first_day + 39 * days, None]),
        "long": ("[h]:mm", [None, "?", 800], [None, None, 800 * days]),
        "short": ("[h]:mm", [0.25, 0.5, "?"], [6 * hours, 12 * hours, None]),
        "signed": ("[h]:mm", [-0.25, 60.5, 0], [-6 * hours, 60.5 * days, 0 * days]),
        "clock": ("h:mm", [0.25, 0, 0.75], [dt.time(6), dt.time(0), dt.time(18)]),
        "overrun": ("h:mm", [0.75, 1.25, None], [18 * hours, 30 * hours, None]),
    }
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        for position, (name, (number_format, cells, _)) in enumerate(columns.items()):
            sheet.write_column(
                2, position + 3, [name, *cells], book.add_format({"num_format": number_format})
            )
    expected = {name: values for name, (_, _, values) in columns.items()}
    assert read_table(tmp_path / "book.xlsx").to_dict(as_series=False) == expected


@pytest.mark.filterwarnings("ignore:.*2 sheets")
def test_a_refusal_of_a_table_of_contents_names_the_other_sheets(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        contents = book.add_worksheet("Contents")
        for row, cells in enumerate([["Table", "Title"], [1, "Births"], [2, "Deaths"], ["2a", "By age"]]):
            contents.write_row(row, 0, cells)
        book.add_worksheet("Births").write_row(0, 0, ["x", "y"])
    for options in ({}, {"columns": ["x"]}):
        with pytest.raises(NearfitError, match="its sheet 'Contents'; for another, give sheet='Births'"):
            read_table(tmp_path / "book.xlsx", **options)
    assert read_table(tmp_path / "book.xlsx", sheet="Births").columns == ["x", "y"]
