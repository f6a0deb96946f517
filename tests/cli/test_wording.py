import pytest

from nearfit.cli.wording import in_flags, with_rows_from


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("Say so with text='my col' (--text).", "Say so with --text 'my col'."),
        (
            "Give separator=... (--separator) or header_row=... (--header-row).",
            "Give --separator or --header-row.",
        ),
        ("level=0.999 needs rows. Use n_jobs=2.", "--interval 0.999 needs rows. Use --jobs 2."),
        ("For numbers, use sample_weight.", "For numbers, use --sample-weight."),
        ("Column 'k=3' isn't known. Use k=2.", "Column 'k=3' isn't known. Use -k 2."),
        ("No such.\n    y ~ scale(x, scale=2)", "No such.\n    y ~ scale(x, scale=2)"),
        ("Cannot read data/k=3/sample_weight.csv", "Cannot read data/k=3/sample_weight.csv"),
    ],
)
def test_options_become_flags_but_a_users_text_stays(message, reworded):
    assert in_flags(message) == reworded


def test_rows_move_but_not_in_names():
    assert with_rows_from(100, "Row 3 of 'row 1' is like row 4.") == "Row 103 of 'row 1' is like row 104."
