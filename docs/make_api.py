"""Writes api.md from the docstrings, so that each public name is described once. Run it with `make docs`."""

import inspect
from functools import cached_property
from pathlib import Path

import nearfit as nf
from nearfit.api.model import KNNModel

PAGE = Path(__file__).with_name("api.md")
HEAD = """# The Python API

<!-- Made by make_api.py from the docstrings. -->

`help(nf.knn)`, and the same for any name below, gives its parameters and an example.

- Data is a pandas, polars or Arrow table, a dict of columns or a file's path.
- New data is matched by column name.
- Tables come back in your dataframe library, or in polars for a path or a dict.
- Rows are numbered from 0 by their position in the table that you passed, dropped rows included.
- Dates and times with a zone count in UTC.
- Nothing that you pass is changed, and changing it later does not change the model.
- Results print well, and `.to_dict()` is ready for JSON.
- `.plot(path)` returns a matplotlib figure, and saves it.
"""


def row(name, value):
    """The first sentence of its docstring."""
    documented = value.func if isinstance(value, cached_property) else value
    summary = inspect.getdoc(documented).split("\n\n")[0].replace("\n", " ").split(". ")[0].rstrip(".")
    return f"| `{name}` | {summary}. |"


def table(title, members):
    return "\n".join(
        [f"## {title}", "", "| Name | Summary |", "|---|---|", *(row(*each) for each in members), ""]
    )


def members_of(kind):
    """Its own public members, and then those of the class that it extends."""
    members = vars(kind) | vars(kind.__base__)
    return [(name, value) for name, value in members.items() if not name.startswith("_")]


def page():
    names = [(f"nf.{name}", getattr(nf, name)) for name in nf.__all__]
    return "\n".join(
        [HEAD, table("The package", names), table("A nearest-neighbour model", members_of(KNNModel))]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
