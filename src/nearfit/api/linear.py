"""`lm`, `anova`, and the fit that users hold."""

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from nearfit.api.display import Result, TableResult, records
from nearfit.api.lazy import in_memory, is_dask, lazy_on_dask
from nearfit.arrays import Floats
from nearfit.errors import NearfitError
from nearfit.formula.inverse import ResponseScale
from nearfit.io.inputs import as_table
from nearfit.models.linear import summary
from nearfit.models.linear.anova import nested_anova, sequential_anova
from nearfit.models.linear.coefficients import (
    Columns,
    coefficient_table,
    confidence_intervals,
    variance_inflation,
)
from nearfit.models.linear.distributions import f_p_value
from nearfit.models.linear.fitting import fit_linear
from nearfit.models.linear.influence import influence
from nearfit.models.linear.model import LinearModel
from nearfit.tables.columns import Kind
from nearfit.tables.layout import align, harmless
from nearfit.tables.numerals import format_number
from nearfit.tables.table import to_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from nearfit.api.evaluation import Evaluation


def lm(formula: str, data: Any, weights: str | None = None) -> "LinearFit":
    """Fit a linear model by least squares, with R's formulas, names and numbers.

    `data` is a pandas, polars, Arrow or Dask table, a dict of columns or a file's path. `weights` names a
    column that is inversely proportional to each row's variance. Incomplete rows are dropped and counted.
    """
    if not isinstance(formula, str):
        raise NearfitError("The formula comes first, as text: lm('y ~ x', data).")
    if is_dask(data):
        from nearfit.dask.linear import fit_partitions

        return LinearFit(fit_partitions(formula, data, weights))
    return LinearFit(fit_linear(formula, as_table(data), weights))


def anova(*fits: "LinearFit") -> TableResult:
    """F tests between nested fits, each against the one before. For one fit, its sequential table."""
    if not fits or not all(isinstance(fit, LinearFit) for fit in fits):
        raise NearfitError("anova compares fits made by lm. Call it as anova(smaller, larger).")
    if len(fits) == 1:
        return fits[0].anova()
    table = nested_anova([fit.core for fit in fits])
    return TableResult(table, summary.nested_anova_text(table), fits[0].core.rows.library)


