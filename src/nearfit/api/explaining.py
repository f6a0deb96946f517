"""The methods by which a nearest-neighbour model accounts for its predictions."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

from nearfit.api.display import Page
from nearfit.api.predictor import SearchingModel, lazy_on_dask
from nearfit.data.source import InMemory
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.models.decisions import Policy
from nearfit.models.knn import NeighborModel
from nearfit.models.reasons import Background
from nearfit.options import Costs, Data, Device, FilePath, Frame
from nearfit.presentation import answers
from nearfit.tables.columns import Label, ReadKind
from nearfit.tables.frames import to_frame
from nearfit.tables.table import Table

if TYPE_CHECKING:
    from nearfit.presentation.appraisal import Question


class Explainer(SearchingModel):
    """The part of `KNNModel` that gives comparables, reasons and sheets."""

    def __init__(self, core: NeighborModel, n_jobs: int | None = None, device: Device = "cpu") -> None:
        self.core = core
        self.n_jobs = n_jobs
        self.device = device

    @cached_property
    def kinds(self) -> dict[str, ReadKind | None]:
        """The columns that a prediction reads, with the type that each had in training, or None."""
        return dict(self.core.encoder.kinds)

    def explain(
        self, new: Data, top: int | None = None, adjustments: bool = False, *, of_class: Label | None = None
    ) -> Frame:
        """List the comparables: the training rows behind each prediction.

        For a mean or a local fit, a query's `weight` × `adjusted` adds up to its prediction.

        Parameters
        ----------
        new : table or path
        top : int, optional
            Keep only so many of each query's heaviest rows.
        adjustments : bool
            Add `adjust_<column>`: what the difference in that column adds to the row's target.
        of_class : label, optional
            The class whose probability is explained. The default is each query's predicted class.

        Returns
        -------
        table
            `query`, `row`, `distance`, `weight`, `target` and `adjusted`, then the training row's own values.
            For classes, `adjusted` starts from 1 if the row is of the explained class, and from 0 if not.

        Examples
        --------
        >>> why = nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10, 20, 5]}, k=2).explain({"x": 1.2})
        >>> why["row", "weight", "adjusted"].rows()
        [(0, 0.5, 10.0), (1, 0.5, 20.0)]
        """
        table = self._table(self._in_memory(new, "explain"))
        with self._working():
            found = answers.find_comparables(self.core, table, top, of_class)
        return to_frame(
            answers.explanation_columns(self.core, found, adjustments), table.library, is_fresh=True
        )

    @lazy_on_dask
    def reasons(self, new: Data, top: int | None = 4, *, of_class: Label | None = None) -> Frame:
        """List the columns that take each prediction furthest from the average one, the largest first.

        `explain` says how a row differs from its comparables, and this says how it differs from everyone.

        Parameters
        ----------
        new : table or path
        top : int or None
            How many to give for each row. With None, a row's effects add up to its prediction less the mean
            prediction for the training rows, or for 10,000 of them if there are more.
        of_class : label, optional
            The class whose probability is explained. The default is each query's predicted class.

        Returns
        -------
        table
            `query`, `column`, the query's `value` as text, and the `effect`, which is on the scale of the
            response or of the probability. Several targets have an `effect_<name>` each. A model that
            uses text adds `words`, which names those that weigh most in it.

        Examples
        --------
        >>> model = nf.knn("mpg ~ weight + acceleration", "examples/auto.csv", k=20)
        >>> model.reasons({"weight": 4500, "acceleration": 15}, top=1)["column", "value"].rows()
        [('weight', '4500')]
        """
        table = self._table(new)
        with self._working():
            columns = answers.reason_columns(self.core, self._background, table, top, of_class)
        return to_frame(columns, table.library, is_fresh=True)

    def sheet(
        self,
        new: Data,
        path: FilePath | None = None,
        top: int | None = None,
        level: float | None = 0.9,
        *,
        of_class: Label | None = None,
        costs: Costs | None = None,
        threshold: float | None = None,
        positive: Label | None = None,
    ) -> Page | None:
        """Make an HTML page for each new row: its prediction, its reasons, and its comparables side by side.

        Parameters
        ----------
        new : table or path
            At most 200 rows. The columns in `keep` name them and the comparables.
        path : str or path, optional
            The file to write.
        top : int, optional
            The comparables that get a column each, at most 8. The rest share one. The default is all of
            them if they fit, and otherwise 5.
        level : float or None
            Of the interval or the set. None leaves it out.
        of_class : label, optional
            The class whose probability is explained. The default is the class that is decided on.
        costs, threshold, positive
            As in `predict`. The page then shows the decision, and the rule that made it.

        Returns
        -------
        Page or None
            Without a `path`, a page that shows in a notebook. Its `html` is the text of the file.

        Examples
        --------
        >>> model = nf.knn("mpg ~ weight + year", "examples/auto.csv", k=10, keep=["name"])
        >>> model.sheet({"name": "my car", "weight": 2800, "year": 78}, "car.html")
        """
        from nearfit.presentation.appraisal import Question, read_subjects

        table = read_subjects(self.core, self._in_memory(new, "sheet"))
        question = Question(level, of_class, Policy(positive, costs, threshold))
        with self._working():
            return self._sheet(table, range(table.n_rows), path, top, question)

    def _sheet(
        self, table: Table, rows: Sequence[int], path: FilePath | None, top: int | None, question: "Question"
    ) -> Page | None:
        """Make the sheet for some `rows` of a table, which keep their numbers."""
        from nearfit.presentation.pages import render_page, write_page
        from nearfit.presentation.sheet import NOTEBOOK_TEMPLATE, TEMPLATE, check_size, sheet_content

        check_size(len(rows), top)
        question.policy.check(bool(self.core.classes))

        def content() -> dict[str, Any]:
            return sheet_content(self.core, self._background, table, rows, top, question)

        if path is None:
            found = content()
            return Page(render_page(TEMPLATE, found), render_page(NOTEBOOK_TEMPLATE, found))
        write_page(TEMPLATE, content, path)
        return None

    def _lazy_reasons(self, options: Mapping[str, Any], frame: Any) -> Any:
        from nearfit.dask.answers import Question, lazy_pairs, lender

        question = Question("reasons", options, None)
        if isinstance(self.core.source, InMemory):
            return lazy_pairs(question, frame, self)
        background = self._background
        if background.searches_again:
            raise NearfitError(
                "The textbook method's reasons take hundreds of searches for each row, and here the new rows "
                "and the training rows are both on Dask's workers. Pass a part, such as .head(1000)."
            )
        background.prepare(self.core)
        wrap = partial(self._with_background, background, self.n_jobs, self.device)
        return lazy_pairs(question, frame, self, lender(self.core, wrap))

    @classmethod
    def _with_background(
        cls, background: Background, n_jobs: int | None, device: Device, core: NeighborModel
    ) -> Self:
        model = cls(core, n_jobs, device)
        model._background = background
        return model

    @cached_property
    def _background(self) -> Background:
        return Background(self.core)

    def _table(self, new: Data) -> Table:
        return as_table(new, self.kinds)
