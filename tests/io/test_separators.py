"""Aligned text whose cells have spaces of their own."""

import pytest

from nearfit.errors import NearfitError
from nearfit.io import read_table

HEADER = "Rank Team        Pts\n"
RED = "   1 Red Hill     30\n"
OTHERS = "   2 Oakton        9\n  10 Old Elm       4\n"
ROWS = [(1, "Red Hill", 30), (2, "Oakton", 9), (10, "Old Elm Park", 4)]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (HEADER + RED, ROWS[:1]),
        (HEADER + RED + RED.replace(" 1 Red", " 2 Elm"), [ROWS[0], (2, "Elm Hill", 30)]),
        (HEADER + RED + OTHERS, [*ROWS[:2], (10, "Old Elm", 4)]),
        ("The league this year\n\n" + HEADER + "---- ----------- ---\n" + RED, ROWS[:1]),
        (HEADER + RED + "   2               9\n", [ROWS[0], (2, None, 9)]),
        (
            "Rank Team         Pts\n   1 Red Hill      30\n   2 Oakton         9\n  10 Old Elm Park   4\n",
            ROWS,
        ),
    ],
)
def test_columns_end_where_every_line_is_blank(file, content, rows, tiny_blocks):
    table = read_table(file(content))
    assert (table.columns, table.rows()) == (["Rank", "Team", "Pts"], rows)


def test_names_and_row_labels_may_have_spaces(file):
    table = read_table(
        file("              mpg  Top speed\nMazda RX4    21.0        110\nValiant      18.1         95\n")
    )
    assert table.to_dict(as_series=False) == {"mpg": [21, 18.1], "Top speed": [110, 95]}


def test_a_word_before_the_name_of_a_right_aligned_column_belongs_to_it(file):
    table = read_table(file("state      trail  votes\nOhio       Paper      5\nIowa    No Paper      6\n"))
    assert table.rows() == [("Ohio", "Paper", 5), ("Iowa", "No Paper", 6)]


def test_a_word_midway_between_two_columns_is_refused(file):
    with pytest.raises(NearfitError, match="looks like aligned text"):
        read_table(file("id    wall     heat\n 1   brick hot air\n 2   stone hot oil\n"))


def test_a_comma_in_every_aligned_row_is_no_separator(file):
    table = read_table(file("city        n\nAmes, IA    5\nErie, PA    6\n"))
    assert table.to_dict(as_series=False) == {"city": ["Ames, IA", "Erie, PA"], "n": [5, 6]}


def test_a_note_across_the_columns_is_refused_and_then_skipped(file, remedied):
    named, table = remedied(file(HEADER + RED * 3 + "\nSource: the league's own tables\n"))
    assert (named, table.rows()) == ({"skip_rows": [-1]}, ROWS[:1] * 3)


def test_lines_that_do_not_align_are_refused_as_aligned_text(file):
    path = file("Rank Team   Pts\n1 Red Hill Rovers   30\n2 Oakton  9\n10 Old Elm     4\n")
    with pytest.raises(NearfitError, match=r"looks like aligned text.*separator='tab'"):
        read_table(path)
    assert read_table(path, separator="tab").shape == (3, 1)
