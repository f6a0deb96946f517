"""Logistic regression of two classes with a ridge penalty, by the loop that `glm` uses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from nearfit.arrays import Floats
from nearfit.models.linear.families import Binomial
from nearfit.models.linear.scoring import reweight

_MAX_GRADIENTS = 200


def fit_ridge_logistic(
    matrix: Any, y: Floats, weights: Floats, offset: Floats, has_intercept: bool
) -> Floats:
    """The intercept, which has no penalty, and then a slope for each column of a dense or sparse matrix."""
    family, penalty = Binomial(), np.r_[0.0, np.ones(matrix.shape[1])]

    def times(coefficients: Floats) -> Floats:
        return has_intercept * coefficients[0] + matrix @ coefficients[1:]

    def summed(values: Floats) -> Floats:
        return np.r_[has_intercept * values.sum(), values @ matrix]

    @dataclass(frozen=True, eq=False)
    class Step:
        loss: float
        reach: float
        coefficients: Floats
        gradient: Floats
        curvatures: Floats  # by row

        def solve(self) -> Floats:
            # Conjugate gradients, because the Hessian of thousands of dummies would cost more than the rest.
            def hessian(direction: Floats) -> Floats:
                return summed(self.curvatures * times(direction)) + penalty * direction

            operator = LinearOperator((len(penalty),) * 2, hessian, dtype=float)
            return self.coefficients + cg(operator, self.gradient, rtol=1e-4, maxiter=_MAX_GRADIENTS)[0]

    def at(coefficients: Floats, reach: float) -> Step:
        eta = times(coefficients) + offset
        working = family.working(y, eta)
        gradient = summed(weights * (y - family.mean(eta))) - penalty * coefficients
        loss = weights @ working.deviances + penalty @ coefficients**2
        return Step(float(loss), reach, coefficients, gradient, weights * working.weights)

    start = np.zeros(len(penalty))
    start[0] = -has_intercept * np.average(offset, weights=weights)
    ending = reweight(at(start, np.inf), lambda _, there, step: at(there, float(np.abs(times(step)).max())))
    return ending.coefficients
