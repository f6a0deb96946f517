"""Names and levels that people mean as one, though they are written differently."""

import re
import unicodedata
import warnings

import polars as pl

_WORD_BREAK = re.compile(r"(?<!\d)[\s._]+|[\s._]+(?!\d)")
_MAX_LEVELS = 1000
_RARITY = 4


def spelling(text: str) -> str:
    """What `Body mass`, `body_mass` and R's `body.mass` have in common. `x1.5` stays apart from `x15`."""
    return _WORD_BREAK.sub("", unicodedata.normalize("NFKC", text)).casefold()


def warn_of_stray_spellings(text: pl.Series, file_name: str) -> None:
    """A rare `good` among many `Good` is probably a slip. They are not merged, because `mW` is not `MW`."""
    counts = text.drop_nulls().alias("level").value_counts()
    usual: dict[str, tuple[str, int]] = {}
    if len(counts) > _MAX_LEVELS:
        return
    for level, count in counts.sort("count", "level", descending=True).iter_rows():
        other, other_count = usual.setdefault(spelling(level), (level, count))
        if other_count >= _RARITY * count:
            warnings.warn(
                f"{file_name}: column {text.name!r} has both {other[:60]!r} and {level[:60]!r}, which count "
                "as different levels. If they are one, spell them alike.",
                stacklevel=1,
            )
            return
