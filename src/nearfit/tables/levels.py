"""One level of a category: how it prints, how it sorts, and which other spellings mean it."""

import datetime as dt
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from string import ascii_lowercase, digits
from typing import Any

import numpy as np

Label = bool | int | float | str

# In text, case matters: Na is an element and Nan is a name.
MISSING_TEXT = ["", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N"]
# Among numbers, dates and logicals these can mean nothing else, in any case.
MISSING_VALUES = [*map(str.lower, MISSING_TEXT), "none", "nat", "n.a.", "-nan", ".", "-", "--", "–", "—"]
LOGICALS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
LOGICALS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)

_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"  # in Unicode's collation order, which R follows
# Each None leaves a place for the other characters of the kind before it.
_ASCII_ORDER = [*map(chr, range(32)), "\x7f", None, *_PUNCTUATION, *digits, None, *ascii_lowercase, None]
# Unicode does not decompose these, but collates them with their plain letters.
_PLAIN_LETTERS = str.maketrans(dict(zip("øłđðħŧı", "olddhti")) | {"æ": "ae", "œ": "oe", "ß": "ss"})


_NUMBER = r"(-?(?:inf|\d+\.?\d*(?:e[+-]\d+)?))"
_INTERVAL = re.compile(rf"([\[(]){_NUMBER}, {_NUMBER}([\])])")


class PrintedLevel(str):
    """The text of a level that is some other object, such as an interval from `pd.cut`.

    Models and their files work with the text. Answers in Python give the `value` back.
    """

    value: Any


def as_label(value: Any) -> Label:
    """Return the label that stands for a category's value."""
    if isinstance(value, Label):
        return value
    label = PrintedLevel(value)
    label.value = value
    return label


def level_value(level: Label | None) -> Any:
    """Return the user's own value for a level, which undoes `as_label`."""
    return level.value if isinstance(level, PrintedLevel) else level


def level_values(levels: Sequence[Label | None]) -> np.ndarray:
    """Return the user's own values for some levels, in an array of objects."""
    return np.fromiter(map(level_value, levels), object, len(levels))


def level_order(level: Label) -> tuple:
    """Sort as R does in an English locale: numbers by size, and text as `a A b B`."""
    if not isinstance(level, str):
        return (0, level)
    letters = unicodedata.normalize("NFD", level)
    return (1, _plain_key(letters), letters.lower(), letters.swapcase())


def in_level_order(levels: Sequence[Label]) -> list[int]:
    """Return the positions of the levels as `level_order` sorts them, quickly even for a million texts."""
    if not all(isinstance(level, str) for level in levels):
        return sorted(range(len(levels)), key=lambda i: level_order(levels[i]))
    keys = [_plain_key(unicodedata.normalize("NFD", str(level))) for level in levels]
    order: list[int] = []
    for _, alike in groupby(sorted(range(len(keys)), key=keys.__getitem__), keys.__getitem__):
        tied = list(alike)
        order += tied if len(tied) == 1 else sorted(tied, key=lambda i: level_order(levels[i]))
    return order


def _plain_key(letters: str) -> str:
    """Return a string that sorts as decomposed text does, but for its case and its accents."""
    return letters.lower().translate(_SORT_KEYS)


class _SortKeys(dict[int, str]):
    """This table for `str.translate` gives each character a key: symbols, punctuation, digits, then letters.

    An ASCII character's key is its rank, which keeps translating quick. Any other follows those of its kind.
    """

    def __missing__(self, point: int) -> str:
        character = chr(point)
        if character in _ASCII_ORDER:
            key = chr(_ASCII_ORDER.index(character))
        elif unicodedata.combining(character):
            key = ""
        elif point in _PLAIN_LETTERS:
            key = character.translate(_PLAIN_LETTERS).translate(self)
        else:
            last_of_kind = "z" if character.isalpha() else "9" if character.isalnum() else "\x7f"
            key = chr(_ASCII_ORDER.index(last_of_kind) + 1) + character
        self[point] = key
        return key


_SORT_KEYS = _SortKeys()


def level_text(level: Label) -> str:
    """Write a level as R prints it, which is also how levels of different types are matched."""
    if isinstance(level, bool):
        return "TRUE" if level else "FALSE"
    if isinstance(level, float):
        return str(int(level)) if level.is_integer() and abs(level) < 2**63 else f"{level:.15g}"
    return str(level)


def match_levels(new: Sequence[Label], known: Sequence[Label]) -> list[int | None]:
    """Find each new level's position among the known: that of its equal, or of the only one that means the
    same.

    Files, pandas and Dask type one column differently, so `True` may come back as `"yes"`, and 1 as `"1.0"`.
    """
    lookups = known if isinstance(known, KnownLevels) else KnownLevels(known)
    exact = lookups.exact
    positions = [exact.get(level, exact.get(level_text(level))) for level in new]
    if None not in positions:
        return positions
    meaning, alike = lookups.by_meaning(frozenset(map(type, new)))
    return [alike.get(meaning(level)) if found is None else found for level, found in zip(new, positions)]


class KnownLevels(tuple[Label, ...]):
    """These levels keep the lookups that `match_levels` builds, which takes seconds for a million of them."""

    @cached_property
    def exact(self) -> dict[Label, int]:
        """This gives the position of each level, and of its text."""
        positions: dict[Label, int] = {level_text(level): position for position, level in enumerate(self)}
        return positions | {level: position for position, level in enumerate(self)}

    def by_meaning(self, new_types: frozenset[type]) -> tuple[Callable[[Label], Hashable], dict]:
        """Return what a level means beside those of these types, and the position of each sole meaning."""
        lookups = vars(self).setdefault("lookups", {})
        if new_types not in lookups:
            meaning = _meaning_among(set(new_types), {*map(type, self)})
            meanings = list(map(meaning, self))
            counts = Counter(meanings)
            alike = {each: position for position, each in enumerate(meanings) if counts[each] == 1}
            lookups[new_types] = meaning, alike
        return lookups[new_types]

    def __reduce__(self) -> tuple:
        return KnownLevels, (tuple(self),)  # without the lookups


def _meaning_among(new: set[type], known: set[type]) -> Callable[[Label], Hashable]:
    """Choose a function under which levels of these types that mean the same are equal.

    Text is parsed only against another type: between two texts, `01` is not `1`, nor `y` `yes`.
    """
    types = new | known
    if bool in types:
        return lambda level: LOGICALS.get(level_text(level).strip().lower(), level)
    if float in new:  # which may be long integers, rounded
        return lambda level: _as_number(level, float)
    return (lambda level: _as_number(level, int)) if types & {int, float} else _as_text


def _as_number(level: Label, whole: Callable[[str], Label]) -> str:
    text = level_text(level).strip().replace(",", ".")
    for parse in (whole, float):
        with suppress(ValueError):
            return level_text(parse(text))
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def _as_text(level: Label) -> Hashable:
    """Tidy a text level as a file's reader does. A date is the same with or without its midnight."""
    text = unicodedata.normalize("NFC", str(level)).replace("\u00a0", " ").strip()
    if text[4:5] == text[7:8] == "-":
        with suppress(ValueError):
            return dt.datetime.fromisoformat(text)
    if interval := _INTERVAL.fullmatch(text):  # beside a gap, pandas turns (0, 5] into (0.0, 5.0]
        opening, low, high, closing = interval.groups()
        return opening, float(low), float(high), closing
    return text
