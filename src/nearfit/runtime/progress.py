"""How long work reports its progress, and the bars that show it on standard error or in a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from threading import Event, Thread

from nearfit.errors import holding
from nearfit.options import Device
from nearfit.runtime.devices import using_device
from nearfit.runtime.threads import using_threads

Advance = Callable[[float], None]
Watcher = Callable[[str, float, float], None]
"""Receives a stage's name, the work done and the work in all."""

watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
on_compile: list[Callable[[], None]] = []
"""Called, in place of a line on stderr, before a kernel is compiled: once for each installation."""
COMPILING = "nearfit is compiling for this processor. It takes some seconds, and later runs reuse the result."
_UNWATCHED = nullcontext(lambda amount: None)

_PATIENCE_SECONDS = 0.3
_REFRESH_SECONDS = 0.1

Stages = dict[str, tuple[float, float | None]]
"""The work done and the work in all, by name."""


def announce_compiling() -> None:
    for listener in on_compile or [_say_compiling]:
        listener()


@cache
def _say_compiling() -> None:
    if sys.stderr:  # a windowed program has none
        print(COMPILING, file=sys.stderr, flush=True)


def stage(name: str, total: float) -> AbstractContextManager[Advance]:
    """Open a stage of work, and give a function to call with each amount done.

    Stages inside this one stay silent.
    """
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


@contextmanager
def working(n_jobs: int | None, progress: bool = False, device: Device = "cpu") -> Iterator[None]:
    """Set the threads and the device for the work inside, and show its progress if that is wanted."""
    with using_threads(n_jobs), using_device(device), progress_bars() if progress else nullcontext():
        yield


@contextmanager
def progress_bars(title: str | None = None) -> Iterator[None]:
    """Show a bar for each stage of the work inside. Nothing is shown, or even imported, for quick work.

    A `title` heads them with a bar that pulses, and clears them all at the end.
    """
    stages: Stages = {title: (0, None)} if title else {}
    finished = Event()
    # A thread of its own keeps the clock running through steps that report nothing.
    painter = Thread(target=_paint, args=(stages, finished, title is not None), daemon=True)
    painter.start()
    try:
        with holding(watcher, lambda name, done, total: stages.update({name: (done, total)})):
            yield
    finally:
        finished.set()
        painter.join()


def _paint(stages: Stages, finished: Event, transient: bool) -> None:
    if finished.wait(_PATIENCE_SECONDS):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=Console(stderr=True), transient=transient, redirect_stdout=False) as bars:
        is_last = False
        while not is_last:
            is_last = finished.wait(_REFRESH_SECONDS)
            for name, (done, total) in stages.copy().items():
                if name not in tasks:
                    tasks[name] = bars.add_task(name, total=total)
                bars.update(tasks[name], completed=done, total=total)
