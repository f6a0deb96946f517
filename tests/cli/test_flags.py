import pytest

import nearfit as nf
from nearfit.cli.flags import as_flag
from nearfit.errors import options_spelled_by, rows_counted_from

TABLE = {"k=3": [1.0, 2, 3], "y": [1.5, 2, 3]}


@pytest.mark.parametrize(
    ("option", "value", "flag"),
    [
        ("k", 5, "-k 5"),
        ("task", "regression", "--task regression"),
        ("skip_rows", [2, range(5, 90), range(-40, 0)], "--skip-rows 2,5-89,-40:-1"),
        ("header_row", ..., "--header-row"),
        ("text", ["zip code", "id"], "--text 'zip code' --text id"),
    ],
)
def test_an_option_is_spelled_as_a_flag(option, value, flag):
    assert as_flag(option, value) == flag


def test_an_error_has_its_option_and_is_spelled_for_its_user():
    with options_spelled_by(as_flag), pytest.raises(nf.NearfitError, match=r"^-k 9, but") as refusal:
        nf.knn("y", TABLE, k=9)
    assert (refusal.value.option, refusal.value.column) == ("k", None)


def test_an_error_has_its_column_and_counts_rows_as_the_whole_file_does():
    model = nf.knn("y", TABLE, k=1)
    with options_spelled_by(as_flag), rows_counted_from(100), pytest.raises(nf.NearfitError) as refusal:
        model.predict({"k=3": [0, float("inf")]})
    assert refusal.match("Column 'k=3' is infinite.* row 101")
    assert refusal.value.column == "k=3"
