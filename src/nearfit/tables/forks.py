"""A fork copies polars' pool without its threads, and work that is handed to that pool waits for ever."""

import os
from contextlib import suppress
from pathlib import Path

from nearfit.errors import NearfitError

_THREADS = Path("/proc/self/task")
_pool_owner: int | None = None  # the process that had started polars' threads when it forked


def _note_pool_owner() -> None:
    global _pool_owner
    if _pool_owner is None and _has_polars_threads():
        _pool_owner = os.getpid()


def _has_polars_threads() -> bool:
    """Say whether polars has started its threads. Only Linux tells, and only there is forking a default."""
    for name in _THREADS.glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            if name.read_bytes().startswith((b"polars-0", b"async-executor")):
                return True
    return False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_pool_owner)


def polars_would_hang() -> bool:
    return _pool_owner not in (None, os.getpid())


def require_polars_threads(work: str) -> None:
    if polars_would_hang():
        raise NearfitError(
            f"Cannot {work} in a process that was forked after polars had started its threads. "
            'Start the workers with multiprocessing.get_context("spawn"), or pass them pandas tables.'
        )
