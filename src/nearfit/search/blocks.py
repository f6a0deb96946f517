"""Queries in blocks, each of which makes one pass over all the rows."""

from collections.abc import Callable

from nearfit.runtime.threads import each, thread_count

_LEAST_NS = 300_000  # of work, for each thread that is woken


def threads_for(work_ns: float) -> int:
    return min(int(work_ns // _LEAST_NS), thread_count()) if work_ns >= 2 * _LEAST_NS else 1


def in_blocks(
    work: Callable[[int, int], None], count: int, ns_each: float, most: int, multiple: int = 1
) -> None:
    """Call `work(start, stop)` on as few blocks as will do, of even size and as many for each thread."""
    threads = threads_for(count * ns_each)
    n_blocks = -(-count // (most * threads)) * threads or 1
    size = -(-count // (n_blocks * multiple)) * multiple or 1
    each(lambda start: work(start, min(count, start + size)), range(0, count, size))
