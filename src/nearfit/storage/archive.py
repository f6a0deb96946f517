"""The zip around a model: `model.json`, then `arrays/0.npy` and so on, all uncompressed.

Without compression, a load never allocates much more than the file's own size.
"""

import json
import math
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from nearfit.errors import NearfitError
from nearfit.io.writing import written_whole
from nearfit.options import FilePath
from nearfit.storage.format_1 import upgraded
from nearfit.storage.schema import TEXT, Arrays, Part, many

FORMAT = 3
MANIFEST = "model.json"
MAX_MANIFEST_BYTES = 2**28
ARRAY_TYPES = ("<f8", "<f4", "<i8", "<i4", "|b1")

# Imported on demand, so that loading one family of model does not pay for the other's libraries.
FAMILIES = {
    "knn": "nearfit.storage.knn",
    "linear": "nearfit.storage.linear",
    "neighbors": "nearfit.storage.neighbors",
}


def save(family: str, model: object, path: FilePath, missing: Sequence[str] = ()) -> None:
    """Write a fitted model, and its spellings of a missing value. Equal models give equal bytes."""
    arrays: Arrays = []
    data = _schema(family).write(model, arrays)
    _schema(family).read(data, arrays)  # better to fail now than when the file is needed
    _check_text(data)
    manifest = json.dumps(
        {"nearfit": "model", "format": FORMAT, "family": family, "missing": missing, "model": data},
        separators=(",", ":"),
    )
    if len(manifest) > MAX_MANIFEST_BYTES:
        raise NearfitError(
            f"The model cannot be saved: its names and levels take over {MAX_MANIFEST_BYTES >> 20} MB. "
            "Leave out the columns of free text."
        )
    with written_whole(path) as temporary, ZipFile(temporary, "w") as archive:
        archive.writestr(_entry(MANIFEST), manifest)
        for position, array in enumerate(arrays):
            with archive.open(_entry(_array_name(position)), "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)


def load(path: FilePath) -> tuple[str, Any, tuple[str, ...]]:
    """Read all that `save` wrote, refusing any file that is not whole and consistent."""
    try:
        file = Path(path).expanduser().open("rb")
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise NearfitError(f"Cannot read the model {path}: {cause}. Check the path.") from None
    with file:
        try:
            return _read_model(file)
        except _Unsupported as error:
            raise NearfitError(f"{path} {error}") from None
        except MemoryError:
            raise NearfitError(f"{path} does not fit in memory. Load it on a larger machine.") from None
        except Exception as error:  # zipfile, json and NumPy have a dozen types between them for bad bytes
            cause = "it is cut short or corrupt" if isinstance(error, BadZipFile | EOFError) else error
            raise NearfitError(
                f"The model file {path} is damaged: {str(cause)[:300].rstrip('.')}. "
                "Copy it again, or fit the model again."
            ) from error


class _Unsupported(Exception):
    """A file that may be sound, but that is no model which this version knows."""


_NOT_A_MODEL = "is not a nearfit model. Give a file that `nearfit fit` or `model.save` wrote."


def _read_model(file: IO[bytes]) -> tuple[str, Any, tuple[str, ...]]:
    if file.read(2) != b"PK":
        raise _Unsupported(_NOT_A_MODEL)
    file_size = file.seek(0, 2)
    with ZipFile(file) as archive:
        if MANIFEST not in archive.namelist():
            raise _Unsupported(_NOT_A_MODEL)
        members = archive.infolist()
        if sum(member.file_size for member in members) > file_size:
            raise NearfitError("it claims to hold more than its own size")
        manifest = _read_manifest(archive)
        arrays = [_read_array(archive, _array_name(position)) for position in range(len(members) - 1)]
    match manifest:
        case {"format": 1, "model": data}:
            return *upgraded(data, arrays), ()
        case {"format": 2 | 3 as version, "family": str(family), "missing": missing, "model": data} if (
            family in FAMILIES
        ):
            model = (
                _schema(family).read(data, arrays)
                if version == FORMAT
                else _of_format_2(family, data, arrays)
            )
            return family, model, many(TEXT).read(missing, arrays)
    raise _Unsupported(_NOT_A_MODEL)


def _of_format_2(family: str, data: Any, arrays: Arrays) -> Any:
    """Read a model of format 2. Only the nearest-neighbour models' files differ by more than one key."""
    fill_limits = data["encoder"].pop("fill_limits", None) if "encoder" in data else None
    if family != "knn":
        return _schema(family).read(data, arrays)
    from nearfit.storage.format_2 import MODEL

    return MODEL.read(data | {"fill_limits": fill_limits}, arrays)


def _read_manifest(archive: ZipFile) -> Any:
    if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise NearfitError(f"its {MANIFEST} is over the limit of {MAX_MANIFEST_BYTES >> 20} MB")
    with _open_member(archive, MANIFEST) as member:
        manifest = json.load(member)
    _check_text(manifest)
    match manifest:
        case {"nearfit": "model", "format": int(version)} if version > FORMAT:
            raise _Unsupported(
                f"has model format {version}, but this nearfit reads up to format {FORMAT}. Upgrade nearfit."
            )
        case {"nearfit": "model"}:
            return manifest
    raise _Unsupported(_NOT_A_MODEL)


def _check_text(data: Any) -> None:
    """JSON can spell half of a surrogate pair, which no table can hold."""
    try:
        json.dumps(data, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise NearfitError("A name or level in the model is not valid Unicode. Correct it.") from None


def _read_array(archive: ZipFile, name: str) -> np.ndarray:
    with _open_member(archive, name) as member:
        if npy.read_magic(member) != (1, 0):
            raise NearfitError(f"{name} has an unknown version")
        shape, is_fortran, dtype = npy.read_array_header_1_0(member)
        if dtype.str not in ARRAY_TYPES or is_fortran:
            raise NearfitError(f"{name} is not a plain array")
        if math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size - member.tell():
            raise NearfitError(f"{name} is not of the size that its header gives")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _open_member(archive: ZipFile, name: str) -> IO[bytes]:
    if archive.getinfo(name).compress_type != ZIP_STORED:
        raise NearfitError(f"{name} has been compressed")
    return archive.open(name)


def _schema(family: str) -> Part:
    return import_module(FAMILIES[family]).MODEL


def _array_name(position: int) -> str:
    return f"arrays/{position}.npy"


def _entry(name: str) -> ZipInfo:
    """An entry that tells nothing of when or where it was written."""
    entry = ZipInfo(name)
    entry.create_system, entry.external_attr = 3, 0o644 << 16
    return entry
