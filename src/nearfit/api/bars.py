"""Progress bars, on standard error or in a notebook."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nearfit.progress import watched_by

_PATIENCE_SECONDS = 0.3


@contextmanager
def progress_bars() -> Iterator[None]:
    """A bar for each stage of the work inside. Nothing is shown, or even imported, for quick work."""
    started, bars = time.monotonic(), None
    tasks: dict[str, Any] = {}

    def show(name: str, done: float, total: float) -> None:
        nonlocal bars
        if bars is None:
            if time.monotonic() - started < _PATIENCE_SECONDS:
                return
            from rich.console import Console
            from rich.progress import Progress

            bars = Progress(console=Console(stderr=True), redirect_stdout=False)
            bars.start()
        if name not in tasks:
            tasks[name] = bars.add_task(name)
        bars.update(tasks[name], completed=done, total=total)

    try:
        with watched_by(show):
            yield
    finally:
        if bars is not None:
            bars.stop()
