"""A disk cache of kernels whose faults never reach a user.

Numba's own cache raises where no folder is writable, never reads a folder that it cannot write, raises or
crashes on a damaged file, and misses changes to code that a kernel inlines from another file.
"""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numba
from numba.core import caching, compiler, config, serialize
from numba.misc.appdirs import AppDirs

from nearfit.runtime import progress

_DIGEST_BYTES = 32
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^(?:from|import) (nearfit[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)

failures: list[str] = []
"""Why each kernel that could not be saved was not, as on a full disk."""


class Cache(caching.NullCache):
    """A kernel's disk cache.

    Whatever goes wrong here, with a file or with Numba's private classes, the kernel is compiled.
    """

    def __init__(self, function: Callable[..., Any], features: frozenset[str]) -> None:
        self._source = Path(function.__code__.co_filename)
        self._stem = f"{function.__module__.removeprefix('nearfit.')}.{function.__name__}"
        self._features = features

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would now import all its implementations, and SciPy. Only compiling needs them.
        for folder in readable_folders():
            with suppress(Exception):
                stored = (folder / self._name(signature, context.codegen())).read_bytes()
                digest = stored[:_DIGEST_BYTES]
                payload = stored[_DIGEST_BYTES:]
                if digest == self._digest(payload):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        if writable_folder():  # or the promise that later runs reuse the result would be false
            progress.announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not (folder := writable_folder()):
            return
        # A torn write fails its digest and is written again, so no lock is needed.
        try:
            payload = serialize.dumps(compiled._reduce())
            folder.mkdir(parents=True, exist_ok=True)
            (folder / self._name(signature, compiled.codegen)).write_bytes(self._digest(payload) + payload)
        except Exception as error:
            failures.append(str(error))

    def _name(self, signature: Any, codegen: Any) -> str:
        target = (signature, codegen.magic_tuple(), sorted(self._features), sys.version)
        return f"{self._stem}-{hashlib.sha256(repr(target).encode()).hexdigest()[:16]}.nbc"

    def _digest(self, payload: bytes) -> bytes:
        return hashlib.sha256(_reachable_sources(self._source) + payload).digest()


def candidate_folders() -> list[Path]:
    """Return the folders that might hold the cache, in the order in which they are tried."""
    # Two installations that share a folder would keep overwriting each other's kernels.
    own = f"nearfit-{hashlib.sha256(os.fsencode(_PACKAGE)).hexdigest()[:16]}"
    chosen = vars(config)["CACHE_DIR"]
    usual = [_PACKAGE / "__pycache__", Path(AppDirs("numba", appauthor=False).user_cache_dir, own)]
    return [Path(chosen, own).absolute(), *usual] if chosen else usual


@cache
def writable_folder() -> Path | None:
    """Return the folder that new kernels are saved in, if any can be written."""
    for folder in candidate_folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            return folder
    return None


@cache
def readable_folders() -> list[Path]:
    """Return the writable folder, after the read-only ones before it, which another user may have filled."""
    folders = candidate_folders()
    writable = writable_folder()
    return folders[: folders.index(writable) + 1] if writable else folders


@cache
def _reachable_sources(file: Path) -> bytes:
    """Return a digest of a file and of all that it imports from nearfit, and so all that its kernels can
    hold.
    """
    files = [file]
    for each in files:
        files += [imported for imported in _imported_by(each) if imported not in files]
    return hashlib.sha256(b"".join([numba.__version__.encode(), *map(_source_of, files)])).digest()


@cache
def _source_of(file: Path) -> bytes:
    return file.read_bytes()


@cache
def _imported_by(file: Path) -> list[Path]:
    paths = []
    for module, names in _IMPORT.findall(_source_of(file).decode()):
        home = _PACKAGE.joinpath(*module.split(".")[1:])
        modules = (home / f"{name}.py" for name in re.findall(r"\w+", names))
        paths += [home.with_suffix(".py"), home / "__init__.py", *modules]
    return [path for path in dict.fromkeys(paths) if path.is_file()]
