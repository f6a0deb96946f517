"""Weka's and OpenML's ARFF, which SciPy reads whole."""

import csv
import io
import re

import numpy as np
import polars as pl

from nearfit.errors import NearfitError
from nearfit.io.layout import check_width
from nearfit.io.source import Block, Source
from nearfit.io.text import Text

START = re.compile(r"(?:\s|%.*+)*+@relation\s", re.IGNORECASE)


def open_arff(text: Text) -> Source:
    from scipy.io.arff import ArffError, loadarff

    content = text.whole("Save it as CSV.")
    check_width(len(re.findall(r"(?im)^@attribute\s", content)), text.name)
    try:
        rows, _ = loadarff(io.StringIO(content))
        _check_lengths(content, len(rows.dtype.names))
        cells = pl.DataFrame([_column(name, rows[name]) for name in rows.dtype.names])
    except (
        ArffError,
        csv.Error,
        LookupError,
        NotImplementedError,
        StopIteration,
        TypeError,
        ValueError,
    ) as error:
        raise NearfitError(
            f"{text.name} is ARFF that cannot be read ({str(error)[:200] or 'it breaks off'}). "
            "Only full rows of numbers, dates and nominal values in ASCII can be. Save it as CSV."
        ) from None
    block = Block(cells, np.arange(len(cells)))
    return Source(text.name, lambda: iter([block]), "row", has_types=True)


def _check_lengths(content: str, width: int) -> None:
    """SciPy drops the cells that a row has too many."""
    for line in re.split(r"(?im)^\s*@data\b", content, maxsplit=1)[1].splitlines():
        bare = re.sub("'[^']*'|\"[^\"]*\"", "x", line) if line.count(",") >= width else ""
        if re.sub(r"[%{].*", "", bare).rstrip(", \t").count(",") >= width:  # less a comment or a weight
            raise ValueError(f"the row {line[:60]!r} has more than {width} cells")


def _column(name: str, values: np.ndarray) -> pl.Series:
    if values.dtype.kind == "S":
        return pl.Series(name, values.astype(str), pl.String).replace("?", None).cast(pl.Categorical)
    if values.dtype.kind == "M" and values.dtype != "M8[D]":
        values = values.astype("M8[us]")
    return pl.Series(name, np.ascontiguousarray(values), nan_to_null=True)
