"""This module prints results to standard output, and notes, progress and errors to standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

from nearfit.runtime import progress

if TYPE_CHECKING:
    from nearfit.api.display import Result


def show(*results: "Result") -> None:
    print("\n\n".join(map(repr, results)), flush=True)


def show_json(facts: Any) -> None:
    print(json.dumps(facts, indent=2, allow_nan=False), flush=True)


def show_result(result: "Result", as_json: bool) -> None:
    if as_json:
        show_json(result.to_dict())
    else:
        show(result)


def note(text: str) -> None:
    from nearfit.tables.formatting import harmless

    print(harmless(text, keep="\n"), file=sys.stderr, flush=True)


@contextmanager
def busy(title: str) -> Iterator[None]:
    """Show progress bars, if someone is there to watch them."""
    from nearfit.runtime.progress import progress_bars

    with progress_bars(title) if sys.stderr.isatty() else nullcontext():
        yield


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Say why a first run is slow, if Numba starts to compile."""

    @cache  # once, however many kernels there are
    def announce() -> None:
        note("Compiling for this processor. It takes some seconds, and later runs reuse the result.")

    progress.on_compile.append(announce)
    try:
        yield
    finally:
        progress.on_compile.remove(announce)
