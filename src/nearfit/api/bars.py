"""Progress bars, on standard error or in a notebook."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import Event, Thread

from nearfit.errors import holding
from nearfit.runtime.progress import watcher
from nearfit.runtime.threads import using_threads

_PATIENCE_SECONDS = 0.3
_REFRESH_SECONDS = 0.1

Stages = dict[str, tuple[float, float | None]]
"""The work done and the work in all, by name."""


def working(n_jobs: int | None, progress: bool = False) -> AbstractContextManager[None]:
    return _watched(n_jobs) if progress else using_threads(n_jobs)


@contextmanager
def _watched(n_jobs: int | None) -> Iterator[None]:
    with using_threads(n_jobs), progress_bars():
        yield


@contextmanager
def progress_bars(title: str | None = None) -> Iterator[None]:
    """A bar for each stage of the work inside. Nothing is shown, or even imported, for quick work.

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
