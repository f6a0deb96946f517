"""Keeps BLAS on one thread while it works on small blocks.

Its threads gain nothing on a block that fits in the cache, and they wait for each other by spinning. On a
busy machine, that made the QR of 100 columns take 120 µs a row, against 0.8 µs on one thread.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

WORTH_THREADS = 1000  # columns


@contextmanager
def blas_threads_for(width: int) -> Iterator[None]:
    # Not `threadpool_limits`: of two overlapping calls, the later would restore the earlier's limit for good.
    libraries = _libraries() if width < WORTH_THREADS else []
    threaded = [(library, count) for library in libraries if (count := library.num_threads or 1) > 1]
    try:
        for library, _ in threaded:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in threaded:
            library.set_num_threads(count)


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers
