"""Files of format 1 load for ever, and give the answers that they gave when they were saved."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import nearfit as nf

KEPT = Path(__file__).parent / "format_1"
ANSWERS = json.loads((KEPT / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_a_kept_file_gives_its_stored_answers(name):
    model = nf.load(KEPT / f"{name}.nf")
    assert str(model)
    for method, expected in ANSWERS[name].items():
        found = getattr(model, method)(KEPT / "new.csv")
        if found.dtype.kind == "f":
            assert_allclose(found, expected, rtol=1e-8, atol=1e-10)
        else:
            assert found.tolist() == expected
