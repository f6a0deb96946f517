"""Parquet files, whose columns come with their types."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from nearfit.data.files.source import Block, Source
from nearfit.errors import NearfitError

BLOCK_CELLS = 2**20
PANDAS_INDEX = "__index_level_0__"


def open_parquet(file: Path, name: str) -> Source:
    def blocks() -> Iterator[Block]:
        try:
            scan = pl.scan_parquet(file.absolute(), glob=False)
            schema, start = scan.collect_schema(), 0
            for cells in scan.collect_batches(chunk_size=BLOCK_CELLS // max(len(schema), 1) + 1):
                yield Block(cells, np.arange(start, start + len(cells)))
                start += len(cells)
            # When a damaged page makes polars' reading thread panic, the batches just stop.
            if start != scan.select(pl.len()).collect().item():
                raise OSError(f"it breaks off at row {start}")
            if not start:
                yield Block(pl.DataFrame(schema=schema), np.arange(0))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise NearfitError(f"{name} is not a readable Parquet file ({cause}). Copy it again.") from None

    return Source(name, blocks, "row", unnamed=(PANDAS_INDEX,), has_types=True)
