"""Keeps BLAS on one thread while it works on small blocks.

Its threads gain nothing on a block that fits in the cache, and they wait for each other by spinning. On a
busy machine, that made the QR of 100 columns take 120 µs a row, against 0.8 µs on one thread.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

WORTH_THREADS = 1000  # columns

_holders: list[object] = []
_threads_before: dict[str, tuple[Any, int]] = {}  # by library


@contextmanager
def blas_threads_for(width: int) -> Iterator[None]:
    # Not `threadpool_limits`: of two overlapping calls, the later would restore the earlier's limit for good.
    _holders.append(None)
    try:
        for library in _libraries("scipy.linalg" in sys.modules) if width < WORTH_THREADS else []:
            if (count := library.num_threads or 1) > 1:
                _threads_before[library.filepath] = library, count
                library.set_num_threads(1)
        yield
    finally:
        _holders.pop()
        with suppress(KeyError):
            while not _holders:
                library, count = _threads_before.popitem()[1]
                library.set_num_threads(count)


@cache
def _libraries(has_scipy: bool) -> list[Any]:
    """SciPy brings a BLAS of its own."""
    return ThreadpoolController().select(user_api="blas").lib_controllers
