"""Threads: nearfit's own, which run serial kernels in short chunks, and those of BLAS.

Numba's `parallel=True` would abort under Python threads or kill forked children, depending on its
threading layer. Short chunks also let Ctrl-C through.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from nearfit.errors import bad_value, holding

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 256
_HAND_OFF_NS = 200_000  # less work than this is done before another thread has woken
_LONGEST_CHUNK_NS = 40_000_000

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)

WORTH_THREADS = 1000  # columns

_holders: list[object] = []
_threads_before: dict[str, tuple[Any, int]] = {}  # by library


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, int | Integral) or n_jobs == 0):
        raise bad_value("n_jobs", n_jobs, "is not a number of threads. Use 1 or more, or -1 for all cores.")


def using_threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """Set the number of threads for the work inside.

    None keeps the number in force, and a negative number counts back from all cores, as in joblib.
    """
    if n_jobs is None:
        return nullcontext()
    check_n_jobs(n_jobs)
    return holding(_n_jobs, n_jobs)


def thread_count() -> int:
    n_jobs = _n_jobs.get()
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, MAX_THREADS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is not None:
        return max(1, cores + 1 + n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


def in_chunks(work: Callable[[int, int], R], count: int, ns_each: float, multiple: int = 1) -> list[R]:
    """Call `work(start, stop)` over `range(count)`, given roughly how long one item takes."""
    total_ns = count * ns_each
    if total_ns < _HAND_OFF_NS:
        return [work(0, count)]
    threads = thread_count()
    # Several chunks to a thread even out their finishing times.
    rounds = 1 if threads == 1 else min(8, 1 + total_ns // (4 * threads * _HAND_OFF_NS))
    size = min(count / (threads * rounds), _LONGEST_CHUNK_NS / ns_each)
    step = (int(size) // multiple + 1) * multiple
    return each(lambda start: work(start, min(count, start + step)), range(0, count, step))


def each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map `work` over the items on the threads, with the caller as one of them.

    Work that it starts in turn stays serial.
    """
    if len(items) < 2 or not (helpers := min(thread_count(), len(items)) - 1):
        return [work(item) for item in items]
    waiting = deque(enumerate(items))
    results: list[Any] = [None] * len(items)

    def drain() -> None:
        _n_jobs.set(1)
        try:
            while task := _next(waiting):
                results[task[0]] = work(task[1])
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    started = []
    with suppress(RuntimeError):  # once the main thread has ended, the pool takes no more work
        for _ in range(helpers):
            started.append(_pool().submit(copy_context().run, drain))
    copy_context().run(drain)
    for future in started:
        if not future.cancel():
            future.result()
    return results


def _next(waiting: deque[T]) -> T | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


@cache
def _pool() -> futures.Executor:
    # Looked up late, since importing it also fails once the main thread has ended.
    return futures.ThreadPoolExecutor(MAX_THREADS, "nearfit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool, but not its threads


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
    """Find the BLAS libraries that are loaded.

    SciPy brings one of its own, so the answer is cached by `has_scipy`.
    """
    return ThreadpoolController().select(user_api="blas").lib_controllers
