"""How kernels are compiled.

`caching` and `pipelines` build on private classes of Numba. Should those change, kernels compile plainly.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np

from nearfit.runtime import features

F = TypeVar("F", bound=Callable[..., Any])

# Without its runtime a kernel cannot allocate, and pays for no reference counts.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}

FEATURES = frozenset(features.known_to_numba())
"""The features of the processor that kernels may use."""

with suppress(ImportError, AttributeError):
    from nearfit.runtime.pipelines import ADDED_FEATURES, InnerPipeline, KernelPipeline

    FEATURES |= set(ADDED_FEATURES)
    _OPTIONS["pipeline_class"] = KernelPipeline
    _INNER_OPTIONS["pipeline_class"] = InnerPipeline

as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""For an argument that is a constant or a narrow integer, or Numba would compile the callee once more."""


def kernel(function: F) -> F:
    """Compile a function that Python calls. It compiles again for an array that is strided or read-only."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(Exception):  # Numba has changed, so each process compiles
        from nearfit.runtime.caching import Cache

        dispatcher._cache = Cache(function, FEATURES)
    return dispatcher


def inlined(function: F) -> F:
    """Compile a short function that only kernels call."""
    return numba.njit(**_INNER_OPTIONS, forceinline=True)(function)


def shared(function: F) -> F:
    """Compile a long function that kernels call from several places."""
    return numba.njit(**_INNER_OPTIONS)(function)
