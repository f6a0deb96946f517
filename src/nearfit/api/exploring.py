"""A first look at a table: `correlations` and `pairs`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from nearfit.api.display import Result
from nearfit.io.inputs import as_table
from nearfit.options import Data, FilePath, Frame
from nearfit.presentation import printouts
from nearfit.tables.frames import to_frame
from nearfit.tables.printout import Printout
from nearfit.tables.table import Table, unique_name
from nearfit.validation.correlations import MAX_COLUMNS, correlate, numeric_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def correlations(data: Data, columns: Sequence[str] | None = None) -> "Correlations":
    """Give Pearson's correlations, each over the rows that have both values.

    Parameters
    ----------
    data : table or path
    columns : list of str, optional
        The default is all the numeric ones.

    Returns
    -------
    Correlations

    Examples
    --------
    >>> nf.correlations("examples/mtcars.csv", ["mpg", "wt"]).matrix[0].round(2)
    array([ 1.  , -0.87])
    """
    return Correlations(as_table(data), columns)


def pairs(
    data: Data,
    columns: Sequence[str] | None = None,
    path: FilePath | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Figure":
    """Plot each numeric column against each other.

    Parameters
    ----------
    data : table or path
    columns : list of str, optional
        The default is all the numeric ones.
    path : str or path, optional
        Where to save the figure.
    ax : matplotlib Axes, optional
        It is refused, because this plot has a panel for each pair.

    Returns
    -------
    matplotlib figure

    Examples
    --------
    >>> figure = nf.pairs("examples/mtcars.csv", ["mpg", "wt"])
    """
    from nearfit.presentation.plots.exploring import MAX_PAIRED, plot_pairs

    chosen = numeric_columns(as_table(data), columns, MAX_PAIRED)
    return plot_pairs(chosen, correlate(chosen.values)[0], path, ax)


class Correlations(Result):
    """The result of `correlations`.

    Attributes
    ----------
    columns, left_out : tuple of str
        The numeric columns, and the others.
    matrix, counts : array, (n_columns, n_columns)
        The correlations, and the rows behind each.

    Examples
    --------
    >>> nf.correlations("examples/mtcars.csv", ["mpg", "wt"]).counts[0]
    array([32, 32])
    """

    def __init__(self, table: Table, columns: Sequence[str] | None) -> None:
        chosen = numeric_columns(table, columns, MAX_COLUMNS)
        self.columns = chosen.names
        self.left_out = chosen.left_out
        self.matrix, self.counts = correlate(chosen.values)
        self._n_rows = table.n_rows
        self._library = table.library

    def table(self) -> Frame:
        """Give the matrix, after a first column that labels its rows.

        Examples
        --------
        >>> nf.correlations("examples/mtcars.csv", ["mpg", "wt"]).table().columns
        ['column', 'mpg', 'wt']
        """
        label = unique_name("column", self.columns, numbered=False)
        columns = {label: list(self.columns), **dict(zip(self.columns, self.matrix.copy()))}
        return to_frame(columns, self._library)

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the matrix in colour.

        Parameters
        ----------
        path : path, optional
            Where to save the figure, in the format that its ending names.
        ax : matplotlib Axes, optional
            Draw on these, and give back their figure.

        Examples
        --------
        >>> figure = nf.correlations("examples/mtcars.csv", ["mpg", "wt"]).plot()
        """
        from nearfit.presentation.plots.exploring import plot_correlations

        return plot_correlations(self.columns, self.matrix, path, ax)

    def _printout(self) -> Printout:
        return printouts.correlations_printout(
            self.columns, self.matrix, self.counts, self._n_rows, self.left_out
        )

    def _facts(self) -> Mapping[str, Any]:
        return {name: getattr(self, name) for name in ("columns", "matrix", "counts", "left_out")}
