"""Reading and writing tables."""

from typing import Any

import polars as pl


def read_table(path: Any, *, types: Any = None) -> pl.DataFrame:
    return pl.read_csv(path, null_values=["NA", "?"], infer_schema_length=None)
