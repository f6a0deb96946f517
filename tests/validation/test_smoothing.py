import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearfit.io.inputs import as_table
from nearfit.validation.smoothing import MAX_ANCHORS, lowess

TESTS = Path(__file__).parents[1]
EXTRA = json.loads((TESTS / "reference/lm_extra.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", [c for c in EXTRA if c["topic"] == "lowess"], ids=lambda c: c["columns"][0])
def test_the_curve_is_r_s_lowess(case):
    cars = as_table(TESTS.parent / "examples/mtcars.csv")
    assert_allclose(lowess(*(cars[name].values for name in case["columns"])).y, case["y"], rtol=1e-6)


def test_many_rows_give_a_short_curve_that_ignores_outliers():
    x = np.linspace(0, 1, 50_000)
    curve = lowess(x, np.where(np.arange(len(x)) % 50, 2 * x, 100))
    assert len(curve.x) <= MAX_ANCHORS
    assert_allclose(curve.y, 2 * curve.x, atol=1e-3)


def test_a_constant_x_gives_one_point():
    assert [part.tolist() for part in lowess(np.ones(3), np.array([1.0, 2, 9]))] == [[1], [2]]
