"""What results have in common: they print well in a terminal and in Jupyter, and they turn into JSON."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from nearfit.options import Frame
from nearfit.presentation.notebook import as_html
from nearfit.tables.frames import to_frame
from nearfit.tables.printout import Printout, as_text
from nearfit.tables.table import Library


class Result(ABC):
    """A result that prints well and turns into JSON.

    A subclass gives its printout and its facts. If it is a dataclass, it must pass `repr=False`.
    """

    @abstractmethod
    def _printout(self) -> Printout:
        """Describe the lines and tables that a terminal and a notebook both show."""

    @abstractmethod
    def _facts(self) -> Mapping[str, Any]:
        """Return the facts, which may hold arrays, NumPy's scalars and NaN."""

    def to_dict(self) -> dict[str, Any]:
        """Give the facts as values that strict JSON can hold: a number that is not finite becomes None.

        Examples
        --------
        >>> nf.knn("mpg ~ wt", "examples/mtcars.csv", k=3).to_dict()["k"]
        3
        """
        return json_safe(self._facts())

    def __repr__(self) -> str:
        return as_text(self._printout())

    def _repr_html_(self) -> str:
        return as_html(self._printout())


class TableResult(Result):
    """A result that is one table, with a printout of its own."""

    def __init__(self, columns: Mapping[str, Any], printout: Printout, library: Library) -> None:
        self._columns = columns
        self._printed = printout
        self._library = library

    def table(self) -> Frame:
        """Give the numbers, in the dataframe library that the data came in.

        Examples
        --------
        >>> len(nf.lm("mpg ~ wt", "examples/mtcars.csv").anova().table())
        2
        """
        return to_frame(self._columns, self._library)

    def __getitem__(self, column: str) -> Any:
        return self.table()[column]

    def _printout(self) -> Printout:
        return self._printed

    def _facts(self) -> Mapping[str, Any]:
        return {"rows": records(self._columns)}


class Page:
    """A self-contained HTML page. A notebook shows its content in the notebook's own colours.

    Attributes
    ----------
    html : str

    Examples
    --------
    >>> nf.knn("mpg ~ wt", "examples/mtcars.csv", k=3).sheet({"wt": 3}).html[:15]
    '<!doctype html>'
    """

    def __init__(self, text: str, for_notebook: str) -> None:
        self.html = text
        self._for_notebook = for_notebook

    def __repr__(self) -> str:
        return "<An HTML page. A notebook shows it, and .html has its text.>"

    def _repr_html_(self) -> str:
        return self._for_notebook


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Convert a table of columns to a list of rows."""
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def json_safe(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, bool | int | float | str | None) else str(value)
