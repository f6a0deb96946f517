import io
import pickle
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.storage import archive, tables

TABLE = as_table({"x": [1.5, None, 3.0], "g": ["a", "b", None]}).snapshot(["x", "g"])


def save(table, path):
    archive.save("table", table, path)


def load(path):
    return archive.load(path)[1]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setitem(archive.FAMILIES, "table", tables.__name__)
    monkeypatch.setattr(tables, "MODEL", tables.TABLE, raising=False)
    save(TABLE, tmp_path / "model.nf")
    return tmp_path / "model.nf"


def rewrite(path, name, change, compression=ZIP_STORED):
    with ZipFile(path) as old:
        members = {member: old.read(member) for member in old.namelist()}
    with ZipFile(path, "w", compression) as new:
        for member, content in members.items():
            new.writestr(member, change(content) if member == name else content)


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_loaded_model_saves_to_the_same_bytes(path):
    loaded = load(path)
    assert_array_equal(loaded["x"].values, TABLE["x"].values)
    assert loaded["x"].values.flags.writeable  # Numba would compile again for a read-only array
    save(loaded, path.with_name("again.nf"))
    assert path.with_name("again.nf").read_bytes() == path.read_bytes()


def test_a_truncated_file_is_refused(path):
    whole = path.read_bytes()
    for size in range(2, len(whole), 13):
        path.write_bytes(whole[:size])
        with pytest.raises(NearfitError, match="cut short"):
            load(path)


def test_a_flipped_byte_is_refused_or_harmless(path):
    whole = path.read_bytes()
    for position in range(0, len(whole), 3):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x41]) + whole[position + 1 :])
        try:
            loaded = load(path)
        except NearfitError:
            continue
        assert_array_equal(loaded["x"].values, TABLE["x"].values)
        assert_array_equal(loaded["g"].codes, TABLE["g"].codes)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda text: text.replace(b'"format":3', b'"format":4'), "format 4.*Upgrade"),
        ("model.json", lambda text: text.replace(b'"n_rows":3', b'"n_rows":4'), "2 columns of 4 rows"),
        ("model.json", lambda text: text.replace(b'"real"', b"7"), "kind has a value of the wrong type"),
        ("model.json", lambda text: text.replace(b'"n_rows"', b'"rows"'), "unknown key 'rows'"),
        ("model.json", lambda text: text.replace(b'"table"', b'"subprocess"'), "not a nearfit model"),
        ("model.json", lambda _: b"[" * 200_000, "damaged"),
        ("model.json", lambda _: b"{}", "not a nearfit model"),
        ("arrays/0.npy", lambda npy: npy.replace(b"(3,), }" + b" " * 11, b"(300000000000,), }"), "size"),
        ("arrays/0.npy", lambda _: as_npy(np.array([print])), "not a plain array"),
    ],
)
def test_an_altered_file_is_refused(path, name, change, message):
    rewrite(path, name, change)
    with pytest.raises(NearfitError, match=message):
        load(path)


def test_a_zip_bomb_is_refused_unopened(path):
    rewrite(path, "arrays/0.npy", lambda _: as_npy(np.zeros(10**6)), ZIP_DEFLATED)
    with pytest.raises(NearfitError, match="more than its own size"):
        load(path)


@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n", pickle.dumps([1]), b"PK\x05\x06" + bytes(18)])
def test_other_files_are_not_models(path, content):
    path.write_bytes(content)
    with pytest.raises(NearfitError, match="not a nearfit model"):
        load(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(NearfitError, match=r"absent\.nf: No such file"):
        load(tmp_path / "absent.nf")


def test_half_a_surrogate_pair_is_refused(path):
    rewrite(path, "model.json", lambda content: content.replace(b'"a"', rb'"\ud800"'))
    with pytest.raises(NearfitError, match="not valid Unicode"):
        load(path)
