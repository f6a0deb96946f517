import json
from pathlib import Path

import pytest

from nearfit.tables.columns import level_order
from nearfit.tables.formatting import format_numbers

EXTRA = json.loads((Path(__file__).parents[1] / "reference/lm_extra.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", [c for c in EXTRA if c["topic"] == "format"], ids=lambda c: c["text"][0])
def test_numbers_are_written_as_r_writes_them(case):
    assert format_numbers(case["values"], case["digits"]) == case["text"]


def test_levels_sort_as_r_sorts_them():
    (expected,) = [case["sorted"] for case in EXTRA if case["topic"] == "collation"]
    assert sorted(sorted(expected), key=level_order) == expected
