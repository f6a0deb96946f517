"""`lm`, `anova`, and the linear fit that users hold."""

import math
from functools import partial
from typing import TYPE_CHECKING, Literal

from nearfit.api.display import TableResult
from nearfit.api.fits import Fit, fitted
from nearfit.api.predictor import lazy_on_dask
from nearfit.arrays import Floats
from nearfit.errors import NearfitError
from nearfit.formula.variable import ResponseScale
from nearfit.io.inputs import as_table
from nearfit.models.linear import summary
from nearfit.models.linear.anova import nested_anova, nested_deviance, sequential_anova
from nearfit.models.linear.distributions import f_p_value
from nearfit.models.linear.fitting import fit_linear
from nearfit.models.linear.inference import Errors
from nearfit.models.linear.model import LinearModel
from nearfit.options import Data
from nearfit.tables.printout import Printout

if TYPE_CHECKING:
    from nearfit.api.evaluation import Evaluation
    from nearfit.api.generalized import GeneralizedFit


def lm(formula: str, data: "Data", weights: str | None = None) -> "LinearFit":
    """Fit a linear model by least squares, with R's formulas, names and numbers.

    Parameters
    ----------
    formula : str
        Such as "y ~ a * b + log(c)". A column's name means "name ~ .".
    data : table or path
        A pandas, polars, Arrow or Dask table, a dict of columns or a file's path. Incomplete rows are
        dropped and counted.
    weights : str, optional
        A column that is inversely proportional to each row's variance.

    Returns
    -------
    LinearFit

    Examples
    --------
    >>> nf.lm("mpg ~ wt", "examples/mtcars.csv")
    Linear model: mpg ~ wt
    32 rows; R-squared 0.7528; residual standard error 3.046
      (Intercept)   37.285
      wt           -5.3445
    """
    return LinearFit(*fitted("lm", formula, data, weights, partial(fit_linear, weights=weights)))


def anova(*fits: "LinearFit | GeneralizedFit") -> TableResult:
    """Test nested fits, each against the one before.

    Parameters
    ----------
    *fits : fits from `lm`, or from `glm` with one family
        Of the same rows, response and weights. One fit alone gives its own `anova()`.

    Returns
    -------
    TableResult
        It prints as R's does. For `lm`, `table()` has `formula`, `df_residual`, `rss`, `df`, `sum_sq`, `f`
        and `p`. For `glm` it has `formula`, `df_residual`, `residual_deviance`, `df`, `deviance` and `p`.

    Examples
    --------
    >>> fits = [nf.lm(formula, "examples/mtcars.csv") for formula in ("mpg ~ wt", "mpg ~ wt + hp")]
    >>> round(nf.anova(*fits)["p"][1], 5)
    0.00145
    """
    if len({type(fit) for fit in fits}) != 1 or not isinstance(fits[0], Fit):
        raise NearfitError("anova compares fits made by lm, or by glm. Call it as anova(smaller, larger).")
    if len(fits) == 1:
        return fits[0].anova()
    library = fits[0].core.library
    cores = [fit.core for fit in fits if not isinstance(fit, LinearFit)]
    if cores:
        table = nested_deviance(cores)
        return TableResult(table, summary.nested_deviance_printout(table), library)
    table = nested_anova([fit.core for fit in fits])
    return TableResult(table, summary.nested_anova_printout(table), library)


