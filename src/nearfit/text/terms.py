"""The terms of a text: its words, its pairs of words, and its runs of 3 to 5 characters.

Text is first *folded*, so that case and Unicode form make no difference. A word is then a stretch of letters,
digits and their marks, or one symbol such as an emoji. Its runs include the space on each side of it:

    "Red ale"   words: red, ale    pair: red ale    runs: " re", "red", "ed ", " red", "red ", " red ", ...

In a script that puts no spaces between words, such as Chinese or Thai, each character counts as a word, and
the runs are those of the whole stretch.

A term is known only by a hash of 63 bits, which is odd for a run and even for a word or a pair. Saved models
hold these hashes, so nothing that decides them may change.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from nearfit.arrays import Codes, Ints
from nearfit.runtime.compiling import as_int, inlined, kernel, shared
from nearfit.runtime.threads import each

R = TypeVar("R")

LONGEST_CELL = 1_000_000  # characters
SEPARATOR, LETTER, SYMBOL, UNSPACED = 1, 2, 3, 4  # the classes of characters

# Thai and Lao, Tibetan, Myanmar, Khmer, kana, and the Chinese characters.
_UNSPACED_SCRIPTS = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
)
_UNSPACED = re.compile(f"[{_UNSPACED_SCRIPTS}]")
_UNSPACED_PHRASE = re.compile(f"[{_UNSPACED_SCRIPTS}]{{4}}")
_LETTER, _BREAK = re.compile(r"[^\W\d_]"), re.compile(r"[\s,;|]")
_SHORTEST_RUN, _LONGEST_RUN = 3, 5
_TERMS_PER_CHARACTER = 5  # at most: a word, a pair and three runs
_BLOCK_CHARACTERS = 2**17
_SPACE = 32
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which spreads bits well
_EMPTY_TERM = 0  # the only term of a text that has no word

_classes = np.zeros(0x110000, np.uint8)  # of each code point, or 0 until it is first met


class TermCounts(NamedTuple):
    """The distinct terms of some texts. Text i has those from `starts[i]` up to `starts[i + 1]`."""

    starts: Ints
    hashes: Ints
    counts: Codes


class Occurrences(NamedTuple):
    """Every occurrence of a term in one text, with the characters that it spans."""

    hashes: Ints
    firsts: Codes
    ends: Codes

    @classmethod
    def room_for(cls, n_characters: int) -> "Occurrences":
        size = _TERMS_PER_CHARACTER * n_characters + 1
        return cls(np.empty(size, np.int64), np.empty(size, np.int32), np.empty(size, np.int32))


def folded(text: str) -> str:
    """Return the text in the one case and Unicode form in which texts are compared."""
    if text.isascii():
        return text.lower()
    lower = unicodedata.normalize("NFKC", text).casefold()
    # Turkish has an i with a dot and one without, and which of them a capital I stands for is unknown.
    return unicodedata.normalize("NFKC", lower.replace("\u0131", "i").replace("i\u0307", "i"))


def has_several_words(text: str) -> bool:
    """Return whether a text is a phrase or a list. A code is neither, and nor is "Order 1207"."""
    first = _LETTER.search(text)
    gap = first and _BREAK.search(text, first.end())
    return bool((gap and _LETTER.search(text, gap.end())) or _UNSPACED_PHRASE.search(text))


def characters_of(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the code point and the class of each character."""
    points = np.frombuffer(bytearray(text, "utf-32-le", "surrogatepass"), np.uint32)
    classes = _classes.take(points)
    if classes.all():
        return points, classes
    for point in np.unique(points[classes == 0]).tolist():
        _classes[point] = _class_of(chr(point))
    return points, _classes.take(points)


def _class_of(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] in "LNM":
        return UNSPACED if _UNSPACED.match(character) else LETTER
    return SYMBOL if category in ("So", "Sc") or character in "!?%+" else SEPARATOR


