"""Naming the words that weigh most in a text's score, for `reasons` and the sheet."""

from collections.abc import Sequence
from typing import NamedTuple

from nearfit.arrays import Ints
from nearfit.data.encoder import Encoder, source_columns, term_label
from nearfit.models.text_scores import weighty_words
from nearfit.tables.columns import AnyColumn, as_categories, level_text

_LONGEST_WORD = 24
_SLIGHT = 0.15  # of the weightiest word's part; a word with less is not named


class Wording(NamedTuple):
    """This names the words that raise or lower one target, or the odds of one class."""

    encoder: Encoder
    output: int

    def has_words(self, names: Sequence[str]) -> bool:
        """Say whether these columns are a text that the model has scores for."""
        return self._label(names) is not None

    def words(self, names: Sequence[str], text: str, other: str = "", count: int = 4) -> str:
        """Write words as in "superb (+), slow (−)": those of `text`, or of its difference from an `other`.

        A word that counts because only the other text has it is written as in "no “slow” (+)".
        """
        label = self._label(names)
        found = [] if label is None else weighty_words(self.encoder, label, text, other, self.output)[:count]
        phrases = []
        for word, part, is_own in found:
            if abs(part) >= _SLIGHT * abs(found[0].part):
                shown = word if len(word) <= _LONGEST_WORD else word[: _LONGEST_WORD - 1] + "…"
                phrases.append(f"{shown if is_own else f'no “{shown}”'} ({'+' if part > 0 else '−'})")
        return ", ".join(phrases)

    def _label(self, names: Sequence[str]) -> str | None:
        scored = {scorer.label for scorer in self.encoder.scorers}
        terms = (term for term in self.encoder.terms if term_label(term) in scored)
        return next((term_label(term) for term in terms if source_columns([term]) == tuple(names)), None)


def texts_at(column: AnyColumn, rows: Ints) -> list[str]:
    """Return some cells' whole texts. That of a missing cell is empty."""
    cells = as_categories(column.take(rows))
    return [
        "" if is_missing else level_text(cells.levels[code])
        for code, is_missing in zip(cells.codes, cells.missing)
    ]
