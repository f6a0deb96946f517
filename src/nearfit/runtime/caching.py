"""A disk cache of kernels whose faults never reach a user.

Numba's own cache raises where no folder is writable, raises or crashes on a damaged file, and
misses changes to code that a kernel inlines from another file.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from nearfit.runtime import progress

_DIGEST_BYTES = 32
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^(?:from|import) (nearfit[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)


class Cache(caching.FunctionCache):
    """A kernel's disk cache.

    Whatever goes wrong here, with a file or with Numba's private classes, the kernel is compiled.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._source = Path(function.__code__.co_filename)
        self._stem = f"{self._source.stem}.{function.__name__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would now import all its implementations, and SciPy. Only compiling needs them.
        with suppress(Exception):
            stored = self._path(signature, context.codegen()).read_bytes()
            digest = stored[:_DIGEST_BYTES]
            payload = stored[_DIGEST_BYTES:]
            if digest == self._digest(payload):
                return self._impl.rebuild(context, pickle.loads(payload))
        progress.announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A torn write fails its digest and is written again, so no lock is needed.
        with suppress(Exception):
            payload = serialize.dumps(self._impl.reduce(compiled))
            self._impl.locator.ensure_cache_path()
            self._path(signature, compiled.codegen).write_bytes(self._digest(payload) + payload)

    def _path(self, signature: Any, codegen: Any) -> Path:
        target = hashlib.sha256(repr((signature, codegen.magic_tuple(), sys.version)).encode())
        return Path(self._cache_path, f"{self._stem}-{target.hexdigest()[:16]}.nbc")

    def _digest(self, payload: bytes) -> bytes:
        return hashlib.sha256(_reachable_sources(self._source) + payload).digest()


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
