"""One level of a category: how it prints, how it sorts, and which other spellings mean it."""

import datetime as dt
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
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
    plain = [c for c in letters.lower().translate(_PLAIN_LETTERS) if not unicodedata.combining(c)]
    return (
        1,
        [(c.isalpha(), c.isalnum(), _PUNCTUATION.find(c), c) for c in plain],
        letters.lower(),
        letters.swapcase(),
    )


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
