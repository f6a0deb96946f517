"""A column's cells as texts, and how an encoded matrix holds a text in one number.

That number is a *fingerprint* of the folded text. So whatever samples rows, finds their copies or moves them
between workers treats a text as it treats any other value. The matrix carries the texts along, for the few
steps that read them.
"""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from hashlib import blake2b
from typing import Any

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError, row_number
from nearfit.tables.columns import MISSING, Categories, Column, Numbers, as_categories, level_text
from nearfit.text.terms import LONGEST_CELL, folded, has_several_words

_FINGERPRINT_BITS = 53  # as many as a float holds


def as_texts(column: Column, label: str) -> Categories:
    """Return the column with strings for levels, each of which some row has. A blank cell is missing."""
    column = as_categories(column).without_empty_levels()
    texts = [level if isinstance(level, str) else level_text(level) for level in column.levels]
    if max(map(len, texts), default=0) > LONGEST_CELL:
        is_long = np.array([*(len(text) > LONGEST_CELL for text in texts), False])[column.codes]
        raise NearfitError(
            f"Column {label!r} has over {LONGEST_CELL:,} characters in row {row_number(is_long.argmax())}, "
            "which is the limit for a text. Shorten that cell, or leave the column out.",
            column=label,
        )
    filled = [code for code, text in enumerate(texts) if text and not text.isspace()]
    column = Categories(column.codes, tuple(texts))
    return column if len(filled) == len(texts) else column.with_levels_at(filled)


def folded_levels(texts: Categories) -> Categories:
    """Merge the levels that differ only in case or Unicode form."""
    code_of: dict[str, int] = {}
    codes = [code_of.setdefault(folded(str(level)).strip(), len(code_of)) for level in texts.levels]
    return Categories(np.array([*codes, MISSING], np.int32)[texts.codes], tuple(code_of))


def strings_of(texts: Categories) -> list[str]:
    """Return the levels and then an empty string, so that any of the column's codes gives its text."""
    return [*texts.levels, ""]  # type: ignore[list-item]


def counted_strings(texts: Categories) -> tuple[list[str], Ints]:
    """Return those strings, and the number of rows that have each."""
    strings = strings_of(texts)
    return strings, np.bincount(texts.codes % len(strings), minlength=len(strings))


def is_phrase(column: Categories) -> Bools:
    """Return which cells hold several words."""
    return _by_level(column, has_several_words)


def is_filled(column: Categories) -> Bools:
    """Return which cells hold more than spaces."""
    return _by_level(column, lambda text: bool(text.strip()))


def _by_level(column: Categories, holds: Callable[[str], bool]) -> Bools:
    column = column.without_empty_levels()
    by_level = [holds(str(level)) for level in column.levels]
    return np.array([*by_level, False])[column.codes]


class Fingerprints(Numbers):
    """A column of texts as the matrix holds it. A blank cell has the fingerprint of the empty text."""

    texts: dict[float, str]

    @classmethod
    def of(cls, texts: Categories) -> "Fingerprints":
        strings = strings_of(texts)
        digests = (blake2b(folded(each).encode(errors="surrogatepass"), digest_size=8) for each in strings)
        hashes = np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8")
        by_level = (hashes >> (64 - _FINGERPRINT_BITS)).astype(np.float64)
        column = cls(by_level[texts.codes])
        vars(column)["texts"] = dict(zip(by_level.tolist(), strings))
        return column


class TextMatrix(np.ndarray):
    """An encoded matrix that knows the texts behind its fingerprints.

    They stay with it when rows are picked, copied, joined, mixed or pickled. Arithmetic gives a plain array.
    """

    texts: dict[float, str]  # by fingerprint

    @classmethod
    def of(cls, matrix: Floats, texts: Iterable[dict[float, str]]) -> "TextMatrix":
        viewed = matrix.view(cls)
        viewed.texts = reduce(operator.or_, texts)
        return viewed

    def column_of_texts(self, column: int) -> Categories:
        """Return one column's texts. A number that is no fingerprint, such as a median, is an empty text."""
        distinct, codes = np.unique(np.asarray(self[:, column]), return_inverse=True)
        return Categories(codes.astype(np.int32), tuple(self.texts.get(key, "") for key in distinct.tolist()))

    def __array_finalize__(self, original: Any) -> None:
        self.texts = getattr(original, "texts", {})

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __array_function__(self, function: Callable, types: Iterable, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        parts = (
            args[1:] if function is np.where else args[0] if function in (np.concatenate, np.vstack) else ()
        )
        texts = [part._own_texts() for part in parts if isinstance(part, TextMatrix)]
        return TextMatrix.of(result, texts) if texts else result

    def __reduce_ex__(self, protocol: Any) -> tuple:
        return TextMatrix.of, (np.asarray(self), [self._own_texts()])

    def _own_texts(self) -> dict[float, str]:
        """Return the texts of these rows, without those of the rows that they were picked from."""
        return {key: self.texts[key] for key in np.unique(np.asarray(self)).tolist() if key in self.texts}
