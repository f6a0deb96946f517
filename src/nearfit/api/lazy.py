"""Telling a Dask frame from other tables, without importing Dask."""

from typing import Any

from nearfit.errors import NearfitError
from nearfit.tables.convert import library_of


def is_dask(data: Any) -> bool:
    return library_of(data) == "dask" and getattr(data, "ndim", None) == 2 and hasattr(data, "columns")


def in_memory(data: Any, what: str) -> Any:
    if is_dask(data):
        raise NearfitError(
            f"{what} needs a table in memory. Pass a part of the Dask frame, such as .head(1000)."
        )
    return data
