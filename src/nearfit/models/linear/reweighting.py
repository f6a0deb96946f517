"""Iteratively reweighted least squares, for any matrix and any penalty.

It starts and stops as R's `glm.fit` does, so that the numbers agree to the last printed digit. Beyond that,
it halves a step that makes matters worse, and it does not stop while any row is still on the move.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from nearfit.arrays import Floats

MAX_ITERATIONS, MAX_HALVINGS = 50, 30
LOSS_TOLERANCE = 1e-8


class Approximation(Protocol):
    """How matters stand at some coefficients: see `Family.working`."""

    @property
    def loss(self) -> float:
        """The deviance, plus any penalty."""

    @property
    def reach(self) -> float:
        """The most that the step to here changed a row's linear predictor."""

    def solve(self) -> Floats:
        """The coefficients of the weighted least-squares fit to the working response."""


A = TypeVar("A", bound=Approximation)


@dataclass(frozen=True, eq=False)
class Ending(Generic[A]):
    coefficients: Floats
    previous: Floats
    solved: A  # the approximation at `previous`, from which the last step was taken
    loss: float
    iterations: int
    has_converged: bool


def reweight(start: A, approximate: Callable[[A, Floats, Floats], A]) -> Ending[A]:
    """`start` is made at `Family.start`. `approximate` takes the last one, coefficients and their step."""
    here, loss, proposal = start, math.inf, start.solve()
    previous = np.zeros_like(proposal)
    for iteration in range(1, MAX_ITERATIONS + 1):
        for halvings in range(MAX_HALVINGS):
            coefficients = previous + (proposal - previous) / 2**halvings if halvings else proposal
            there = approximate(here, coefficients, coefficients - previous)
            rise = (there.loss - loss) / (abs(there.loss) + 0.1)
            if is_accepted := rise < LOSS_TOLERANCE:  # false for NaN, too
                break
        has_converged = not halvings and abs(rise) < LOSS_TOLERANCE and _is_still(there, loss)
        if has_converged or not is_accepted or iteration == MAX_ITERATIONS:
            break
        here, loss, previous, proposal = there, there.loss, coefficients, there.solve()
    return Ending(coefficients, previous, here, there.loss, iteration, has_converged)


def _is_still(there: Approximation, last_loss: float) -> bool:
    """R's test passes under separation, and whenever tiny weights make the loss far less than its 0.1.

    A full step that moves no linear predictor by 1 proves that the likelihood has a finite maximum.
    """
    return there.reach < (0.5 if abs(there.loss - last_loss) < 1e-6 * there.loss else 1e-4)
