"""Inference about a fit's coefficients, and the influence of its rows on them.

Standard errors are classical, or those of R's sandwich package, which hold when rows differ in variance or
come in clusters. The sandwich builds on each row's leverage, as the measures of influence do.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError, bad_value, choose, typed
from nearfit.models.linear.distributions import t_multiplier, t_p_value
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.solution import ratio
from nearfit.runtime.threads import blas_threads_for
from nearfit.tables.columns import MISSING, Categories, Label, as_categories

Columns = dict[str, Any]

# A row this close to leverage 1 is fitted exactly, and its residual is only rounding.
FULL_LEVERAGE = 1 - 1e-12

ErrorKind = Literal["classical", "hc0", "hc1", "hc2", "hc3"]
Totals = tuple[list[Label], Floats]  # some clusters, and how far each one moves each estimate

_LEVERAGE_POWERS = {"classical": 0.0, "hc0": 0.0, "hc1": 0.0, "hc2": 0.5, "hc3": 1.0}


class Errors(NamedTuple):
    """Standard errors, and what kind they are."""

    values: Floats
    kind: str = "classical"
    cluster: str | None = None
    n_clusters: int | None = None


@np.errstate(divide="ignore", invalid="ignore")
def coefficient_table(model: LinearModel, errors: Errors | None = None) -> Columns:
    estimates = model.solution.estimates.copy()
    se = standard_errors(model, "classical") if errors is None else errors.values
    tests = {
        "t" if model.has_dispersion else "z": estimates / se,
        "p": t_p_value(estimates / se, model.df_tests),
    }
    return {"term": list(model.design.names), "estimate": estimates, "se": se, **tests}


def confidence_intervals(model: LinearModel, level: float, errors: Errors) -> Columns:
    estimates = model.solution.estimates
    margins = t_multiplier(level, model.df_tests) * errors.values
    return {"term": list(model.design.names), "lower": estimates - margins, "upper": estimates + margins}


def variance_inflation(model: LinearModel) -> Columns:
    """Return Fox and Monette's generalised inflation factor of each term, which for one column is the usual
    one.
    """
    design = model.design
    solution = model.solution
    if not solution.intercept:
        raise NearfitError("Variance inflation is measured about the means. Fit the model with an intercept.")
    if solution.rank < design.width:
        aliased = design.names[int(np.isnan(solution.estimates).argmax())]
        raise NearfitError(
            f"{aliased} is aliased, so its variance inflation is infinite. Remove it and fit again."
        )
    logs = [_log_volume(solution.factor[1:, s]) + _log_volume(solution.inverse[s].T) for s in design.spans]
    df = np.array([span.stop - span.start for span in design.spans], np.int64)
    return {"term": list(design.term_labels), "vif": np.exp(2 * np.array(logs)), "df": df}


def _log_volume(columns: Floats) -> float:
    return float(np.log(np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))).sum())


@dataclass(frozen=True, eq=False)
class Influence:
    """The influence of each complete row.

    The last four fields are NaN at weight 0, and the last three at leverage 1.
    """

    row: Ints
    fitted: Floats
    residual: Floats
    hat: Floats
    rstandard: Floats
    rstudent: Floats
    cooks_distance: Floats


@np.errstate(divide="ignore", invalid="ignore")
def influence(model: LinearModel) -> Influence:
    """Measure each row's influence as R does for `glm`.

    For `lm` that comes to the same, since its two kinds of residual are one.
    """
    solution = model.solution
    deviance = model.deviance_residuals
    hat = np.where(model.weights > 0, leverage(model), np.nan)
    rest = np.where(hat < 1, 1 - hat, np.nan)
    dispersion = model.dispersion or np.nan
    pearson_squares = np.square(model.weighted_residuals) / rest
    rstudent = np.sign(deviance) * np.sqrt(deviance**2 + hat * pearson_squares)
    if model.has_dispersion:
        variance_without_row = (model.dispersion * solution.df_residual - pearson_squares) / (
            solution.df_residual - 1
        )
        rstudent /= np.sqrt(variance_without_row if solution.df_residual > 1 else np.nan)
    return Influence(
        row=model.rows.numbers.copy(),
        fitted=model.fitted.copy(),
        residual=model.reported_residuals.copy(),
        hat=hat,
        rstandard=deviance / np.sqrt(dispersion * rest),
        rstudent=rstudent,
        cooks_distance=pearson_squares * hat / (rest * dispersion * solution.rank),
    )


def leverage(model: LinearModel) -> Floats:
    with blas_threads_for(model.design.width):
        lengths = [
            model.solution.leverage(matrix) for _, matrix in model.training_blocks(with_response=False)
        ]
    hat = np.concatenate(lengths) * model.working_weights
    return np.where(hat > FULL_LEVERAGE, 1.0, hat)


def standard_errors(model: LinearModel, se: str) -> Floats:
    solution = model.solution
    power = choose("se", se, _LEVERAGE_POWERS)
    if se == "classical":
        return solution.unit_errors * np.sqrt(model.dispersion)
    variances = model.fold(partial(_variances, power), partial(np.sum, axis=0))
    return _errors(model, variances * (ratio(solution.n, solution.df_residual) if se == "hc1" else 1))


def clustered_errors(model: LinearModel, se: str, cluster: str) -> tuple[Floats, int]:
    """Return clustered standard errors, and the number of clusters.

    The rows of `model` carry the column `cluster`.
    """
    solution = model.solution
    power = choose("se", se, _LEVERAGE_POWERS)
    if se == "classical":
        raise bad_value("se", se, f"takes rows to be independent. With {typed('cluster')}, leave it out.")
    if power:
        totals = np.array(list(_adjusted_totals(model, power, cluster)))
    else:
        _, totals = model.fold(partial(_cluster_totals, cluster), _merged)
    if (count := len(totals)) < 2:
        raise NearfitError("All rows are in one cluster. Name a column with more values.", option="cluster")
    correction = 1 if power else count / (count - 1)
    if se == "hc1":
        correction *= ratio(solution.n - 1, solution.df_residual)
    return _errors(model, np.square(totals).sum(axis=0) * correction), count


def _errors(model: LinearModel, variances: Floats) -> Floats:
    """Convert variances to standard errors. They are NaN for a fit with no residual degrees of freedom."""
    return model.solution.spread_out(np.sqrt(variances if model.solution.df_residual else np.nan))


def _variances(power: float, model: LinearModel) -> Floats:
    pulls = model.working_weights * model.residuals
    if power:
        hat = leverage(model)
        if hat.max() == 1:
            raise _undefined(
                power, f"row {model.rows.numbers[hat.argmax()]}", "Merge levels that have one row"
            )
        pulls /= (1 - hat) ** power
    variances = np.zeros(model.solution.rank)
    for rows, rotated in _rotated_blocks(model):
        variances += np.square(model.solution.covariance_root @ rotated * pulls[rows]).sum(axis=1)
    return variances


def _undefined(power: float, culprit: str, remedy: str) -> NearfitError:
    return NearfitError(
        f"HC{2 * power + 1:.0f} errors are not defined, because {culprit} alone decides a coefficient "
        f"(its leverage is 1). {remedy}, or use {typed('se', 'hc1')}.",
        option="se",
    )


def _rotated_blocks(model: LinearModel) -> Iterator[tuple[slice, Floats]]:
    with blas_threads_for(model.design.width):
        for rows, matrix in model.training_blocks(with_response=False):
            yield rows, model.solution.rotated(matrix)


def _clusters(model: LinearModel, cluster: str) -> Categories:
    """Return each row's cluster. A row of weight 0 is in none."""
    column = as_categories(model.rows.table[cluster])
    counts = model.weights > 0
    if (blank := column.missing & counts).any():
        row = model.rows.numbers[blank.argmax()]
        raise NearfitError(f"Row {row} has no cluster. Fill it in, or drop that row.", option="cluster")
    return replace(column, codes=np.where(counts, column.codes, MISSING)).as_learned()


