"""The few shapes of graph that everything else is built from."""

from collections.abc import Callable, Sequence, Sized
from functools import partial
from typing import Any

from dask import delayed
from dask.delayed import Delayed

_FAN_IN = 4  # few results wait in memory at once


def task(function: Callable[..., Any], *inputs: Any) -> Delayed:
    """Bind a dataclass or a tuple to `function` with `partial`: Dask would take it apart as an input."""
    return delayed(function)(*inputs)


def shared(value: Any) -> Delayed:
    """One node for an input of many tasks, so that it is not copied into each."""
    return delayed(value, traverse=False)


def folded(results: Sequence[Delayed], combine: Callable[[list], Any]) -> Delayed:
    """Combine on the workers, in order and in a tree. A lone result is left as it is, and None is none."""
    while len(results) > 1:
        starts = range(0, len(results), _FAN_IN)
        results = [task(partial(_combined, combine), *results[at : at + _FAN_IN]) for at in starts]
    return results[0]


def fold(parts: Sequence[Delayed], measure: Callable[[Any], Any], combine: Callable[[list], Any]) -> Delayed:
    return folded([task(measure, part) for part in parts], combine)


def size_of(result: Sized | None) -> int:
    return 0 if result is None else len(result)


def _combined(combine: Callable[[list], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return combine(present) if present else None