class LinearFit(Result):
    """A fitted linear model. Its tables come back in the dataframe library that its data came in."""

    def __init__(self, core: LinearModel) -> None:
        self.core = core

    @property
    def kinds(self) -> dict[str, Kind]:
        """The columns that a prediction reads, with the type that each had in training."""
        return self.core.kinds

    @property
    def n(self) -> int:
        """The number of complete rows of positive weight."""
        return self.core.solution.n

    @property
    def df_residual(self) -> int:
        return self.core.solution.df_residual

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return math.sqrt(self.core.solution.variance)

    @property
    def r2(self) -> float:
        """As in R, it is measured about zero when there is no intercept."""
        return self.core.solution.r2

    @property
    def adj_r2(self) -> float:
        return self.core.solution.adj_r2

    @property
    def f_statistic(self) -> float:
        """The test of all terms together; NaN when there are none."""
        return self.core.solution.f_statistic

    @property
    def f_p_value(self) -> float:
        return float(f_p_value(self.f_statistic, self.core.solution.df_model, self.df_residual))

    @property
    def log_likelihood(self) -> float:
        return self.core.solution.log_likelihood

    @property
    def aic(self) -> float:
        return self.core.solution.information_criterion(2)

    @property
    def bic(self) -> float:
        return self.core.solution.information_criterion(math.log(self.n))

    def summary(self, se: str = "classical") -> "Summary":
        """Prints as R's does. `se` is "classical" or "hc3"."""
        return Summary(self, se)

    def coef_table(self, se: str = "classical") -> Any:
        """A table of term, estimate, se, t and p, with NaN where aliased. `se` may also be "hc3"."""
        return self._frame(coefficient_table(self.core, se))

    def confint(self, level: float = 0.95, se: str = "classical") -> Any:
        """A table of term, lower and upper."""
        return self._frame(confidence_intervals(self.core, level, se))

    def influence(self) -> Any:
        """A table of row, fitted, residual, hat, rstandard, rstudent and cooks_distance."""
        return self._frame(vars(influence(self.core)))

    def vif(self) -> Any:
        """A table of term, vif and df. For a term of several columns it is the generalised VIF."""
        return self._frame(variance_inflation(self.core))

    def anova(self) -> TableResult:
        """What each term adds to those before it. `.table()` has term, df, sum_sq, mean_sq, f and p."""
        table = sequential_anova(self.core)
        text = summary.sequential_anova_text(table, self.core.design.response.label)
        return TableResult(table, text, self.core.rows.library)

    @lazy_on_dask
    def predict(self, new: Any, scale: ResponseScale = "response") -> Floats:
        """One prediction for each row; NaN where a predictor is missing."""
        inverse = self.core.design.response.inverse_for(scale)
        predictions = self.core.predict(as_table(new, self.kinds))
        return inverse(predictions) if inverse else predictions

    @lazy_on_dask
    def predict_interval(
        self,
        new: Any,
        level: float = 0.95,
        kind: str = "prediction",
        weights: str | None = None,
        scale: ResponseScale = "response",
    ) -> Floats:
        """(n, 2) limits for a new row's value, or with kind="confidence" for its mean.

        A new row has weight 1, as in R, unless `weights` names a column of `new`.
        """
        inverse = self.core.design.response.inverse_for(scale)
        limits = self.core.predict_interval(as_table(new, self.kinds), level, kind, weights)
        return inverse.limits(limits) if inverse else limits

    def evaluate(self, test: Any) -> "Evaluation":
        """Score the predictions for a table or file that holds the true response too."""
        from nearfit.api.evaluation import evaluate_linear

        return evaluate_linear(self.core, in_memory(test, "evaluate"))

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """R's four diagnostic panels, saved to `path` if one is given."""
        from nearfit.presentation.plots.diagnostics import plot_diagnostics
        from nearfit.validation.residuals import diagnose

        return plot_diagnostics(diagnose(self.core), path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `nearfit.load`. It holds the training rows of the columns that the model uses."""
        from nearfit.storage import save

        self.core.rows.check()  # refuses rows that are on a cluster
        save(self.core, path)

    def _lazily(self, method: str, options: Mapping[str, Any], frame: Any) -> Any:
        from nearfit.dask.answers import Question, lazy_answers

        labels = "prediction" if method == "predict" else ("lower", "upper")
        question = Question(method, options, labels)
        return lazy_answers(question, frame, question.meta(self, frame), LinearFit(self.core.without_rows()))

    def _frame(self, columns: Columns) -> Any:
        return to_frame(columns, self.core.rows.library)

    def _text(self) -> str:
        design, dropped = self.core.design, self.core.rows.n_dropped
        rows = f"{self.n:,} rows" + (f" ({dropped:,} incomplete dropped)" if dropped else "")
        if design.weights is not None:
            rows += f", weighted by {harmless(design.weights)}"
        estimates = (
            "aliased" if math.isnan(b) else format_number(b, 5) for b in self.core.solution.estimates
        )
        return "\n".join(
            [
                f"Linear model: {harmless(design.terms.text)}",
                f"{rows}; R-squared {self.r2:.4g}; residual standard error {self.sigma:.4g}",
                *(f"  {line}" for line in align(list(zip(design.names, estimates)), gap=2)),
                *map(harmless, summary.notes(self.core)),
            ]
        )

    def _facts(self) -> Mapping[str, Any]:
        return self.summary().to_dict()


class Summary(Result):
    """R's summary of a fit. `to_dict()` has its numbers unrounded."""

    _STATISTICS = ("n", "df_residual", "sigma", "r2", "adj_r2", "f_statistic", "f_p_value", "aic", "bic")

    def __init__(self, fit: LinearFit, se: str) -> None:
        self._fit, self._se = fit, se
        self._coefficients = coefficient_table(fit.core, se)

    def _text(self) -> str:
        return summary.summary_text(self._fit.core, self._coefficients, self._se)

    def _facts(self) -> Mapping[str, Any]:
        model = self._fit.core
        return {
            "formula": model.design.terms.text,
            "weights": model.design.weights,
            "se": self._se,
            "coefficients": records(self._coefficients),
            "residuals": dict(zip(("min", "q1", "median", "q3", "max"), model.residual_quartiles)),
            "n_dropped": model.rows.n_dropped,
            **{name: getattr(self._fit, name) for name in self._STATISTICS},
            "notes": summary.notes(model, self._se),
        }
