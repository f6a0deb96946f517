"""What a user can say about a file that the file does not say for itself."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, TypedDict

from nearfit.errors import bad_value, choose

Decimal = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]


class Options(TypedDict, total=False):
    """The fields of `ReadOptions`, as keywords."""

    separator: str | None
    decimal: Decimal | None
    encoding: str | None
    date_order: DateOrder | None
    sheet: str | int | None
    header_row: int | None
    text: Sequence[str]
    missing: Sequence[str | float]


@dataclass(frozen=True)
class ReadOptions:
    """None leaves the choice to the file. Each field is also a flag: `date_order` is `--date-order`."""

    separator: str | None = None
    decimal: Decimal | None = None
    encoding: str | None = None
    date_order: DateOrder | None = None
    sheet: str | int | None = None  # a name, or a position counted from 1
    header_row: int | None = None  # counted from 1, as editors and spreadsheets do; 0 for no header
    text: Sequence[str] = ()  # columns to read as text, whatever they look like
    missing: Sequence[str] = ()  # more spellings of a missing value

    def __post_init__(self) -> None:
        for name in ("text", "missing"):
            object.__setattr__(self, name, _as_texts(name, getattr(self, name)))
        if self.separator in ("tab", r"\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not _can_separate(self.separator):
            raise bad_value("separator", self.separator, "must be one character, such as ';', or 'tab'.")
        for name, choices in (("decimal", (".", ",")), ("date_order", ("dmy", "mdy"))):
            if getattr(self, name) is not None:
                choose(name, getattr(self, name), dict.fromkeys(choices))
        line = self.header_row
        if line is not None and not (isinstance(line, int) and 0 <= line < 2**31):
            raise bad_value("header_row", line, "must be a line's number from 1, or 0 for no header.")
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


def _can_separate(separator: object) -> bool:
    return isinstance(separator, str) and len(separator.encode()) == 1 and separator not in '"\r\n\0'
