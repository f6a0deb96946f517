from html.parser import HTMLParser

import pytest


class Page(HTMLParser):
    """A page's tags, its text, and the pieces of text in each cell of each row of its tables."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.rows, self._cell = [], "", [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag in ("tr", "dt"):
            self.rows.append([])
        if tag in ("th", "td", "dt", "dd"):
            self.rows[-1].append(cell := [])
            self._cell = cell
        if tag == "span":
            self._cell.append("")

    def handle_endtag(self, tag):
        if tag in ("tr", "dd"):
            self._cell = []

    def handle_data(self, text):
        self.text += text
        if text.strip():
            self._cell[-1:] = ["".join([*self._cell[-1:], text.strip()])]


@pytest.fixture
def read_page():
    return Page