def _cluster_totals(cluster: str, model: LinearModel) -> Totals:
    column = _clusters(model, cluster)
    pulls = model.working_weights * model.residuals
    totals = np.zeros((model.solution.rank, len(column.levels) + 1))  # the last is that of no cluster
    for rows, rotated in _rotated_blocks(model):
        for total, scores in zip(totals, rotated * pulls[rows]):
            np.add.at(total, column.codes[rows], scores)
    return list(column.levels), (model.solution.covariance_root @ totals[:, :-1]).T


def _adjusted_totals(model: LinearModel, power: float, cluster: str) -> Iterator[Floats]:
    """Yield how far each cluster moves the estimates, as HC2 or HC3 adjusts it.

    Each cluster's weighted residuals are multiplied by (I - H)^-power, where H = Z'ZW is its block of the hat
    matrix.

    That is I + Z' g(ZWZ') ZW for g(m) = ((1 - m)^-power - 1) / m, which is as wide as the model, not as the
    cluster. Rows are read cluster by cluster, so that only one has its matrices in memory.
    """
    column = _clusters(model, cluster)
    weights = model.working_weights
    order = np.argsort(column.codes, kind="stable")[np.count_nonzero(column.missing) :]
    codes, weights, pulls = column.codes[order], weights[order], (weights * model.residuals)[order]
    ordered = replace(model, source=model.source.map(lambda rows: rows.take(order)))

    def pieces() -> Iterator[tuple[int, Floats]]:
        for rows, z in _rotated_blocks(ordered):
            edges = np.flatnonzero(np.diff(codes[rows])) + 1
            matrix = np.vstack([z, pulls[rows]])
            for start, stop in pairwise([0, *edges, z.shape[1]]):
                piece = matrix[:, start:stop]
                yield codes[rows][start], np.array([piece, piece * weights[rows][start:stop]]) @ piece.T

    for code, group in groupby(pieces(), key=itemgetter(0)):
        plain, weighted = reduce(np.add, map(itemgetter(1), group))
        leverages, axes = np.linalg.eigh(weighted[:-1, :-1])
        if leverages.max(initial=0) > 1 - 1e-9:
            raise _undefined(power, f"cluster {column.levels[code]!r}", "Remove the terms that single it out")
        leverages = np.maximum(leverages, 1e-100)
        gains = np.expm1(-power * np.log1p(-leverages)) / leverages
        total = plain[:-1, -1] + plain[:-1, :-1] @ (axes @ (gains * (weighted[:-1, -1] @ axes)))
        yield model.solution.covariance_root @ total


def _merged(parts: list[Totals]) -> Totals:
    places: dict[Label, int] = {}
    positions = [[places.setdefault(label, len(places)) for label in labels] for labels, _ in parts]
    merged = np.zeros((len(places), parts[0][1].shape[1]))
    for at, (_, totals) in zip(positions, parts):
        merged[at] += totals
    return list(places), merged
