import json
from dataclasses import dataclass
from zipfile import ZipFile

import numpy as np
import pytest

import nearfit as nf
from nearfit.storage.schema import (
    FLOATS,
    INTS,
    LABEL,
    REAL,
    TEXT,
    WHOLE,
    either,
    many,
    optional,
    pair,
    record,
    word,
)
from nearfit.storage.tables import TABLE


@dataclass
class Circle:
    radius: float = 1.0


SHAPE = either("shape", round=(Circle, record(Circle, radius=REAL)))


def round_trip(value, part):
    arrays = []
    return part.read(json.loads(json.dumps(part.write(value, arrays), allow_nan=False)), arrays)


@pytest.mark.parametrize(
    ("value", "part"),
    [
        (-np.inf, REAL),
        (None, optional(TEXT)),
        ((True, 1, 1.0, "1", 2**70), many(LABEL)),
        (("a", 2), pair(TEXT, WHOLE)),
        (Circle(2.5), SHAPE),
    ],
)
def test_a_value_comes_back_with_its_type(value, part):
    assert repr(round_trip(value, part)) == repr(value)


@pytest.mark.parametrize(
    ("data", "part"),
    [
        (True, WHOLE),
        (1.5, WHOLE),
        (10**400, REAL),
        ("other", word("auto")),
        ([1], pair(WHOLE, WHOLE)),
        ("ab", many(TEXT)),
        ({"array": 0}, INTS),
        ({"array": 1}, FLOATS),
        ({"type": "Popen"}, SHAPE),
        ({"type": "round", "radius": "wide"}, SHAPE),
    ],
)
def test_data_of_another_type_is_refused(data, part):
    with pytest.raises(nf.NearfitError, match="wrong type"):
        part.read(data, [np.zeros(2)])


def test_a_key_newer_than_the_file_takes_its_default():
    assert SHAPE.read({"type": "round"}, []) == Circle(1.0)


def test_what_is_built_is_checked():
    column = {"type": "categories", "codes": {"array": 0}, "levels": ["a"], "kind": "text"}
    with pytest.raises(nf.NearfitError, match="codes do not match"):
        TABLE.read({"names": ["g"], "columns": [column], "n_rows": 2}, [np.int32([0, 1])])


def test_code_is_never_saved(tmp_path):
    model = nf.knn("y ~ x", {"x": [1, 2, 3], "y": [1.5, 2, 3]}, k=1, aggregate=lambda t, w: t[:, 0])
    with pytest.raises(nf.NearfitError, match="aggregator is <lambda>, which is not part of nearfit"):
        model.save(tmp_path / "model.nf")
    assert not list(tmp_path.iterdir())


def test_what_was_learned_is_read_and_not_learned_again(tmp_path):
    table = {"x": [1.0, 2, 10, None], "y": [1.5, 2.5, 3.5, 4.5]}
    nf.knn("y ~ x", table, k=1, metric="mahalanobis").save(tmp_path / "model.nf")
    with ZipFile(tmp_path / "model.nf") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    model = json.loads(members["model.json"])["model"]
    assert model["method"]["transform"]["whitening"]
    medians = f"arrays/{model['encoder']['medians']['array']}.npy"
    members[medians] = members[medians].replace(np.float64(2).tobytes(), np.float64(7).tobytes())
    with ZipFile(tmp_path / "model.nf", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    assert nf.load(tmp_path / "model.nf").core.source.rows.matrix[:, 0].tolist() == [1, 2, 10, 7]
