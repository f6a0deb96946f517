"""A user's table as a `RowSource`, without importing Dask unless it is a Dask frame."""

from collections.abc import Collection
from typing import Any

from nearfit.data.source import InMemory, RowSource
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.tables.convert import library_of
from nearfit.tables.table import Table


def is_dask(data: Any) -> bool:
    return library_of(data) == "dask" and getattr(data, "ndim", None) == 2 and hasattr(data, "columns")


def in_memory(data: Any, what: str) -> Any:
    if is_dask(data):
        raise NearfitError(
            f"{what} needs a table in memory. Pass a part of the Dask frame, such as .head(1000)."
        )
    return data


def table_or_outline(data: Any) -> Table:
    """Of a Dask frame, only the names and the types."""
    return as_table(data._meta if is_dask(data) else data)


def source_of(data: Any, table: Table, used: Collection[str]) -> RowSource:
    """`table` is from `table_or_outline`. A Dask frame is read only in the columns that are `used`."""
    if not is_dask(data):
        return InMemory.of_table(table)
    from nearfit.dask.partitions import Partitions
    from nearfit.dask.source import UnreadShards

    return UnreadShards(Partitions(data, used))
