"""`Neighbors`, which has no response, and the matching that it gives."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from nearfit.api.display import Result, records
from nearfit.api.inputs import array_table, in_memory, is_frame
from nearfit.api.predictor import SearchingModel, lazy_on_dask
from nearfit.arrays import Floats
from nearfit.data.encoder import term_label
from nearfit.data.encoder_fitting import check_predictors, draft_encoder
from nearfit.data.response import Response
from nearfit.data.restrictions import RestrictionOptions
from nearfit.data.source import InMemory
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.formula import read_one_sided
from nearfit.io import DataFile
from nearfit.io.inputs import as_table
from nearfit.models.unsupervised import outliers
from nearfit.models.unsupervised.impute import DonorWeights, Imputer
from nearfit.models.unsupervised.matching import (
    MatchedRows,
    match_marked,
    match_new,
)
from nearfit.models.unsupervised.reference import Pairs, Reference, find_nearest, find_within
from nearfit.options import Columns, Data, Device, Distance, FilePath, Frame, Limits, Scale
from nearfit.presentation import printouts
from nearfit.runtime.devices import check_device
from nearfit.runtime.threads import check_n_jobs
from nearfit.tables.columns import ReadKind
from nearfit.tables.convert import to_column
from nearfit.tables.frames import filled_frame, to_frame
from nearfit.tables.printout import Printout
from nearfit.tables.table import Library, Table

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class Matching(Result):
    """Pairs of a treated row and a control. Printing it shows the balance.

    Attributes
    ----------
    pairs : table
        `treated` and `control`, which are row numbers from 0, and `distance`.
    unmatched : array
        The treated rows that have no control.
    balance : table
        For each `term`, the two groups' means and their standardised difference (`smd`), before and after.

    Examples
    --------
    >>> controls, treated = {"age": [32, 36, 60]}, {"age": [30, 33, 80]}
    >>> matching = nf.Neighbors(controls, scale=False).match(treated, caliper=5)
    >>> matching.unmatched.tolist(), matching.balance["control_after"].to_list()
    ([2], [34.0])
    """

    def __init__(self, matched: MatchedRows, library: Library) -> None:
        self._matched = matched
        self.unmatched = matched.unmatched
        self.pairs: Frame = to_frame(dict(zip(("treated", "control", "distance"), matched.pairs)), library)
        self.balance: Frame = to_frame(matched.balance, library)

    def _facts(self) -> Mapping[str, Any]:
        return self._matched.counts | {"unmatched": self.unmatched, "balance": records(self._matched.balance)}

    def _printout(self) -> Printout:
        return printouts.matching_printout(self._facts())


class Neighbors(SearchingModel):
    """The rows of a table, ready to be searched, to fill gaps, to find outliers and to be matched.

    Its methods take `new`, a table or a file whose columns are matched by name. Without it, they answer for
    each of its own rows from the others. For a Dask frame they give a lazy frame.

    Parameters
    ----------
    table : table or path
        A pandas, polars or Arrow table, a dict of columns, a file, or an array (columns x0, x1 and so on).
    formula : str
        The columns to measure distance by, as in "~ a + log(b)" or "~ . - id". `.` leaves out identifiers.
    metric, scale
        As in `nearfit.knn`.
    same, different, max_difference, earlier
        Restrictions, as in `nearfit.knn`. `query`, `within`, `graph` and `match` list only the rows that
        meet them, so a row may have fewer than k neighbours, or none.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.
    device : "cpu" or "cuda"
        Where to search. "cuda" needs the `gpu` extra and an NVIDIA card, and gives the same answers.
    progress : bool
        Show progress bars for long work.

    Examples
    --------
    >>> nf.Neighbors("examples/iris.csv", "~ . - Species")
    Neighbours among 150 rows, by euclidean distance
    Columns: Sepal.Length, Sepal.Width, Petal.Length, Petal.Width
    """

    _densities: Mapping[int, outliers.Densities] = {}  # for the last k

    def __init__(
        self,
        table: "Data | np.ndarray",
        formula: str = "~ .",
        metric: Distance = "euclidean",
        scale: Scale = "auto",
        *,
        same: Columns | None = None,
        different: Columns | None = None,
        max_difference: Limits | None = None,
        earlier: bool | str = False,
        n_jobs: int | None = None,
        device: Device = "cpu",
        progress: bool = False,
    ) -> None:
        check_n_jobs(n_jobs)
        check_device(device)
        if not isinstance(formula, str):
            raise NearfitError("The formula is not text. Give the table first: Neighbors(table, '~ a + b').")
        self.n_jobs = n_jobs
        self.device = device
        self.progress = progress
        rows = _as_table(table, None)
        terms = read_one_sided(formula, rows.names)
        check_predictors(terms)
        restrictions = RestrictionOptions(same, different, max_difference, earlier).read(rows)
        with self._working():
            draft = draft_encoder(terms, InMemory.of_table(rows), Response(), restrictions=restrictions)
            self.core = Reference.learn(draft, rows, metric, scale)
        self._own_text = rows.text_of(self.core.encoder.sources)  # for `impute` to hand back
        self._read_like(table)

    @classmethod
    def _of(cls, core: Reference) -> Self:
        near = cls.__new__(cls)
        near.core = core
        near._own_text = {}
        near.progress = False
        return near

    @cached_property
    def kinds(self) -> dict[str, ReadKind | None]:
        """The columns that are read from new rows, with the type that each had, or None."""
        return dict(self.core.encoder.kinds)

    @lazy_on_dask
    def query(self, new: "Data | None" = None, k: int = 5) -> Frame:
        """List the k nearest rows to each new row. A tie is settled by the rows' content, not their order.

        Returns
        -------
        table
            `query`, `row` and `distance`, nearest first within each query. Rows are numbered from 0.

        Examples
        --------
        >>> nf.Neighbors({"x": [0, 1, 5]}, scale=False).query({"x": [4]}, k=2).rows()
        [(0, 2, 1.0), (0, 1, 3.0)]
        """
        return self._pairs_table(new, k, None)

    @lazy_on_dask
    def within(self, new: "Data | None" = None, radius: float | None = None) -> Frame:
        """List every row no farther than `radius`, in scaled units, from each new row.

        Returns
        -------
        table
            As from `query`. One that would not fit in memory is refused, with its size.

        Examples
        --------
        >>> nf.Neighbors({"x": [0, 1, 5]}, scale=False).within(radius=1).rows()
        [(0, 1, 1.0), (1, 0, 1.0)]
        """
        if radius is None:
            raise bad_value("radius", ..., f"is needed. Give a distance, such as {typed('radius', 0.5)}.")
        return self._pairs_table(new, None, radius)

    def graph(
        self,
        k: int | None = None,
        *,
        radius: float | None = None,
        mode: Literal["distance", "connectivity"] = "distance",
        include_self: bool = False,
    ) -> "csr_matrix":
        """Link each row to its k nearest others (15 by default), or to those within `radius`.

        Parameters
        ----------
        k : int, optional
        radius : float, optional
        mode : "distance" or "connectivity"
            Whether a link holds its distance, or 1.
        include_self : bool
            Whether each row also links to itself, before its k others. UMAP expects that, and so does
            scikit-learn of a "precomputed" graph of k neighbours.

        Returns
        -------
        SciPy CSR matrix, (n_rows, n_rows)
            Each row's links are stored nearest first.

        Examples
        --------
        >>> nf.Neighbors({"x": [0, 1, 5]}, scale=False).graph(k=1).toarray().tolist()
        [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 4.0, 0.0]]
        """
        if k is not None and radius is not None:
            raise bad_value(
                "radius", ..., f"and {typed('k')} both say who the neighbours are. Give only one."
            )
        pairs = self._pairs(None, 15 if k is None else k, radius)
        return (pairs.with_selves() if include_self else pairs).graph(len(self.core), mode)

    @lazy_on_dask
    def impute(self, new: "Data | None" = None, k: int = 10, weights: DonorWeights = "distance") -> Frame:
        """Fill the gaps in the formula's columns, from the k nearest rows that have a value there.

        Distance is over the columns that both rows have. Under `scale="auto"`, each counts by how closely
        it is related to the missing ones. Numbers get the mean, and categories the vote.

        Parameters
        ----------
        new : table or path, optional
            Without it, the formula's columns of its own rows.
        k : int
        weights : "distance", "uniform" or function of an array of distances

        Returns
        -------
        table
            A copy with all of `new`'s columns and its index. No known cell changes.

        Examples
        --------
        >>> pets = {"kg": [3, 4, 30, 34, 32], "kind": ["cat", "cat", "dog", "dog", None]}
        >>> nf.Neighbors(pets).impute(pets, k=2)["kind"].to_list()
        ['cat', 'cat', 'dog', 'dog', 'dog']
        """
        table = self.core.table if new is None else self._table(new)
        given = table.with_columns(self._own_text) if new is None else None
        with self._working(self.progress):
            return filled_frame(new, table, self._imputer.fills(table, k, weights), given)

    @lazy_on_dask
    def outliers(self, new: "Data | None" = None, k: int = 20) -> Frame:
        """Score each row by its local outlier factor: how much sparser it lies than its k neighbours do.

        Returns
        -------
        table
            A line for each row: `score`, which is near 1 for an ordinary row; `outlier`, whether it is over
            1.5; and where it is over 1, `columns`: up to three that set the row apart from its neighbours.

        Examples
        --------
        >>> rows = {"a": [1, 2, 3, 4, 5, 3], "b": [1, 2, 1, 2, 1, 90]}
        >>> nf.Neighbors(rows, scale=False).outliers(k=2)["outlier", "columns"].row(5)
        (True, 'b')
        """
        self._refuse_restrictions("outliers")
        table = None if new is None else self._table(new)
        with self._working(self.progress):
            columns, densities = outliers.find_outliers(self.core, table, k, self._densities)
        self._densities = {k: densities}
        library = (table or self.core.rows.table).library
        frame = to_frame(columns, library)
        if library == "pandas":  # which would give another type to a column with no name in it
            frame = frame.astype({"columns": "string"})
        return frame

    def match(
        self, treated: "Data | ArrayLike", k: int = 1, caliper: float | None = None, replace: bool = False
    ) -> Matching:
        """Give each treated row k controls that are like it.

        Parameters
        ----------
        treated : table, path or column of booleans
            The treated rows, for which all these rows are controls; or which of these rows are treated.
        k : int
        caliper : float, optional
            The largest distance within a pair. For one on each column, give `Neighbors` a `max_difference`,
            and for exact matching, `same`.
        replace : bool
            Whether a control may serve several treated rows. If not, the matching is optimal: it has as many
            pairs as it can, and then the least total distance.

        Returns
        -------
        Matching

        Examples
        --------
        >>> near = nf.Neighbors({"age": [30, 33, 32, 36, 60]}, scale=False)
        >>> near.match([True, True, False, False, False]).pairs.rows()
        [(0, 2, 2.0), (1, 3, 3.0)]
        """
        treated = in_memory(treated, "match")
        with self._working(self.progress):
            if _is_table(treated):
                table = self._table(treated)
                return Matching(match_new(self.core, table, k, caliper, replace), table.library)
            marks = to_column(treated, "treated")
            return Matching(match_marked(self.core, marks, k, caliper, replace), self.core.rows.table.library)

    def save(self, path: FilePath) -> None:
        """Write a file for `nearfit.load`. It holds the rows of the formula's columns.

        Examples
        --------
        >>> nf.Neighbors({"x": [0, 1, 5]}).save("near.nf")
        >>> nf.load("near.nf").query({"x": 4}, k=1)["row"].to_list()
        [2]
        """
        from nearfit.storage import save

        save("neighbors", self.core, path, self.missing)

    @cached_property
    def _imputer(self) -> Imputer:
        self._refuse_restrictions("impute")
        return Imputer(self.core)

    def _refuse_restrictions(self, method: str) -> None:
        if restrictions := self.core.encoder.restrictions:
            fault = f"does not apply to {method}. Use a Neighbors that was made without restrictions."
            raise bad_value(restrictions[0].option, ..., fault)

    def _pairs(self, table: Table | None, k: Any, radius: float | None) -> Pairs:
        with self._working(self.progress):
            queries: Floats | None = None if table is None else self.core.encoder.encode(table)
            if radius is not None:
                return find_within(self.core, queries, radius)
            return Pairs.of(*find_nearest(self.core, queries, k))

    def _pairs_table(self, new: "Data | None", k: int | None, radius: float | None) -> Frame:
        table = None if new is None else self._table(new)
        found = self._pairs(table, k, radius)
        columns = {"query": found.queries, "row": found.rows, "distance": found.distances}
        return to_frame(columns, (table or self.core.rows.table).library, is_fresh=True)

    def _table(self, new: Any) -> Table:
        return _as_table(self._as_trained(new), self.kinds)

    def _lazily(self, method: str, options: Mapping[str, Any], frame: Any) -> Any:
        from nearfit.dask.answers import Question, lazy_answers, lazy_pairs

        question = Question(method, options, None)
        if method in ("query", "within"):
            return lazy_pairs(question, frame, self)
        return lazy_answers(question, frame, question.meta(self, frame), self)

    def _facts(self) -> Mapping[str, Any]:
        encoder = self.core.encoder
        return {
            "formula": encoder.formula,
            "n_rows": len(self.core),
            "metric": str(self.core.transform.metric),
            "scale": self.core.scale,
            "columns": [*map(term_label, encoder.terms)],
            "restrictions": [*map(str, encoder.restrictions)],
            "left_out": dict(encoder.omissions.columns),
            "reading": encoder.omissions.in_reading,
        }

    def _printout(self) -> Printout:
        return printouts.neighbors_printout(self._facts())


def _as_table(data: Any, kinds: Mapping[str, ReadKind | None] | None) -> Table:
    if hasattr(data, "tocsr"):
        raise NearfitError(
            "Neighbors takes a table. For a sparse matrix, use nf.NearestNeighbors or nf.Index."
        )
    return (
        array_table(data, None) if isinstance(data, np.ndarray) and data.ndim == 2 else as_table(data, kinds)
    )


def _is_table(treated: Any) -> bool:
    """Say whether `treated` holds rows of its own, and not a mark for each reference row."""
    if isinstance(treated, str) and not os.path.lexists(os.path.expanduser(treated)):  # noqa: PTH111
        fault = f"is no file. For a column that marks the treated rows, pass its values: table[{treated!r}]."
        raise bad_value("treated", treated, fault)
    is_file = isinstance(treated, str | os.PathLike | DataFile)
    return is_file or is_frame(treated) or isinstance(treated, Table) or np.ndim(treated) == 2
