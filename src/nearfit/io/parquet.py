"""Parquet files, whose columns come with their types."""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from nearfit.errors import NearfitError
from nearfit.io.source import Block, Source

BLOCK_CELLS = 2**20
PANDAS_INDEX = "__index_level_0__"


def open_parquet(file: Path, name: str) -> Source:
    def blocks() -> Iterator[Block]:
        try:
            scan = pl.scan_parquet(file.absolute(), glob=False)
            scan = scan.cast(_ordered_types(file, name, scan.collect_schema()))  # type: ignore[arg-type]
            schema, start = scan.collect_schema(), 0
            n_rows = scan.select(pl.len()).collect().item()
            for cells in scan.collect_batches(chunk_size=BLOCK_CELLS // max(len(schema), 1) + 1):
                yield Block(
                    cells, np.arange(start, start + len(cells)), (start + len(cells)) / max(n_rows, 1)
                )
                start += len(cells)
            # When a damaged page makes polars' reading thread panic, the batches just stop.
            if start != n_rows:
                raise OSError(f"it breaks off at row {start}")
            if not start:
                yield Block(pl.DataFrame(schema=schema), np.arange(0))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise NearfitError(f"{name} is not a readable Parquet file ({cause}). Copy it again.") from None

    return Source(name, blocks, "row", unnamed=(PANDAS_INDEX,), has_types=True)


def _ordered_types(file: Path, name: str, schema: pl.Schema) -> dict[str, pl.Enum]:
    """The ordered categories of pandas and R, whose order pyarrow can read and polars cannot."""
    categories = [column for column, dtype in schema.items() if dtype == pl.Categorical]
    if not categories:
        return {}
    try:
        import pyarrow.parquet
    except ImportError:
        _warn_of_lost_order(file, name)
        return {}
    with pyarrow.parquet.ParquetFile(file) as parquet:
        ordered = [c for c in categories if getattr(parquet.schema_arrow.field(c).type, "ordered", False)]
        levels: dict[str, dict[str, None]] = {column: {} for column in ordered}
        for batch in parquet.iter_batches(columns=ordered) if ordered else ():
            for column in ordered:
                levels[column] |= dict.fromkeys(batch[column].dictionary.to_pylist())
    return {column: pl.Enum(list(levels[column])) for column in ordered}


def _warn_of_lost_order(file: Path, name: str) -> None:
    columns = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("columns", [])
    if ordered := [column["name"] for column in columns if (column.get("metadata") or {}).get("ordered")]:
        warnings.warn(
            f"{name}: {', '.join(map(repr, ordered))} will be read as unordered. "
            "To keep the order, install pyarrow.",
            stacklevel=1,
        )
