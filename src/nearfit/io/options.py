"""The reading options hold what a user can say about a file that the file does not say for itself."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, TypedDict

from nearfit.errors import bad_value, choose, typed

Decimal = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

MAX_LINE_NUMBER = 2**53


class Options(TypedDict, total=False):
    """These are the fields of `ReadOptions`, as the keywords of `read_table`."""

    separator: str | None
    decimal: Decimal | None
    encoding: str | None
    date_order: DateOrder | None
    sheet: str | int | None
    header_row: int | None
    skip_rows: int | Iterable[int | range] | None
    text: Sequence[str]
    missing: Sequence[str | float]
    flags: Sequence[str]


@dataclass(frozen=True)
class ReadOptions:
    """The options say how to read a file. An option that is None leaves the choice to the file."""

    separator: str | None = None
    decimal: Decimal | None = None
    encoding: str | None = None
    date_order: DateOrder | None = None
    sheet: str | int | None = None  # a name, or a position counted from 1
    header_row: int | None = None  # counted from 1, as editors and spreadsheets do; 0 for no header
    skip_rows: Sequence[range] = ()  # lines counted as `header_row` is, or from -1 at the end
    text: Sequence[str] = ()  # columns to read as text, whatever they look like
    missing: Sequence[str] = ()  # more spellings of a missing value
    flags: Sequence[str] = ()  # marks to drop from behind numbers, such as the b of `810 b`

    def __post_init__(self) -> None:
        for name in ("text", "missing", "flags"):
            object.__setattr__(self, name, _as_texts(name, getattr(self, name)))
        object.__setattr__(self, "skip_rows", _as_line_ranges(self.skip_rows))
        if self.separator in ("tab", r"\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not _can_separate(self.separator):
            raise bad_value("separator", self.separator, "must be one character, such as ';', or 'tab'.")
        for name, choices in (("decimal", (".", ",")), ("date_order", ("dmy", "mdy"))):
            if getattr(self, name) is not None:
                choose(name, getattr(self, name), dict.fromkeys(choices))
        self._check_header_row()
        self._check_encoding()

    def _check_header_row(self) -> None:
        line = self.header_row
        if line is None:
            return
        if not (isinstance(line, int) and 0 <= line < 2**31):
            raise bad_value("header_row", line, "must be a line's number from 1, or 0 for no header.")
        if any(line in skipped for skipped in self.skip_rows):
            raise bad_value("header_row", line, f"is also in {typed('skip_rows')}. Take it out of that list.")

    def _check_encoding(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, TypeError, ValueError):
            usual = "Usual ones are 'utf-8', 'cp1252' and 'utf-16'."
            raise bad_value("encoding", self.encoding, f"is not known. {usual}") from None


def _as_texts(option: str, given: object) -> tuple[str, ...]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(value, str | Real) for value in values):
        raise bad_value(option, given, "must be a list of texts or numbers.")
    return tuple(str(value).strip() for value in values)


def _as_line_ranges(given: object) -> tuple[range, ...]:
    """Return a line's number, a range or a list of them as ranges of consecutive lines."""
    if given is None:
        return ()
    is_list = isinstance(given, Iterable) and not isinstance(given, str | range)
    fault = "must list the numbers of lines, which count from 1, or from -1 at the end."
    ranges = []
    for item in given if is_list else [given]:  # type: ignore[attr-defined]
        if isinstance(item, Integral) and not isinstance(item, bool):
            item = range(int(item), int(item) + 1)
        if not isinstance(item, range) or 0 in item or max(abs(item.start), abs(item.stop)) > MAX_LINE_NUMBER:
            raise bad_value("skip_rows", item, fault)
        if item.step != 1:
            ranges += [range(line, line + 1) for line in item]
        elif item:
            ranges.append(item)
    return tuple(ranges)


def _can_separate(separator: object) -> bool:
    return isinstance(separator, str) and len(separator.encode()) == 1 and separator not in '"\r\n\0'
