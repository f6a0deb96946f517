"""How long work tells whoever is watching how far it has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache

from nearfit.errors import holding

Advance = Callable[[float], None]
Watcher = Callable[[str, float, float], None]
"""Receives a stage's name, the work done and the work in all."""

watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
on_compile: list[Callable[[], None]] = []
"""Called, in place of a line on stderr, before a kernel is compiled: once for each installation."""
COMPILING = "nearfit is compiling for this processor. It takes some seconds, and later runs reuse the result."
_UNWATCHED = nullcontext(lambda amount: None)


def announce_compiling() -> None:
    for listener in on_compile or [_say_compiling]:
        listener()


@cache
def _say_compiling() -> None:
    if sys.stderr:  # a windowed program has none
        print(COMPILING, file=sys.stderr, flush=True)


def stage(name: str, total: float) -> AbstractContextManager[Advance]:
    """Gives a function to call with each amount of work done. Stages inside this one stay silent."""
    report = watcher.get()
    return _reported(name, total, report) if report else _UNWATCHED


@contextmanager
def _reported(name: str, total: float, report: Watcher) -> Iterator[Advance]:
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done
        done += amount
        report(name, done, total)

    with holding(watcher, None):
        advance(0)
        yield advance
        advance(total - done)
