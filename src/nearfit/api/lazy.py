"""Telling a Dask frame from other tables, without importing Dask, and answering one lazily."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, TypeVar, cast

from nearfit.errors import NearfitError
from nearfit.tables.convert import library_of

Method = TypeVar("Method", bound=Callable[..., Any])


def is_dask(data: Any) -> bool:
    return library_of(data) == "dask" and getattr(data, "ndim", None) == 2 and hasattr(data, "columns")


def in_memory(data: Any, what: str) -> Any:
    if is_dask(data):
        raise NearfitError(
            f"{what} needs a table in memory. Pass a part of the Dask frame, such as .head(1000)."
        )
    return data


def lazy_on_dask(method: Method) -> Method:
    """Given a Dask frame, the method puts its question to the model's `_lazily`, for each partition."""

    @wraps(method)
    def dispatch(model: Any, new: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask(new):
            return method(model, new, *args, **kwargs)
        _, _, *options = signature(method).bind(model, new, *args, **kwargs).arguments.items()
        # Dask shows progress in its own ways.
        return model._lazily(method.__name__, {name: v for name, v in options if name != "progress"}, new)

    return cast(Method, dispatch)
