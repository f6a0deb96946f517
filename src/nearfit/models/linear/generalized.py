"""The fitted generalised linear model: the weighted linear model of its last step, and a link."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.source import RowSource
from nearfit.errors import NearfitError, require
from nearfit.formula import Terms
from nearfit.models.linear.families import (
    Family,
    FamilyResponse,
    Outcomes,
    Working,
    check_response,
    has_fractions,
    log_likelihood,
)
from nearfit.models.linear.fitting import learn_design, typical_values
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.scoring import Diverged, Scoring, divergence_refusal, maximise_likelihood
from nearfit.models.linear.solution import normal_log_likelihood
from nearfit.tables.table import Table


@dataclass(frozen=True, eq=False)
class GeneralizedModel(LinearModel):
    """A fitted generalised linear model. `predict` and `predict_interval` answer on the scale of the link."""

    response: FamilyResponse
    weighted_at: Floats  # the coefficients before the last step; as in R, their weights give the errors
    deviance: float
    iterations: int

    @property
    def family(self) -> Family:
        return self.response.family

    @property
    def dispersion(self) -> float:
        if not self.family.has_dispersion:
            return 1.0
        return self.deviance / self.solution.df_residual if self.solution.df_residual else math.nan

    @property
    def has_dispersion(self) -> bool:
        return self.family.has_dispersion

    @cached_property
    def outcomes(self) -> Outcomes:
        return self.response.outcomes(self.design, self.rows.table, lambda row: self.rows.numbers[row])

    @property
    def weights(self) -> Floats:
        return self.outcomes.weights

    @cached_property
    def linear_predictor(self) -> Floats:
        return self._linear_predictor(self.solution.coefficients)

    @property
    def fitted(self) -> Floats:
        return self.family.mean(self.linear_predictor)

    @cached_property
    def working_weights(self) -> Floats:
        eta = self._linear_predictor(self.weighted_at)
        return self._weighted(self.family.working(self.outcomes.y, eta).weights)

    @cached_property
    def residuals(self) -> Floats:
        """R's working residuals, on the scale of the link."""
        return np.where(self.weights > 0, self._working.response - self.linear_predictor, 0)

    @property
    def weighted_residuals(self) -> Floats:
        """Pearson's residuals."""
        return self.residuals * np.sqrt(self._weighted(self._working.weights))

    @property
    def deviance_residuals(self) -> Floats:
        return np.sign(self.residuals) * np.sqrt(self._weighted(np.maximum(self._working.deviances, 0)))

    @property
    def reported_residuals(self) -> Floats:
        return self.deviance_residuals

    @cached_property
    def null_deviance(self) -> float:
        return self.of_first_terms(0).deviance

    @property
    def df_null(self) -> int:
        return self.solution.n - self.solution.intercept

    @cached_property
    def log_likelihood(self) -> float:
        if self.family.has_dispersion:
            log_weights = self.fold(lambda m: float(np.log(m.weights[m.weights > 0]).sum()), math.fsum)
            return normal_log_likelihood(self.deviance, self.solution.n, log_weights)
        return self.fold(lambda m: log_likelihood(m.family, m.outcomes, m.linear_predictor), math.fsum)

    @cached_property
    def has_fractions(self) -> bool:
        return self.fold(lambda part: has_fractions(part.family, part.outcomes), any)

    def summarise(self) -> None:
        _ = self.null_deviance, self.log_likelihood, self.has_fractions

    def of_first_terms(self, count: int) -> "GeneralizedModel":
        scoring = Scoring(self.design, self.response, self.solution.shift)
        return _fitted(scoring.with_terms(range(count)), self.source, self.n_dropped)

    def actual(self, table: Table) -> Floats:
        """Return the response, on the scale of the mean."""
        return self.response.read(
            self.design.terms, self.design.conform(table, self.design.response_columns)
        )[0]

    def predict_interval(self, table: Table, level: float, kind: str, weights: str | None = None) -> Floats:
        if kind == "prediction" and not self.family.has_dispersion:
            raise NearfitError(
                f"A {self.family.name} model has limits for its mean, and none for a new row's own value. "
                "Ask for confidence limits.",
                option="kind",
            )
        return super().predict_interval(table, level, kind, weights)

    def check(self) -> None:
        responses = self.design.terms.responses
        classes = self.response.classes
        is_binomial = self.family.name == "binomial"
        require(len(responses) <= 1 + is_binomial, "The responses")
        require(
            not classes or (is_binomial and len(responses) == 1 and len(set(classes)) == len(classes) == 2),
            "The classes",
        )
        is_finite = np.isfinite(self.weighted_at).all() and 0 <= self.deviance < math.inf
        require(self.weighted_at.shape == (self.design.width,) and is_finite, "The last step's numbers")
        super().check()

    @property
    def _working(self) -> Working:
        return self.family.working(self.outcomes.y, self.linear_predictor)

    def _weighted(self, values: Floats) -> Floats:
        return self.weights * np.where(self.weights > 0, values, 0)  # a weightless row may have overflowed

    def _linear_predictor(self, coefficients: Floats) -> Floats:
        blocks = self.training_blocks(with_response=False)
        return np.concatenate([coefficients @ matrix[:-1] - matrix[-1] for _, matrix in blocks])


def fit_generalized(terms: Terms, given: RowSource, family: Family, weights: str | None) -> GeneralizedModel:
    design, source, sample = learn_design(terms, given, weights, partial(check_response, family))
    response = FamilyResponse.learn(family, design.terms, sample.table)
    scoring = Scoring(design, response, typical_values(design, sample, with_response=False))
    return _fitted(scoring, source, len(given) - len(source))


def _fitted(scoring: Scoring, source: RowSource, n_dropped: int) -> GeneralizedModel:
    try:
        ending = maximise_likelihood(scoring, source)
    except Diverged as diverged:
        raise divergence_refusal(scoring, source, diverged) from None
    last_step = ending.previous, max(ending.loss, 0.0), ending.iterations
    return GeneralizedModel(
        scoring.design, ending.solved.solution, source, n_dropped, scoring.response, *last_step
    )
