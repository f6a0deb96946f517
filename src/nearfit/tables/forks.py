"""A fork copies polars' pool without its threads, and work that is handed to that pool waits for ever."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from nearfit.errors import NearfitError

T = TypeVar("T")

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


def with_polars_threads(work: Callable[[], T]) -> T:
    """Call `work` here, or in a new interpreter if polars would hang here. It must be fit to pickle.

    `multiprocessing` cannot do this, because the workers of its pools may have no children.
    """
    if not polars_would_hang():
        return work()
    command = [sys.executable, "-c", f"import {__name__} as forks; forks._answer_parent()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
    child = subprocess.run(
        command, input=pickle.dumps(work), stdout=subprocess.PIPE, env=environment, check=True
    )
    result = pickle.loads(child.stdout)
    if isinstance(result, NearfitError):
        raise result
    return result


def _answer_parent() -> None:
    """Do the work that comes on standard input, and write its result or its refusal to standard output."""
    work = pickle.load(sys.stdin.buffer)
    try:
        result = work()
    except NearfitError as refusal:
        result = refusal
    pickle.dump(result, sys.stdout.buffer)


def require_polars_threads(work: str) -> None:
    if polars_would_hang():
        raise NearfitError(
            f"Cannot {work} in a process that was forked after polars had started its threads. "
            'Start the workers with multiprocessing.get_context("spawn"), or pass them pandas tables.'
        )
