"""What the fits of `lm` and `glm` have in common."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np

from nearfit.api.display import Result, records
from nearfit.api.inputs import is_dask, source_of, table_or_outline
from nearfit.api.predictor import Predictor
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, RowSource
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.formula import Terms, read_formula
from nearfit.io.inputs import as_table, plain_table
from nearfit.models.linear.fitting import complete_rows
from nearfit.models.linear.inference import (
    Columns,
    ErrorKind,
    Errors,
    clustered_errors,
    coefficient_table,
    confidence_intervals,
    influence,
    standard_errors,
    variance_inflation,
)
from nearfit.models.linear.model import LinearModel
from nearfit.options import Data, FilePath, Frame
from nearfit.tables.columns import Column, Numbers, ReadKind, codes_in
from nearfit.tables.formatting import format_number
from nearfit.tables.frames import to_frame
from nearfit.tables.printout import Heading, PrintedTable, Printout
from nearfit.tables.table import unique_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


Core = TypeVar("Core", bound=LinearModel)

Cluster: TypeAlias = "str | Collection[object]"
_CHANGED = "is read from the table, which has changed since. Fit it again."


def fitted(
    function: str, formula: str, data: Data, weights: str | None, fit: Callable[[Terms, RowSource], Core]
) -> tuple[Core, Data, tuple[str, ...]]:
    """Fit a formula to the user's data.

    Return the model, the data and the reader's notes, which make a `Fit`.
    """
    if not isinstance(formula, str):
        raise NearfitError(f"The formula comes first, as text: {function}('y ~ x', data).")
    table = table_or_outline(data)
    terms = read_formula(formula, table.names, table.index_names)  # R has no such columns
    used = [*terms.columns, weights] if isinstance(weights, str) else terms.columns
    core = fit(terms, source_of(data, table, used))
    if is_dask(data):
        core.summarise()
    return core, data, table.notes


class Fit(Predictor, Generic[Core]):
    """A fit from `lm` or `glm`. Its tables come back in the dataframe library that its data came in."""

    _CLUSTERED: ErrorKind  # the default of R's vcovCL

    def __init__(self, core: Core, data: "Data | None" = None, reading: tuple[str, ...] = ()) -> None:
        self.core = core
        self._data = data
        self._read_like(data)
        self._reading = (f"Reading: {'; '.join(reading)}.",) if reading else ()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_data": None}  # its other columns are not the model's to pass on

    @property
    def kinds(self) -> dict[str, ReadKind]:
        """The columns that a prediction reads, with the type that each had in training."""
        return self.core.kinds

    @property
    def n(self) -> int:
        """The number of complete rows of positive weight."""
        return self.core.solution.n

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom: `n`, less the number of coefficients that are not aliased."""
        return self.core.solution.df_residual

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood at the estimates, as R's `logLik` gives it."""
        return self.core.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Among fits to the same rows, lower is better."""
        return self.core.information_criterion(2)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, which charges log(`n`) for a parameter where AIC charges 2."""
        return self.core.information_criterion(math.log(self.n))

    def summary(self, se: ErrorKind | None = None, cluster: "Cluster | None" = None) -> "Summary":
        """Describe the fit as R's `summary` does.

        Parameters
        ----------
        se, cluster
            As in `coef_table`.

        Returns
        -------
        Summary
            It prints as R's does, and `to_dict()` has its numbers unrounded.

        Examples
        --------
        >>> nf.lm("mpg ~ wt", "examples/mtcars.csv").summary().to_dict()["df_residual"]
        30
        """
        return Summary(self, self._errors(se, cluster))

    def coef_table(self, se: ErrorKind | None = None, cluster: "Cluster | None" = None) -> "Frame":
        """Test each coefficient against 0.

        Parameters
        ----------
        se : {"classical", "hc0", "hc1", "hc2", "hc3"}, optional
            The standard errors. All but the default hold when the model has the rows' variances wrong.
            With `cluster`, the default is R's: "hc1" for `lm`, and "hc0" for `glm`.
        cluster : str or array, optional
            A column of the fitted table, or a label for each of its rows. Rows that share a value, such as
            one firm's, may be correlated.

        Returns
        -------
        table
            `term`, `estimate`, `se`, `t` (`z` for binomial and Poisson fits) and `p`; NaN where aliased.

        Examples
        --------
        >>> fit = nf.lm("mpg ~ wt", "examples/mtcars.csv")
        >>> fit.coef_table(se="hc3")["se"].round(3).to_list()
        [2.427, 0.738]
        """
        return self._frame(coefficient_table(self.core, self._errors(se, cluster)))

    def confint(
        self, level: float = 0.95, se: ErrorKind | None = None, cluster: "Cluster | None" = None
    ) -> "Frame":
        """Give each coefficient an interval: its estimate, plus or minus so many standard errors.

        Parameters
        ----------
        level : float
            The share of such intervals that hold the truth.
        se, cluster
            As in `coef_table`.

        Returns
        -------
        table
            `term`, `lower` and `upper`.

        Examples
        --------
        >>> nf.lm("mpg ~ wt", "examples/mtcars.csv").confint()["upper"].round(2).to_list()
        [41.12, -4.2]
        """
        return self._frame(confidence_intervals(self.core, level, self._errors(se, cluster)))

    def influence(self) -> "Frame":
        """Measure what each complete row does to the fit.

        Returns
        -------
        table
            `row`, `fitted`, `residual`, `hat`, `rstandard`, `rstudent` and `cooks_distance`, as in R.
            A `glm`'s residuals are its deviance residuals.

        Examples
        --------
        >>> nf.lm("mpg ~ wt", "examples/mtcars.csv").influence()["cooks_distance"].arg_max()
        16
        """
        return self._frame(vars(influence(self.core)))

    def vif(self) -> "Frame":
        """Measure how far the other terms inflate the variance of each term's coefficients.

        Returns
        -------
        table
            `term`, `vif` and `df`. For a term of several columns it is the generalised VIF.

        Examples
        --------
        >>> nf.lm("mpg ~ wt + hp", "examples/mtcars.csv").vif()["vif"].round(2).to_list()
        [1.77, 1.77]
        """
        return self._frame(variance_inflation(self.core))

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw R's four diagnostic panels.

        Parameters
        ----------
        path : path, optional
            Where to save them, in the format that its ending names.
        ax : matplotlib Axes, optional
            It is refused, because this plot has four panels.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> len(nf.lm("mpg ~ wt", "examples/mtcars.csv").plot().axes)
        4
        """
        from nearfit.presentation.plots.diagnostics import plot_diagnostics
        from nearfit.validation.residuals import diagnose

        return plot_diagnostics(diagnose(self.core), path, ax)

    def save(self, path: FilePath) -> None:
        """Write a file for `nearfit.load`. It holds the training rows of the columns that the model uses.

        Parameters
        ----------
        path : path
            By custom it ends in `.nf`.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     nf.lm("mpg ~ wt", "examples/mtcars.csv").save(f"{folder}/fit.nf")
        ...     nf.load(f"{folder}/fit.nf").n
        32
        """
        from nearfit.storage import save

        save("linear", self.core, path, self.missing)

    def _errors(self, se: ErrorKind | None, cluster: "Cluster | None") -> Errors:
        if se is None:
            se = "classical" if cluster is None else self._CLUSTERED
        if cluster is None:
            return Errors(standard_errors(self.core, se), se)
        source, name = clustered_rows(self.core, self._data, cluster)
        values, n_clusters = clustered_errors(replace(self.core, source=source), se, name)
        return Errors(values, se, name, n_clusters)

    def _lazily(self, method: str, options: Mapping[str, Any], frame: Any) -> Any:
        from nearfit.dask.answers import Question, lazy_answers

        labels = "prediction" if method == "predict" else ("lower", "upper")
        question = Question(method, options, labels)
        return lazy_answers(question, frame, question.meta(self, frame), type(self)(self.core.without_rows()))

    def _frame(self, columns: Columns) -> "Frame":
        return to_frame(columns, self.core.library)

    @abstractmethod
    def _headline(self) -> tuple[str, str]:
        """Name the kind of model, and say how well it fits."""

    @abstractmethod
    def _notes(self, errors: Errors | None) -> list[str]: ...

    @abstractmethod
    def _summary(self, errors: Errors) -> Printout: ...

    @abstractmethod
    def _statistics(self) -> dict[str, object]: ...

    def _printout(self) -> Printout:
        design = self.core.design
        dropped = self.core.n_dropped
        (kind, quality) = self._headline()
        rows = f"{self.n:,} rows" + (f" ({dropped:,} incomplete dropped)" if dropped else "")
        if design.weights is not None:
            rows += f", weighted by {design.weights}"
        estimates = (
            "aliased" if math.isnan(b) else format_number(b, 5) for b in self.core.solution.estimates
        )
        return [
            Heading(f"{kind}: {design.terms.text}"),
            f"{rows}; {quality}",
            PrintedTable(list(zip(design.names, estimates))),
            *self._notes(None),
            *self._reading,
        ]

    def _facts(self) -> Mapping[str, Any]:
        return self.summary().to_dict()


class Summary(Result):
    """R's summary of a fit. `to_dict()` has its numbers unrounded."""

    def __init__(self, fit: Fit, errors: Errors) -> None:
        self._fit = fit
        self._errors = errors

    def _printout(self) -> Printout:
        return self._fit._summary(self._errors)

    def _facts(self) -> Mapping[str, Any]:
        fit = self._fit
        errors = self._errors
        return {
            "formula": fit.core.design.terms.text,
            "weights": fit.core.design.weights,
            "se": errors.kind,
            "cluster": errors.cluster,
            "n_clusters": errors.n_clusters,
            "coefficients": records(coefficient_table(fit.core, errors)),
            "n_dropped": fit.core.n_dropped,
            **{name: getattr(fit, name) for name in ("n", "df_residual", "aic", "bic")},
            **fit._statistics(),
            "notes": [*fit._notes(errors), *fit._reading],
        }


