"""A printout as HTML for a notebook.

Every style is on its own element, so none can reach the rest of the notebook, and none names a colour or a
font, so the notebook's theme shows through. Where styles are stripped, plain tables remain.
"""

import html
from collections.abc import Sequence
from itertools import groupby

from nearfit.tables.formatting import harmless
from nearfit.tables.printout import Bar, Block, Heading, Legend, Note, PrintedTable, Tabbed

# These classes keep MathJax 2 and 3 from reading a column named $x$ as mathematics.
NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
_LONGEST_BAR = 12  # em


def as_html(printout: Sequence[Block]) -> str:
    """Lay a printout out as sections of lines and tables."""
    sections = [
        _element("div", "\n".join(map(_block, blocks)), "margin: 0 0 0.8em")
        for is_blank, blocks in groupby(printout, lambda block: block == "")
        if not is_blank
    ]
    return "\n".join([f'<div class="nearfit {NO_MATHEMATICS}">', *sections, "</div>"])


def _block(block: Block) -> str:
    match block:
        case PrintedTable():
            return _table(block)
        case Heading(text):
            return _element("div", _element("strong", _escaped(text)))
        case Note(text):
            return _element("div", _escaped(text))
        case Tabbed(phrases):
            return _element("div", " ".join(map(_escaped, phrases)))
        case Legend(text):
            return _element("div", _element("small", _escaped(text)))
        case _:
            return _element("div", _escaped(block))


def _table(table: PrintedTable) -> str:
    head = "\n".join(_heading_row(table, row) for row in table.headings)
    body = "\n".join(_row(table, row, number == table.best) for number, row in enumerate(table.rows))
    parts = (head and _element("thead", head)) + _element("tbody", body)
    style = "width: auto; margin: 0.4em 0 0.7em; border-collapse: collapse"
    shown = _element("div", _element("table", parts, style), "overflow-x: auto")
    return shown + (table.omitted and _block(table.omitted))


def _heading_row(table: PrintedTable, row: Sequence[str]) -> str:
    cells = (
        f'<th scope="col" style="{_cell_style(table, column)}">{_escaped(text)}</th>'
        for column, text in enumerate(row)
    )
    return _element("tr", "".join(cells))


def _row(table: PrintedTable, row: Sequence[str | Bar], is_best: bool) -> str:
    cells = []
    for column, cell in enumerate(row):
        content = _bar(cell) if isinstance(cell, Bar) else _escaped(cell)
        if is_best:
            content = _element("strong", content)
        style = _cell_style(table, column)
        if column == 0 and column in table.left:
            cells.append(f'<th scope="row" style="{style}; font-weight: normal">{content}</th>')
        else:
            cells.append(_element("td", content, style))
    return _element("tr", "".join(cells))


def _cell_style(table: PrintedTable, column: int) -> str:
    # Words may wrap, but a number or an interval stays on one line.
    setting = "text-align: left" if column in table.left else "text-align: right; white-space: nowrap"
    return f"padding: 0.3em 0.7em; {setting}"


def _bar(bar: Bar) -> str:
    width = f"width: {bar.length * _LONGEST_BAR:.2f}em"
    return _element("div", "", f"{width}; border-top: 0.7em solid; opacity: 0.5")


def _element(tag: str, content: str, style: str = "") -> str:
    return f'<{tag} style="{style}">{content}</{tag}>' if style else f"<{tag}>{content}</{tag}>"


def _escaped(text: str) -> str:
    return html.escape(harmless(text))
