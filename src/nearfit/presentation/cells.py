"""Users' values as text, for the tables and pages that mix columns of every kind."""

from nearfit.tables.columns import CALENDAR, AnyColumn, Column, as_categories, level_text


def cell_texts(column: AnyColumn) -> list[str | None]:
    """Write each cell in full, or give None for one that is missing or a vector.

    A moment at midnight is written as its date, since that is how most libraries hold dates.
    """
    if not isinstance(column, Column):
        return [None] * len(column)
    found = as_categories(column).without_empty_levels()
    texts = [level_text(level) for level in found.levels]
    if column.kind in CALENDAR:
        texts = [text.removesuffix("T00:00:00").replace("T", " ") for text in texts]
    return [None if code < 0 else texts[code] for code in found.codes.tolist()]
