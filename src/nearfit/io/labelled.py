"""The files of Stata, SPSS and SAS, whose numbers may stand for labels."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearfit.errors import NearfitError
from nearfit.io.source import Block, Source

BLOCK_CELLS = 2**22

# How each starts, its program, and pyreadstat's name for it.
_FORMATS = {
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": ("Stata", "dta"),
    rb"\$FL[23]@\(#\)": ("SPSS", "sav"),
    rb"\x00{12}\xc2\xea\x81\x60": ("SAS", "sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS", "xport"),
}
START = re.compile(b"|".join(_FORMATS))


def open_labelled(file: Path, name: str, start: bytes, encoding: str | None) -> Source:
    program, suffix = next(found for mark, found in _FORMATS.items() if re.match(mark, start))
    try:
        import pyreadstat
    except ImportError:
        raise NearfitError(
            f'{name} is a {program} file, which needs pyreadstat: pip install "nearfit[formats]".'
        ) from None

    def read(**part: Any) -> tuple[pl.DataFrame, Any]:
        try:
            return getattr(pyreadstat, f"read_{suffix}")(
                file, output_format="polars", encoding=encoding, **part
            )
        except (
            Exception
        ) as error:  # its own two types, and whatever a damaged value raises in Python or polars
            raise NearfitError(
                f"{name} is not a readable {program} file ({str(error)[:200]}). "
                "Copy it again, or save it as CSV."
            ) from None

    _, facts = read(metadataonly=True)
    block_rows = BLOCK_CELLS // max(facts.number_columns, 1) + 1

    def blocks() -> Iterator[Block]:
        done, is_last = 0, False
        while not is_last:
            cells, _ = read(row_offset=done, row_limit=block_rows)
            cells = cells.with_columns(pl.col(pl.String).replace("", None))  # their only missing text
            first, done, is_last = done, done + len(cells), len(cells) < block_rows
            if len(cells) or not first:
                yield Block(cells, np.arange(first, done), done / max(facts.number_rows or 0, done, 1))

    ordinal = frozenset(column for column, measure in facts.variable_measure.items() if measure == "ordinal")
    return Source(name, blocks, "row", has_types=True, labels=facts.variable_value_labels, ordinal=ordinal)
