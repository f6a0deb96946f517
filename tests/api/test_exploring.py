import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
from nearfit.validation import correlations

TESTS = Path(__file__).parents[1]
EXTRA = json.loads((TESTS / "reference/lm_extra.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", [c for c in EXTRA if c["topic"] == "correlation"], ids=lambda c: c["data"])
def test_correlations_equal_r_s(case):
    result = nf.correlations(TESTS.parent / "examples" / case["data"])
    assert result.table().columns == ["column", *case["columns"]]
    assert_allclose(result.matrix, case["matrix"], rtol=1e-12)
    assert "Not numeric, so left out" in repr(result)


def test_each_pair_uses_the_rows_that_have_both(monkeypatch):
    monkeypatch.setattr(correlations, "BLOCK_CELLS", 30)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 50, (200, 3))).mask(rng.random((200, 3)) < 0.05)
    result = nf.correlations((frame + 1.7e9) * [1, 2.0**600, 2.0**-600])
    assert_allclose(result.matrix, frame.corr(), rtol=1e-12)
    assert f"at least {result.counts.min()} of 200" in repr(result)


def test_a_constant_or_empty_column_has_no_correlation():
    data = {"column": [1, 2, 4], "same": [0.1] * 3, "empty": [None] * 3}
    result = nf.correlations(data)
    assert result.to_dict()["matrix"] == [[1, None, None], [None] * 3, [None] * 3]
    assert result.table().columns[0] == "column_"
    assert [text.get_text() for text in result.plot().axes[0].texts][:2] == ["1.00", "NA"]
    assert nf.pairs(data)._repr_png_().startswith(b"\x89PNG")


def test_pairs_puts_each_column_against_each_other(tmp_path):
    figure = nf.pairs({"a": [1, 2, 3], "$b^$": [6, 5, 4], "g": list("xyz")}, path=tmp_path / "pairs.svg")
    _, above, below, _ = figure.axes
    assert below.collections[0].get_offsets().tolist() == [[1, 6], [2, 5], [3, 4]]
    assert above.texts[0].get_text() == "−1.00"
    assert "left out: g" in figure.texts[0].get_text()
    assert (tmp_path / "pairs.svg").stat().st_size


@pytest.mark.parametrize(
    ("data", "columns", "message"),
    [
        ({"a": [1, 2], "g": ["x", "y"]}, None, "from 2 to 15 numeric columns, not 1"),
        ({"a": [1, 2], "g": ["x", "y"]}, ["a", "g"], "'g' holds categories"),
        ({"a": [1, 2], "b": [1, np.inf]}, None, "'b' is infinite in row 1"),
        ({"a": [1], "b": [1]}, None, "two rows"),
        (dict.fromkeys(range(16), (1, 2)), None, "not 16"),
    ],
)
def test_refusals_name_the_cause(data, columns, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.pairs(data, columns)
