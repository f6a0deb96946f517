"""Files of every format load for ever, and give the answers that they gave when they were saved."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import nearfit as nf

ANSWERS = {
    file.with_name(f"{name}.nf"): answers
    for file in sorted(Path(__file__).parent.rglob("answers.json"))
    for name, answers in json.loads(file.read_text()).items()
}


@pytest.mark.filterwarnings("ignore:The training rows do not determine")
@pytest.mark.parametrize("path", ANSWERS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_kept_file_gives_its_stored_answers(path):
    model, new = nf.load(path), next(path.parent.glob("new.*"))
    assert str(model)
    for method, expected in ANSWERS[path].items():
        found = getattr(model, method)(new)
        if isinstance(model, nf.Neighbors):
            found = (found["query", "row"] if method == "query" else found["score"]).to_numpy()
        if found.dtype.kind == "f":
            # Since format 2 the automatic model computes in float32, which processors round differently.
            is_single = path.parent.name in ("format_2", "format_3") and "automatic" in path.stem
            assert_allclose(found, expected, rtol=1e-4 if is_single else 1e-8, atol=1e-10)
        else:
            assert found.tolist() == expected
