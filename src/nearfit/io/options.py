"""What a user can say about a file that the file does not say for itself."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nearfit.errors import NearfitError, choose

Decimal = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class ReadOptions:
    """None leaves the choice to the file. Each field is also a flag: `date_order` is `--date-order`."""

    separator: str | None = None
    decimal: Decimal | None = None
    encoding: str | None = None
    date_order: DateOrder | None = None
    sheet: str | int | None = None  # a name, or a position counted from 1
    header_row: int | None = None  # counted from 1, as editors and spreadsheets do
    text: Sequence[str] = ()  # columns to read as text, whatever they look like

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", (self.text,) if isinstance(self.text, str) else tuple(self.text))
        if self.separator in ("tab", r"\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not _can_separate(self.separator):
            raise NearfitError(f"separator={self.separator!r} must be one character, such as ';', or 'tab'.")
        for name, choices in (("decimal", (".", ",")), ("date_order", ("dmy", "mdy"))):
            if getattr(self, name) is not None:
                choose(name, getattr(self, name), dict.fromkeys(choices))
        if self.header_row is not None and not (
            isinstance(self.header_row, int) and 1 <= self.header_row < 2**31
        ):
            raise NearfitError(f"header_row={self.header_row!r} must be a line's number, counted from 1.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, TypeError):
            raise NearfitError(
                f"encoding={self.encoding!r} is not known. Usual ones are 'utf-8', 'cp1252' and 'utf-16'."
            ) from None


def option(name: str, value: object = ...) -> str:
    """An option as both Python and the command line spell it, for a message."""
    return f"{name}={'...' if value is ... else repr(value)} (--{name.replace('_', '-')})"


def _can_separate(separator: object) -> bool:
    return isinstance(separator, str) and len(separator.encode()) == 1 and separator not in '"\r\n\0'