def in_blocks(work: Callable[[slice], R], texts: Sequence[str]) -> list[R]:
    """Call `work`, on several threads, with slices of the texts that are small enough for the cache."""
    ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    cuts = np.flatnonzero(np.diff(ends // _BLOCK_CHARACTERS)) + 1
    return each(work, [slice(*limits) for limits in pairwise([0, *cuts.tolist(), len(texts)])])


def count_terms(texts: Sequence[str]) -> TermCounts:
    """Fold some texts, and count the terms of each, in the order in which they first occur."""
    texts = list(map(folded, texts))
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    points, classes = characters_of("".join(texts))
    scratch = Occurrences.room_for(int(lengths.max(initial=0)))
    slots = np.empty(4 * len(scratch.hashes), np.int64)
    most = _TERMS_PER_CHARACTER * len(points) + len(texts)
    out = TermCounts(np.zeros(len(texts) + 1, np.int64), np.empty(most, np.int64), np.empty(most, np.int32))
    _count(points, classes, lengths, scratch, slots, out)
    return TermCounts(out.starts, out.hashes[: out.starts[-1]], out.counts[: out.starts[-1]])


def occurrences(text: str) -> Occurrences:
    """Find every term of one text, which must be folded already."""
    out = Occurrences.room_for(len(text))
    count = _list_terms(*characters_of(text), out)
    return Occurrences(out.hashes[:count], out.firsts[:count], out.ends[:count])


@kernel
def _list_terms(points: np.ndarray, classes: np.ndarray, out: Occurrences) -> int:
    return _find_terms(points, classes, out)


@kernel
def _count(
    points: np.ndarray, classes: np.ndarray, lengths: Ints, found: Occurrences, slots: Ints, out: TermCounts
) -> None:
    first, size = 0, 0
    for i in range(len(lengths)):
        end = first + lengths[i]
        n_found = _find_terms(points[first:end], classes[first:end], found)
        first = end

        # A hash table, at most half full, leads from each term to its place in the answer.
        n_slots = 2
        while n_slots < 2 * n_found:
            n_slots *= 2
        for slot in range(n_slots):
            slots[slot] = -1
        for term in found.hashes[:n_found]:
            slot = (term >> 8) & (n_slots - 1)
            while slots[slot] >= 0 and out.hashes[slots[slot]] != term:
                slot = (slot + 1) & (n_slots - 1)
            if slots[slot] < 0:
                slots[slot] = size
                out.hashes[size] = term
                out.counts[size] = 0
                size += 1
            out.counts[slots[slot]] += 1
        out.starts[i + 1] = size


@shared
def _find_terms(points: np.ndarray, classes: np.ndarray, out: Occurrences) -> int:
    """Write down every term of one text, and return their number."""
    count = as_int(0)
    last_word, last_first = 0, -1
    end = 0
    while end < len(points):
        # The next stretch of characters of one class.
        first, kind = end, classes[end]
        end += 1
        if kind == SEPARATOR:
            continue
        while end < len(points) and classes[end] == kind and kind != SYMBOL:
            end += 1

        word_length = end - first if kind == LETTER else 1
        for at in range(first, end, word_length):
            word = as_int(1)
            for i in range(at, at + word_length):
                word = _extended(word, as_int(points[i]))
            count = _note(out, count, _finished(word), at, at + word_length)
            if last_first >= 0:
                pair = _extended(_finished(last_word), word)
                count = _note(out, count, _finished(pair), last_first, at + word_length)
            last_word, last_first = word, at

        margin = as_int(kind == LETTER)  # for the space on each side
        for at in range(first - margin, end + margin - _SHORTEST_RUN + 1):
            run = as_int(2)
            for i in range(at, min(at + _LONGEST_RUN, end + margin)):
                run = _extended(run, as_int(points[i]) if first <= i < end else as_int(_SPACE))
                if i - at + 1 >= _SHORTEST_RUN:
                    count = _note(out, count, _finished(run) | 1, max(at, first), min(i + 1, end))
    return count or _note(out, count, as_int(_EMPTY_TERM), count, count)


@inlined
def _extended(state: int, value: int) -> int:
    # Unsigned, because the compiler takes a signed sum never to overflow, and would fold these to a constant.
    mixed = (np.uint64(state) + np.uint64(value)) * _MULTIPLIER
    return as_int(mixed ^ (mixed >> np.uint64(32)))


@inlined
def _finished(state: int) -> int:
    """Return an even hash that is not negative."""
    return _extended(state, as_int(0)) & 0x7FFFFFFFFFFFFFFE


@inlined
def _note(out: Occurrences, count: int, term: int, first: int, end: int) -> int:
    out.hashes[count] = term
    out.firsts[count] = first
    out.ends[count] = end
    return count + 1
