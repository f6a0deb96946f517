"""This module reads the files of Stata, SPSS and SAS.

Their columns hold only numbers and text. A number may stand for a label, and a column's display format says
whether it counts days, seconds or the like from the start of the program's calendar.
"""

import codecs
import datetime as dt
import pickle
import re
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearfit.errors import NearfitError, typed
from nearfit.io import readstat_script
from nearfit.io.dates import durations_as_text
from nearfit.io.source import Block, Source
from nearfit.tables.columns import SECONDS_PER_DAY, Kind
from nearfit.tables.levels import Label

BLOCK_CELLS = 2**22

# How each file starts, its program, and pyreadstat's name for it.
_FORMATS = {
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": ("Stata", "dta"),
    rb"\$FL[23]@\(#\)": ("SPSS", "sav"),
    rb"(?s:.{40})ASCII SPSS PORT FILE": ("SPSS", "por"),
    rb"\x00{12}\xc2\xea\x81\x60": ("SAS", "sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS", "xport"),
}
START = re.compile(b"|".join(_FORMATS))


class _Clock(NamedTuple):
    """A clock says what the numbers of a column with a date or time format count."""

    kind: str  # date, datetime, duration, time, or elapsed for a time of day that may pass 24 hours
    seconds: float = 1  # in one step
    steps_per_year: int = 0  # in place of `seconds`, for weeks, months and the like


_EPOCHS = {
    "SPSS": dt.datetime(1582, 10, 14),
    "SAS": dt.datetime(1960, 1, 1),
    "Stata": dt.datetime(1960, 1, 1),
}
_SAS_DATES = (
    "DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDAT[EX]|WEEKDAY|WEEK[UVW]|WORDDAT[EX]|YEAR"
    "|YYMON|(MMDDYY|DDMMYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(IS|E|B)8601DA|NLDATE[A-Z]*|EURDF(DD|DE|MY)"
)
_SAS_DATETIMES = "DATETIME|DATEAMPM|MDYAMPM|(IS|E|B)8601D[TNZX]|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*"
_WIDTH = r"\d*(\.\d*)?"
# The first pattern that matches the whole of a column's format gives its clock.
_CLOCKS = {
    "SPSS": {
        f"([AEJS]?DATE|QYR|MOYR|WKYR){_WIDTH}": _Clock("date"),
        f"(DATETIME|YMDHMS){_WIDTH}": _Clock("datetime"),
        f"TIME{_WIDTH}": _Clock("elapsed"),
        f"[DM]TIME{_WIDTH}": _Clock("duration"),
    },
    "SAS": {
        f"({_SAS_DATES}){_WIDTH}": _Clock("date", SECONDS_PER_DAY),
        f"({_SAS_DATETIMES}){_WIDTH}": _Clock("datetime"),
        f"(TIME|HHMM|(IS|E|B)8601TM){_WIDTH}": _Clock("elapsed"),
        f"(TOD|TIMEAMPM){_WIDTH}": _Clock("time"),
        f"(MMSS|HOUR){_WIDTH}": _Clock("duration"),
    },
    "Stata": {
        "%-?t[cC][Hh]{2}:MM[:Ss.]*(_?[aApP][mM])?": _Clock("time", 0.001),
        "%-?t[cC].*": _Clock("datetime", 0.001),
        "%-?t?d.*": _Clock("date", SECONDS_PER_DAY),
        "%-?tw.*": _Clock("date", steps_per_year=52),
        "%-?tm.*": _Clock("date", steps_per_year=12),
        "%-?tq.*": _Clock("date", steps_per_year=4),
        "%-?th.*": _Clock("date", steps_per_year=2),
    },
}
# These are given as text, like `30:00:00`, because only the whole column shows whether it fits in a day.
_KINDS_OF_TEXT: dict[str, Kind | None] = {"elapsed": None, "duration": "duration"}
_ICONV_NAMES = {"mac-roman": "macintosh", "utf-8-sig": "utf-8"}