def clustered_rows(model: LinearModel, data: "Data | None", cluster: Cluster) -> tuple[RowSource, str]:
    """Return the fit's rows with a column of clusters, and that column's name.

    `data` is what the model was fitted to, if it is still at hand.
    """
    used = dict(model.design.kinds)
    if isinstance(cluster, str) and cluster in used:
        return model.source, cluster
    if isinstance(cluster, str) and is_dask(data):
        return _read_again(model, data, cluster), cluster
    name = cluster if isinstance(cluster, str) else unique_name("cluster", used)
    rows = model.rows
    n_rows = len(rows) + model.n_dropped
    table = rows.table
    column = (
        _from_table(rows, n_rows, data, name)
        if isinstance(cluster, str)
        else _cluster_labels(cluster, n_rows)
    )
    joined = replace(table, names=(*table.names, name), columns=(*table.columns, column.take(rows.numbers)))
    return InMemory(replace(rows, table=joined)), name


def _cluster_labels(labels: object, n_rows: int) -> Column:
    if (table := plain_table({"cluster": labels})).n_rows != n_rows:
        raise NearfitError(
            f"{typed('cluster')} has {table.n_rows:,} labels, and the table had {n_rows:,} rows. "
            "Give one label for each row, or the name of one column.",
            option="cluster",
        )
    return table["cluster"]


def _read_again(model: LinearModel, frame: object, name: str) -> RowSource:
    design = model.design
    source = source_of(frame, table_or_outline(frame), [*dict(design.kinds), *design.terms.columns, name])
    source = source.map(partial(complete_rows, design.terms, design.weights, carried=(name,))).numbered()
    if len(source) != len(model.source):
        raise bad_value("cluster", name, _CHANGED)
    return source


def _from_table(rows: Dataset, n_rows: int, data: "Data | None", name: str) -> Column:
    if data is None:
        remedy = "Pass that column's values in place of its name."
        raise bad_value("cluster", name, f"is not among the columns that were saved with the fit. {remedy}")
    table = as_table(data)
    is_same = table.n_rows == n_rows and all(
        used in table and _are_equal(rows.table[used], table[used].take(rows.numbers))
        for used in rows.table.names
    )
    if not is_same:
        raise bad_value("cluster", name, _CHANGED)
    return table[name]


def _are_equal(kept: Column, now: Column) -> bool:
    if isinstance(kept, Numbers):
        return isinstance(now, Numbers) and np.array_equal(kept.values, now.values)
    return np.array_equal(kept.codes, codes_in(now, kept.levels))
