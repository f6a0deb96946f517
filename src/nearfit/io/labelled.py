"""The files of Stata, SPSS and SAS, whose numbers may stand for labels."""

import pickle
import re
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import polars as pl

from nearfit.errors import NearfitError
from nearfit.io import readstat_script
from nearfit.io.source import Block, Source
from nearfit.tables.levels import Label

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
    if not find_spec("pyreadstat"):
        raise NearfitError(
            f'{name} is a {program} file, which needs pyreadstat: pip install "nearfit[formats]".'
        )
    arguments = [str(file), suffix, str(BLOCK_CELLS), *([encoding] if encoding else [])]
    labels, ordinal = dict[str, Mapping[Label, str]](), set[str]()  # known once there is a block

    def blocks() -> Iterator[Block]:
        with closing(_script_output(arguments, f"{name} is not a readable {program} file")) as output:
            found_labels, found_ordinal, n_rows = next(output)
            labels.update(found_labels)
            ordinal.update(found_ordinal)
            done = 0
            for cells in output:
                first, done = done, done + len(cells)
                cells = cells.with_columns(pl.col(pl.String).replace("", None))  # their only missing text
                yield Block(cells, np.arange(first, done), done / max(n_rows, done, 1))

    return Source(name, blocks, "row", has_types=True, labels=labels, ordinal=ordinal)


def _script_output(arguments: Sequence[str], refusal: str) -> Generator[Any]:
    command = [sys.executable, "-P", readstat_script.__file__, *arguments]  # -P: this folder has a numbers.py
    with TemporaryFile() as errors, Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=errors) as script:
        assert script.stdout is not None
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(script.stdout)
        if script.wait():
            errors.seek(0)
            cause = errors.read().decode(errors="replace").strip().rpartition("\n")[2].partition(": ")[2]
            raise NearfitError(
                f"{refusal} ({cause[:200] or 'it is damaged'}). Copy it again, or save it as CSV."
            )