def open_labelled(file: Path, name: str, start: bytes, encoding: str | None) -> Source:
    """Return the source of a file whose first bytes, `start`, match `START`."""
    program, suffix = next(found for mark, found in _FORMATS.items() if re.match(mark, start))
    if not find_spec("pyreadstat"):
        raise NearfitError(
            f'{name} is a {program} file, which needs pyreadstat: pip install "nearfit[formats]".'
        )
    arguments = [str(file), suffix, str(BLOCK_CELLS)]
    if encoding and suffix != "por":  # a portable file brings its own table of characters
        arguments.append(_iconv_name(encoding))
    # These are filled in before the first block is yielded.
    labels: dict[str, Mapping[Label, str]] = {}
    ordinal: set[str] = set()
    declared: dict[str, Kind | None] = {}

    def blocks() -> Iterator[Block]:
        with closing(_script_output(arguments, name, program)) as output:
            facts = next(output)
            clocks = _clocks_of(facts["formats"], program)
            labels.update({column: each for column, each in facts["labels"].items() if column not in clocks})
            ordinal.update(facts["ordinal"])
            for column, clock in clocks.items():
                if clock.kind in _KINDS_OF_TEXT:
                    declared[column] = _KINDS_OF_TEXT[clock.kind]
            n_done = 0
            for cells in output:
                cells = cells.with_columns(pl.col(pl.String).replace("", None))  # their only missing text
                cells = cells.with_columns(
                    _converted(cells[column], clock, _EPOCHS[program]) for column, clock in clocks.items()
                )
                rows = np.arange(n_done, n_done + len(cells))
                n_done += len(cells)
                yield Block(cells, rows, n_done / max(facts["n_rows"], n_done, 1))

    return Source(name, blocks, "row", has_types=True, labels=labels, ordinal=ordinal, declared=declared)


def _iconv_name(encoding: str) -> str:
    """Return the name by which ReadStat knows one of Python's encodings, as `iso-8859-1` for `latin-1`."""
    name = codecs.lookup(encoding).name.replace("_", "-").replace("iso8859", "iso-8859")
    return _ICONV_NAMES.get(name, name)


def _clocks_of(formats: Mapping[str, str | None], program: str) -> dict[str, _Clock]:
    clocks: dict[str, _Clock] = {}
    for pattern, clock in _CLOCKS[program].items():
        for column, display_format in formats.items():
            if re.fullmatch(pattern, display_format or ""):
                clocks.setdefault(column, clock)
    return clocks


def _converted(counts: pl.Series, clock: _Clock, epoch: dt.datetime) -> pl.Series:
    """Return the dates or times that a column's numbers stand for."""
    if counts.dtype == pl.String:
        return counts
    counts = counts.cast(pl.Float64)
    if clock.steps_per_year:
        return _period_starts(counts, clock.steps_per_year, epoch.year)
    microseconds = (counts * clock.seconds * 1e6).round().cast(pl.Int64, strict=False)
    if clock.kind == "time":
        return (microseconds % (SECONDS_PER_DAY * 10**6) * 1000).cast(pl.Time)
    durations = microseconds.cast(pl.Duration("us"))
    if clock.kind in _KINDS_OF_TEXT:
        return durations_as_text(durations)
    moments = pl.select(pl.lit(durations) + epoch).to_series().alias(counts.name)
    return moments.dt.date() if clock.kind == "date" else moments


def _period_starts(counts: pl.Series, steps_per_year: int, first_year: int) -> pl.Series:
    """Return the first day of each of Stata's weeks, months, quarters or half-years."""
    steps = pl.lit(counts).cast(pl.Int32, strict=False)
    year = first_year + steps // steps_per_year
    step_in_year = steps % steps_per_year
    if steps_per_year > 12:  # Stata's weeks start anew on 1 January
        starts = pl.date(year, 1, 1) + pl.duration(weeks=step_in_year)
    else:
        starts = pl.date(year, 1 + step_in_year * (12 // steps_per_year), 1)
    return pl.select(starts.alias(counts.name)).to_series()


def _script_output(arguments: Sequence[str], name: str, program: str) -> Generator[Any]:
    """Run the script that reads the file, and yield each object that it pickles."""
    command = [sys.executable, "-P", readstat_script.__file__, *arguments]  # -P: this folder has a numbers.py
    with TemporaryFile() as errors, Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=errors) as script:
        assert script.stdout is not None
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(script.stdout)
        if not script.wait():
            return
        errors.seek(0)
        last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    cause = last_line.partition(": ")[2][:200] or "it is damaged"
    if re.search("encoding|character set|codec", cause):
        raise NearfitError(
            f"The text in {name} cannot be decoded ({cause}). "
            f"Name the encoding that it was saved in, such as {typed('encoding', 'cp1252')}.",
            option="encoding",
        )
    raise NearfitError(
        f"{name} is not a readable {program} file ({cause}). Copy it again, or save it as CSV."
    )
