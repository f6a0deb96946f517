"""Maximum likelihood by Fisher scoring, which is iteratively reweighted least squares.

At a linear predictor eta, the family gives each row a working response z and a weight w. The next
coefficients solve the least-squares problem (X'WX) b = X'Wz, which takes one pass over the rows.

The loop starts and stops as R's `glm.fit` does, so that the numbers agree to the last printed digit. Beyond
that, it halves a step that makes matters worse, and it does not stop while any row is still on the move. A
fit whose coefficients run away is refused, with the terms that are to blame.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.source import RowSource
from nearfit.errors import NearfitError, first_few
from nearfit.models.linear.design import BLOCK_CELLS, Design
from nearfit.models.linear.families import FamilyResponse, Outcomes
from nearfit.models.linear.solution import (
    NARROW,
    Solution,
    Triangle,
    column_norms,
    merge,
    solve,
    triangle_of,
    triangle_of_products,
)
from nearfit.runtime.threads import blas_threads_for, each

MAX_ITERATIONS = 50
MAX_HALVINGS = 30
LOSS_TOLERANCE = 1e-8

MAX_SHARES = 16  # of a part's rows, for threads; they never depend on the number of threads
NEGLIGIBLE = 1e-6
Reduction = Literal["products", "qr", "none"]

SUSPECTS_TRIED = 3
MOST_NAMED = 6


@dataclass(frozen=True, eq=False)
class Ending:
    coefficients: Floats
    previous: Floats
    solved: "_Approximation"  # the approximation at `previous`, from which the last step was taken
    loss: float
    iterations: int
    has_converged: bool


class Diverged(Exception):
    """A failure to converge.

    It carries how hard each column runs away, and the number of a row that is proved separated, if any.
    """

    def __init__(self, pulls: Floats, row: int | None = None) -> None:
        self.pulls = pulls
        self.row = row
        self.is_separated = row is not None


class Pass(NamedTuple):
    """What some rows say about a step, and about the coefficients that it leads to."""

    deviance: float
    reach: float
    harm: float  # the most that the step moves a row away from an exact fit, which may be infinitely far
    n: int
    reduced: Floats | Triangle  # the weighted matrix's cross products, its R factor, or nothing


@dataclass(frozen=True, eq=False)
class Scoring:
    """The passes over the rows that Fisher scoring makes for one design.

    Coefficients are those of the shifted columns, with 0 where aliased.
    """

    design: Design
    response: FamilyResponse
    shift: Floats
    ridge: Floats | None = None  # if given, the sum of (ridge × coefficient)² is added to the deviance

    def with_terms(self, positions: Sequence[int]) -> "Scoring":
        """Return the scoring of a smaller model.

        A column keeps its shift, found by its name, and one that is new to the smaller design has none.
        """
        design = self.design.with_terms(positions)
        shifts = dict(zip(self.design.names, self.shift))
        return Scoring(
            design, self.response, np.array([*(shifts.get(name, 0.0) for name in design.names), 0.0])
        )

    @property
    def _block_rows(self) -> int:
        """The rows in a block.

        They are more than for QR alone, since a step makes many calls a block, and threads wait while Python
        runs.
        """
        return max(4 * BLOCK_CELLS // (self.design.width + 1), self.design.block_rows)

    def blocks(self, part: Dataset, share: slice) -> Iterator[tuple[Floats, Outcomes]]:
        """Yield blocks of the shifted matrix, whose last column is minus the offsets, with their outcomes."""
        table = part.table.take(share)
        numbers = part.numbers[share]
        outcomes = self.response.outcomes(self.design, table, lambda row: int(numbers[row]))
        for rows, matrix in self.design.blocks(table, with_response=False, size=self._block_rows):
            matrix -= self.shift[:, None]
            yield matrix, Outcomes(*(values[rows] for values in outcomes))

    def measure(self, at: Floats | None, reduction: Reduction, part: Dataset) -> Pass:
        """Make one pass over a part of the rows.

        `at` holds the coefficients and the step to them. Without it, the pass is the first.
        """
        size = max(4 * self._block_rows, -(-len(part) // MAX_SHARES))
        size = size if self.design.width < NARROW else len(part)
        shares = [slice(start, start + size) for start in range(0, len(part), size)]

        def measure_share(share: slice) -> Pass:
            return joined(self._measure_block(at, reduction, *block) for block in self.blocks(part, share))

        with blas_threads_for(self.design.width):
            return joined(each(measure_share, shares))

    @np.errstate(over="ignore", invalid="ignore")  # an overflow shows in the deviance or in the solver
    def _measure_block(
        self, at: Floats | None, reduction: Reduction, matrix: Floats, outcomes: Outcomes
    ) -> Pass:
        y, weights, trials = outcomes
        family = self.response.family
        counts = weights > 0
        if at is None:
            eta = family.start(y, trials)
            reach = 0.0
            harm = 0.0
        else:
            eta, moved = at @ matrix[:-1] * counts
            eta -= matrix[-1] * counts
            reach = np.abs(moved).max()
            harm = _harms(moved, family.sides(y)).max()
        working = family.working(y, eta)
        matrix[-1] += working.response
        reduced: Floats | Triangle = np.zeros(0)
        if reduction == "products":
            matrix *= np.sqrt(weights * working.weights)
            reduced = matrix @ matrix.T
        elif reduction == "qr":
            reduced = triangle_of(matrix, np.zeros(len(matrix)), weights * working.weights)
        return Pass(float(weights @ working.deviances), reach, harm, int(np.count_nonzero(counts)), reduced)

    def separated_rows(self, direction: Floats, reach: float, part: Dataset) -> tuple[bool, list[int]]:
        """Say whether `direction` harms no row beyond rounding, and find the first row that it moves far.

        If so, the likelihood rises along it for ever.
        """
        far = []
        for matrix, (y, weights, _) in self.blocks(part, slice(0, len(part))):
            moved = direction @ matrix[:-1] * (weights > 0)
            rounding = 10 * NEGLIGIBLE * np.abs(direction) @ np.abs(matrix[:-1])
            if (_harms(moved, self.response.family.sides(y)) > rounding).any():
                return False, []
            far.append(np.abs(moved) > reach / 2)
        return True, part.numbers[np.concatenate(far)][:1].tolist()


def _all_separated(parts: list[tuple[bool, list[int]]]) -> tuple[bool, list[int]]:
    return all(is_harmless for is_harmless, _ in parts), [row for _, rows in parts for row in rows][:1]


def _harms(moved: Floats, sides: Floats) -> Floats:
    return np.abs(moved) - sides * moved


def joined(passes: Iterable[Pass]) -> Pass:
    """Combine passes over parts of the rows.

    Few matrices are held at a time, since a wide model's are large.
    """
    numbers = []

    def noted(one: Pass) -> Any:
        numbers.append(one[:-1])
        return one.reduced

    stream = map(noted, passes)
    first = next(stream)
    reduced = merge(chain([first], stream)) if isinstance(first, Triangle) else sum(stream, first)
    deviance, reach, harm, n = np.array(numbers).T
    return Pass(float(deviance.sum()), float(reach.max()), float(harm.max()), int(n.sum()), reduced)


@dataclass(frozen=True, eq=False)
class _Approximation:
    """The least-squares problem that is closest to the likelihood at some coefficients."""

    scoring: Scoring
    source: RowSource
    at: Floats | None
    found: Pass

    @property
    def loss(self) -> float:
        if self.scoring.ridge is None or self.at is None:
            return self.found.deviance
        return self.found.deviance + float(np.square(self.scoring.ridge * self.at[0]).sum())

    @property
    def reach(self) -> float:
        return self.found.reach

    @cached_property
    def quick_triangle(self) -> Triangle | None:
        reduced = self.found.reduced
        if isinstance(reduced, Triangle) or not reduced.size:
            return None
        return triangle_of_products(reduced, self.found.n)

    @cached_property
    def solution(self) -> Solution:
        if not self.found.n:
            raise NearfitError("No row has any trials or weight. Add rows that do.")
        design = self.scoring.design
        triangle = self.quick_triangle or self.found.reduced
        if not isinstance(triangle, Triangle):
            triangle = self.source.fold(partial(self.scoring.measure, self.at, "qr"), joined).reduced
        assert isinstance(triangle, Triangle)
        if self.scoring.ridge is not None:  # a penalty is one more row for each column, with a response of 0
            penalty_rows = np.diag(np.append(self.scoring.ridge, 0.0))
            triangle = merge([triangle, Triangle(penalty_rows, design.width, 0.0)])
        with blas_threads_for(design.width):
            labels = (*design.names, design.response.label)
            return solve(triangle, self.scoring.shift, design.terms.intercept, labels)


def maximise_likelihood(scoring: Scoring, source: RowSource) -> Ending:
    """Find the coefficients of greatest likelihood, or raise `Diverged` where there are none or none are
    found.
    """

    def approximation(at: Floats | None, reduction: Reduction) -> _Approximation:
        return _Approximation(
            scoring, source, at, source.fold(partial(scoring.measure, at, reduction), joined)
        )

    can_diverge = scoring.ridge is None
    start = approximation(None, "products")
    sizes = column_norms(start.solution.r)[:-1]

    def approximate(here: _Approximation, coefficients: Floats, step: Floats) -> _Approximation:
        # The matrix is half a pass's cost. After a step that promises next to nothing, it can wait.
        is_last = np.square(here.solution.r[:, :-1] @ step).sum() < LOSS_TOLERANCE * here.loss
        reduction: Reduction = "none" if is_last else "products" if here.quick_triangle else "qr"
        there = approximation(np.array([coefficients, step]), reduction)
        seems_separated = there.reach > 0.1 and there.found.harm <= NEGLIGIBLE / 10 * there.reach
        if seems_separated and can_diverge:
            # So far it might be one outlier, beside which all other rows seem to stand still.
            pulls = _pulls(step, sizes)
            test = partial(scoring.separated_rows, np.where(pulls > 0, step, 0), there.reach)
            is_harmless, separated = source.fold(test, _all_separated)
            if is_harmless and separated:
                raise Diverged(pulls, separated[0])
        return there

    ending = _iterate(start, approximate)
    if can_diverge and (not ending.has_converged or ending.solved.solution.rank < start.solution.rank):
        raise Diverged(_pulls(ending.coefficients - ending.previous, sizes))
    return ending


def _pulls(step: Floats, sizes: Floats) -> Floats:
    pulls = np.abs(step) * sizes
    return np.where(pulls > NEGLIGIBLE * pulls.max(initial=0), pulls, 0)


def _iterate(
    start: _Approximation, approximate: Callable[[_Approximation, Floats, Floats], _Approximation]
) -> Ending:
    """Take steps until the loss settles. `approximate` gets the last approximation, coefficients and step."""
    here = start
    loss = math.inf
    proposal = start.solution.coefficients
    previous = np.zeros_like(proposal)
    for iteration in range(1, MAX_ITERATIONS + 1):
        for halvings in range(MAX_HALVINGS):
            coefficients = previous + (proposal - previous) / 2**halvings if halvings else proposal
            there = approximate(here, coefficients, coefficients - previous)
            rise = (there.loss - loss) / (abs(there.loss) + 0.1)
            is_accepted = rise < LOSS_TOLERANCE  # false for NaN, too
            if is_accepted:
                break
        has_converged = not halvings and abs(rise) < LOSS_TOLERANCE and _is_still(there, loss)
        if has_converged or not is_accepted or iteration == MAX_ITERATIONS:
            break
        here = there
        loss = there.loss
        previous = coefficients
        proposal = there.solution.coefficients
    return Ending(coefficients, previous, here, there.loss, iteration, has_converged)


def _is_still(there: _Approximation, last_loss: float) -> bool:
    """Say whether the rows have stopped moving.

    R's own test passes under separation, and whenever tiny weights make the loss far less than its 0.1.

    A full step that moves no linear predictor by 1 proves that the likelihood has a finite maximum.
    """
    return there.reach < (0.5 if abs(there.loss - last_loss) < 1e-6 * there.loss else 1e-4)


def divergence_refusal(scoring: Scoring, source: RowSource, diverged: Diverged) -> NearfitError:
    if diverged.is_separated:
        scoring, diverged = _smallest_separated(scoring, source, diverged)
    design = scoring.design
    suspects = _suspects(scoring, diverged)
    if diverged.is_separated and not suspects:
        return NearfitError(
            f"{design.response_label} has the same outcome in every row, so no finite estimate fits it. "
            "Add rows with another outcome.",
            column=design.response.name,
        )
    terms = first_few((design.term_labels[term] for term in suspects), MOST_NAMED) or "the intercept"
    first = int(design.terms.intercept)
    columns = [column for column in np.argsort(-diverged.pulls) if column >= first and diverged.pulls[column]]
    names = ", ".join(design.names[c] for c in columns) if 0 < len(columns) <= MOST_NAMED else terms
    if diverged.is_separated:
        certain = "the outcome" if scoring.response.family.name == "binomial" else "a count of 0"
        cause = (
            f"{design.response_label} is separated by {terms}: {certain} is predicted without error in "
            f"row {diverged.row} and any like it, so there is no finite estimate for {names}."
        )
    else:
        cause = f"The fit does not converge: the estimate for {names} keeps moving, as under separation."
    return NearfitError(
        f"{cause} Remove or simplify {terms}, merge rare levels, or add rows.",
        column=design.terms.terms[suspects[0]][0].columns[0] if suspects else None,
    )


def _suspects(scoring: Scoring, diverged: Diverged) -> list[int]:
    pulls = np.array([diverged.pulls[span].max() for span in scoring.design.spans])
    return [int(term) for term in np.argsort(-pulls) if pulls[term]]


def _smallest_separated(scoring: Scoring, source: RowSource, diverged: Diverged) -> tuple[Scoring, Diverged]:
    """Find few terms that are enough to separate the rows.

    Once all rows are separated, innocent coefficients run away too.
    """
    suspects = _suspects(scoring, diverged)
    trials = [[], *([term] for term in suspects[:SUSPECTS_TRIED]), suspects[:2], suspects[:3]]
    for terms in trials:
        if len(terms) < len(suspects):
            smaller = scoring.with_terms(sorted(terms))
            try:
                maximise_likelihood(smaller, source)
            except Diverged as again:
                if again.is_separated:
                    return smaller, again
    return scoring, diverged