class LinearFit(Fit[LinearModel]):
    """A fit from `lm`. Its tables come back in the dataframe library that its data came in."""

    _CLUSTERED = "hc1"

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return math.sqrt(self.core.solution.variance)

    @property
    def r2(self) -> float:
        """The share of the variance that is explained. As in R, it is about zero if there is no intercept."""
        return self.core.solution.r2

    @property
    def adj_r2(self) -> float:
        """R-squared, adjusted for the number of coefficients."""
        return self.core.solution.adj_r2

    @property
    def f_statistic(self) -> float:
        """The F statistic of all terms together, which is NaN when there are none."""
        return self.core.solution.f_statistic

    @property
    def f_p_value(self) -> float:
        """The p-value of `f_statistic`."""
        return float(f_p_value(self.f_statistic, self.core.solution.df_model, self.df_residual))

    def anova(self) -> TableResult:
        """Test what each term adds to those before it.

        Returns
        -------
        TableResult
            It prints as R's does, and `table()` has `term`, `df`, `sum_sq`, `mean_sq`, `f` and `p`.

        Examples
        --------
        >>> nf.lm("mpg ~ wt + hp", "examples/mtcars.csv").anova()["sum_sq"].round(1).to_list()
        [847.7, 83.3, 195.0]
        """
        table = sequential_anova(self.core)
        printout = summary.sequential_anova_printout(table, self.core.design.response.label)
        return TableResult(table, printout, self.core.library)

    @lazy_on_dask
    def predict(self, new: "Data", scale: ResponseScale = "response") -> Floats:
        """Predict the response of new rows.

        Parameters
        ----------
        new : table or path
            Matched to the fitted columns by name. A Dask frame gets a lazy answer.
        scale : {"response", "original"}
            "original" undoes a `log` or `sqrt` of the response, which gives a median and not a mean.

        Returns
        -------
        array of shape (n_rows,)
            NaN where a predictor is missing.

        Examples
        --------
        >>> nf.lm("log(mpg) ~ wt", "examples/mtcars.csv").predict({"wt": [3]}, scale="original").round(1)
        array([20.4])
        """
        inverse = self.core.design.response.inverse_for(scale)
        predictions = self.core.predict(as_table(new, self.kinds))
        return inverse(predictions) if inverse else predictions

    @lazy_on_dask
    def predict_interval(
        self,
        new: "Data",
        level: float = 0.95,
        kind: Literal["prediction", "confidence"] = "prediction",
        weights: str | None = None,
        scale: ResponseScale = "response",
    ) -> Floats:
        """Give limits for the response of new rows, or for its mean.

        Parameters
        ----------
        new, scale
            As in `predict`.
        level : float
            The share of such intervals that hold the truth.
        kind : {"prediction", "confidence"}
            For a new row's own value, or for the mean of all such rows.
        weights : str, optional
            A column of `new`. Without it a new row has weight 1, as in R.

        Returns
        -------
        array of shape (n_rows, 2)

        Examples
        --------
        >>> nf.lm("mpg ~ wt", "examples/mtcars.csv").predict_interval({"wt": [3]}).round(1)
        array([[14.9, 27.6]])
        """
        inverse = self.core.design.response.inverse_for(scale)
        limits = self.core.predict_interval(as_table(new, self.kinds), level, kind, weights)
        return inverse.limits(limits) if inverse else limits

    def evaluate(
        self, test: "Data", *, scale: ResponseScale = "response", by: str | None = None
    ) -> "Evaluation":
        """Score the predictions for rows whose response is known.

        Parameters
        ----------
        test : table or path
            Rows that the model was not fitted to, with their response.
        scale : "response" or "original"
            "original" gives the errors in the column's own units, where the response is its log or root.
        by : str, optional
            A column of `test`. The printout and `table()` then have a row for each of its levels.

        Returns
        -------
        Evaluation

        Examples
        --------
        >>> nf.lm("mpg ~ wt", "examples/mtcars.csv").evaluate({"wt": [2, 4], "mpg": [27, 15]}).n
        2
        """
        from nearfit.api.evaluation import as_evaluation
        from nearfit.validation.evaluation import Request, evaluate_linear

        test = self._in_memory(test, "evaluate")
        return as_evaluation(evaluate_linear(self.core, test, Request(scale=scale, by=by)))

    def _headline(self) -> tuple[str, str]:
        return "Linear model", f"R-squared {self.r2:.4g}; residual standard error {self.sigma:.4g}"

    def _notes(self, errors: Errors | None) -> list[str]:
        return summary.notes(self.core, errors)

    def _summary(self, errors: Errors) -> Printout:
        return summary.linear_summary(self.core, errors, self._reading)

    def _statistics(self) -> dict[str, object]:
        quartiles = dict(zip(("min", "q1", "median", "q3", "max"), self.core.residual_quartiles))
        names = ("sigma", "r2", "adj_r2", "f_statistic", "f_p_value")
        return {"residuals": quartiles, **{name: getattr(self, name) for name in names}}
