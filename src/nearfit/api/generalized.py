"""`glm`, and the generalised linear fit that users hold."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from nearfit.api.display import TableResult
from nearfit.api.fits import Cluster, Fit, fitted
from nearfit.api.predictor import lazy_on_dask
from nearfit.arrays import Floats
from nearfit.errors import NearfitError, choose, typed
from nearfit.io.inputs import as_table
from nearfit.models.decisions import Policy
from nearfit.models.linear import summary
from nearfit.models.linear.anova import sequential_deviance
from nearfit.models.linear.families import FAMILIES, FamilyName
from nearfit.models.linear.generalized import GeneralizedModel, fit_generalized
from nearfit.models.linear.inference import ErrorKind, Errors, confidence_intervals
from nearfit.options import Costs, Data, Frame
from nearfit.tables.columns import Label
from nearfit.tables.levels import level_value
from nearfit.tables.printout import Printout

if TYPE_CHECKING:
    from nearfit.api.evaluation import Evaluation

LinkScale = Literal["response", "link"]


def glm(
    formula: str, data: "Data", family: FamilyName = "gaussian", weights: str | None = None
) -> "GeneralizedFit":
    """Fit a generalised linear model, such as logistic regression, with R's formulas, names and numbers.

    Parameters
    ----------
    formula : str
        As for `lm`. A binomial response is 0 or 1, logical, two classes of which the second is the success,
        a share of successes, or `cbind(successes, failures)`.
    data : table or path
        As for `lm`.
    family : {"gaussian", "binomial", "poisson"}
        The distribution of the response. The links are the identity, the logit and the logarithm.
    weights : str, optional
        A column that multiplies each row's log-likelihood. For a share, it is the number of trials.

    Returns
    -------
    GeneralizedFit

    Raises
    ------
    NearfitError
        If some terms separate the outcomes, so that an estimate is infinite, or if the fit does not converge.

    Examples
    --------
    >>> nf.glm("am ~ wt", "examples/mtcars.csv", family="binomial")
    Logistic regression: am ~ wt
    32 rows; deviance 19.176, from 43.23; AIC 23.176
      (Intercept)   12.04
      wt           -4.024
    """
    if isinstance(formula, str) and not isinstance(family, str):  # as when the arguments are in R's order
        raise NearfitError(
            "The family comes third, as text: glm('y ~ x', data, 'binomial').", option="family"
        )
    fit = partial(fit_generalized, family=choose("family", family, FAMILIES), weights=weights)
    return GeneralizedFit(*fitted("glm", formula, data, weights, fit))


class GeneralizedFit(Fit[GeneralizedModel]):
    """A fit from `glm`. Its tables come back in the dataframe library that its data came in."""

    _CLUSTERED = "hc0"

    @property
    def family(self) -> FamilyName:
        """The name of the family, as it was given to `glm`."""
        return self.core.family.name

    @property
    def classes(self) -> tuple[Label, ...]:
        """The failure and the success, if the response holds two classes. Otherwise it is empty."""
        return tuple(map(level_value, self.core.response.classes))

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood by which the fit falls short of a perfect one."""
        return self.core.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept and the offsets."""
        return self.core.null_deviance

    @property
    def df_null(self) -> int:
        """The degrees of freedom of `null_deviance`."""
        return self.core.df_null

    @property
    def dispersion(self) -> float:
        """The residual variance of a Gaussian fit, and 1 for the others."""
        return self.core.dispersion

    @property
    def iterations(self) -> int:
        """The steps of Fisher scoring that the fit took."""
        return self.core.iterations

    def odds_ratios(
        self, level: float = 0.95, se: ErrorKind | None = None, cluster: "Cluster | None" = None
    ) -> "Frame":
        """Give the factor by which one more unit of each column multiplies a binomial fit's odds.

        Parameters
        ----------
        level, se, cluster
            As in `confint`.

        Returns
        -------
        table
            `term`, `ratio`, `lower` and `upper`.

        Examples
        --------
        >>> round(nf.glm("am ~ wt", "examples/mtcars.csv", "binomial").odds_ratios()["ratio"][1], 3)
        0.018
        """
        return self._ratios("binomial", level, se, cluster)

    def rate_ratios(
        self, level: float = 0.95, se: ErrorKind | None = None, cluster: "Cluster | None" = None
    ) -> "Frame":
        """Give the factor by which one more unit of each column multiplies a Poisson fit's mean.

        Parameters
        ----------
        level, se, cluster
            As in `confint`.

        Returns
        -------
        table
            `term`, `ratio`, `lower` and `upper`.

        Examples
        --------
        >>> round(nf.glm("carb ~ wt", "examples/mtcars.csv", "poisson").rate_ratios()["ratio"][1], 2)
        1.27
        """
        return self._ratios("poisson", level, se, cluster)

    def anova(self) -> TableResult:
        """Test what each term adds to those before it, by the fall in deviance.

        Returns
        -------
        TableResult
            It prints as R's does. `table()` has `term`, `df`, `deviance`, `df_residual`, `residual_deviance`
            and `p`, which is by chi-squared, or for a Gaussian fit by `f`.

        Examples
        --------
        >>> round(nf.glm("am ~ wt + hp", "examples/mtcars.csv", "binomial").anova()["p"][2], 4)
        0.0025
        """
        table = sequential_deviance(self.core)
        return TableResult(table, summary.sequential_deviance_printout(table, self.core), self.core.library)

    @lazy_on_dask
    def predict(self, new: "Data", scale: LinkScale = "response") -> Floats:
        """Predict the mean of new rows: a probability of success, or an expected count.

        Parameters
        ----------
        new : table or path
            Matched to the fitted columns by name. A Dask frame gets a lazy answer.
        scale : {"response", "link"}
            "link" gives the linear predictor: the log of the odds, or of the count.

        Returns
        -------
        array of shape (n_rows,)
            NaN where a predictor is missing.

        Examples
        --------
        >>> nf.glm("am ~ wt", "examples/mtcars.csv", "binomial").predict({"wt": [2, 4]}).round(2)
        array([0.98, 0.02])
        """
        return self._from_link(scale)(self.core.predict(as_table(new, self.kinds)))

    @lazy_on_dask
    def predict_interval(
        self,
        new: "Data",
        level: float = 0.95,
        kind: Literal["confidence", "prediction"] = "confidence",
        scale: LinkScale = "response",
    ) -> Floats:
        """Give limits for the mean of new rows. They are symmetric on the scale of the link.

        Parameters
        ----------
        new, scale
            As in `predict`.
        level : float
            The share of such intervals that hold the truth.
        kind : {"confidence", "prediction"}
            Only a Gaussian fit has limits for a new row's own value.

        Returns
        -------
        array of shape (n_rows, 2)

        Examples
        --------
        >>> nf.glm("am ~ wt", "examples/mtcars.csv", "binomial").predict_interval({"wt": [3]}).round(2)
        array([[0.23, 0.76]])
        """
        return self._from_link(scale)(self.core.predict_interval(as_table(new, self.kinds), level, kind))

    def evaluate(
        self,
        test: "Data",
        *,
        positive: Label | None = None,
        costs: "Costs | None" = None,
        threshold: float | None = None,
        by: str | None = None,
    ) -> "Evaluation":
        """Score the predictions for rows whose response is known.

        Parameters
        ----------
        test : table or path
            Rows that the model was not fitted to, with their response.
        positive : label, optional
            The class that `threshold`, precision and recall are of. With a `threshold`, the default is the
            success, whose probability `predict` gives. Otherwise it is 1, TRUE or Yes, or else the rarer.
        costs : dict, optional
            The cost of each (actual, predicted) mistake; others cost 1. The cheapest class is predicted.
        threshold : float, optional
            In place of `costs`: the positive class is predicted from this probability up.
        by : str, optional
            A column of `test`. The printout and `table()` then have a row for each of its levels.

        Returns
        -------
        Evaluation
            Of classes, for a binomial fit to one trial a row. Counts and shares are scored as numbers.

        Examples
        --------
        >>> fit = nf.glm("am ~ wt", "examples/mtcars.csv", "binomial")
        >>> fit.evaluate({"wt": [2, 4], "am": [1, 0]}).accuracy
        1.0
        """
        from nearfit.api.evaluation import as_evaluation
        from nearfit.validation.evaluation import Request, evaluate_linear

        test = self._in_memory(test, "evaluate")
        request = Request(Policy(positive, costs, threshold), by=by)
        return as_evaluation(evaluate_linear(self.core, test, request))

    def _from_link(self, scale: LinkScale) -> Callable[[Floats], Floats]:
        return choose("scale", scale, {"response": self.core.family.mean, "link": lambda eta: eta})

    @np.errstate(over="ignore")
    def _ratios(
        self, family: FamilyName, level: float, se: ErrorKind | None, cluster: "Cluster | None"
    ) -> "Frame":
        if self.family != family:
            raise NearfitError(
                f"Those ratios need {typed('family', family)}, and this fit is {self.family}. Use confint."
            )
        terms, *limits = confidence_intervals(self.core, level, self._errors(se, cluster)).values()
        ratios = np.exp([self.core.solution.estimates, *limits])
        return self._frame({"term": terms, **dict(zip(("ratio", "lower", "upper"), ratios))})

    def _headline(self) -> tuple[str, str]:
        kind = "Logistic" if self.family == "binomial" else self.family.capitalize()
        quality = f"deviance {self.deviance:.5g}, from {self.null_deviance:.5g}; AIC {self.aic:.5g}"
        return f"{kind} regression", quality

    def _notes(self, errors: Errors | None) -> list[str]:
        return summary.generalized_notes(self.core, errors)

    def _summary(self, errors: Errors) -> Printout:
        return summary.generalized_summary(self.core, errors, self._reading)

    def _statistics(self) -> dict[str, object]:
        names = ("family", "classes", "deviance", "null_deviance", "df_null", "dispersion", "iterations")
        return {name: getattr(self, name) for name in names}
