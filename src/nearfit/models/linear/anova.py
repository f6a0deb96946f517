"""Analysis of variance and of deviance: of one model's terms in turn, and of models nested in each other."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from nearfit.errors import NearfitError
from nearfit.models.linear.distributions import chi_squared_p_value, f_p_value
from nearfit.models.linear.generalized import GeneralizedModel
from nearfit.models.linear.inference import Columns
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.solution import Triangle, column_norms, merge, triangle_of

NESTING_TOLERANCE = 1e-5


@np.errstate(divide="ignore", invalid="ignore")
def sequential_anova(model: LinearModel) -> Columns:
    """Test what each term adds to those before it. A term that is wholly aliased has no row."""
    solution = model.solution
    rows = []
    for label, span in zip(model.design.term_labels, model.design.spans):
        first, stop = np.searchsorted(solution.kept, [span.start, span.stop])
        effects = solution.effects[first:stop]
        if len(effects):
            rows.append((label, len(effects), effects @ effects))
    labels, df, sum_sq = map(np.array, zip(*rows, ("Residuals", solution.df_residual, solution.rss)))
    mean_sq = sum_sq / df
    f = np.append(mean_sq[:-1] / solution.variance, np.nan)
    p = f_p_value(f, df, solution.df_residual)
    return {"term": labels.tolist(), "df": df, "sum_sq": sum_sq, "mean_sq": mean_sq, "f": f, "p": p}


@np.errstate(divide="ignore", invalid="ignore")
def nested_anova(models: Sequence[LinearModel]) -> Columns:
    """Test each model against the one before, with the variance of the largest."""
    check_nested(models)
    largest = max((model.solution for model in models), key=lambda solution: solution.rank)
    df_residual = np.array([model.solution.df_residual for model in models])
    rss = np.array([model.solution.rss for model in models])
    df = 0.0 - np.diff(df_residual, prepend=np.nan)
    sum_sq = 0.0 - np.diff(rss, prepend=np.nan)
    mean_sq = sum_sq / np.where(df == 0, np.nan, df)
    f = np.where(df * sum_sq >= 0, mean_sq / largest.variance, np.nan)
    p = f_p_value(f, np.abs(df), largest.df_residual)
    formulas = [model.design.terms.text for model in models]
    return {
        "formula": formulas,
        "df_residual": df_residual,
        "rss": rss,
        "df": df,
        "sum_sq": sum_sq,
        "f": f,
        "p": p,
    }


def check_nested(models: Sequence[LinearModel]) -> None:
    for pair in pairwise(models):
        _check_comparable(*sorted(pair, key=lambda model: model.solution.rank))


def _check_comparable(smaller: LinearModel, larger: LinearModel) -> None:
    texts = f"{smaller.design.terms.text!r} and {larger.design.terms.text!r}"
    if len(smaller.rows) != len(larger.rows):
        raise NearfitError(
            f"{texts} were fitted to {len(smaller.rows):,} and {len(larger.rows):,} rows. "
            "Drop the incomplete rows first, and fit both to the same table."
        )
    responses = [model.actual(model.rows.table) for model in (smaller, larger)]
    if not np.array_equal(responses[0], responses[1], equal_nan=True):
        raise NearfitError(f"{texts} have different responses. Fit both to the same response and rows.")
    if not np.array_equal(smaller.weights, larger.weights):
        raise NearfitError(f"{texts} have different weights. Fit both with the same weights.")
    r = merge(_joint_triangles(smaller, larger)).r
    rank = larger.solution.rank
    if (column_norms(r[rank:, rank:]) > NESTING_TOLERANCE * column_norms(r[:, rank:])).any():
        raise NearfitError(f"{texts} are not nested, so no test applies. Compare their `aic` instead.")


def _joint_triangles(smaller: LinearModel, larger: LinearModel) -> Iterator[Triangle]:
    """Yield triangles of the larger model's columns, followed by all that they must span.

    That is the smaller one's columns, and any extra offset.
    """
    size = larger.design.block_rows
    weights = larger.weights
    outer = larger.solution
    inner = smaller.solution
    shift = np.concatenate([outer.shift[outer.kept], inner.shift[inner.kept], [0.0]])
    blocks = (model.design.blocks(model.rows.table, False, size) for model in (larger, smaller))
    for (rows, wide), (_, narrow) in zip(*blocks):
        yield triangle_of(
            np.vstack([wide[outer.kept], narrow[inner.kept], wide[-1] - narrow[-1]]), shift, weights[rows]
        )


def sequential_deviance(model: GeneralizedModel) -> Columns:
    """Test what each term adds to those before it, which takes a fit for each."""
    labels = model.design.term_labels
    table = _drops([*map(model.of_first_terms, range(len(labels))), model], are_growing=True)
    return {"term": ["NULL", *labels], "df": table.pop("df"), "deviance": table.pop("deviance"), **table}


def nested_deviance(models: Sequence[GeneralizedModel]) -> Columns:
    if len(families := sorted({model.family.name for model in models})) > 1:
        raise NearfitError(
            f"The fits are {' and '.join(families)}, so no test applies. Give them one family."
        )
    check_nested(models)
    return {"formula": [model.design.terms.text for model in models], **_drops(models, are_growing=False)}


@np.errstate(divide="ignore", invalid="ignore")
def _drops(models: Sequence[GeneralizedModel], are_growing: bool) -> Columns:
    """Test each model against the one before: by chi-squared, or by F with the dispersion of the largest."""
    df_residual = np.array([model.solution.df_residual for model in models])
    deviances = np.array([model.deviance for model in models])
    df = 0.0 - np.diff(df_residual, prepend=np.nan)
    drops = 0.0 - np.diff(deviances, prepend=np.nan)
    if are_growing:
        drops = np.where(df == 0, 0, np.maximum(drops, 0))
    table = {"df_residual": df_residual, "residual_deviance": deviances, "df": df, "deviance": drops}
    tested = np.where((df != 0) & (df * drops >= 0), np.abs(drops), np.nan)
    largest = models[int(df_residual.argmin())]
    if not largest.has_dispersion:
        return table | {"p": chi_squared_p_value(tested, np.abs(df))}
    f = tested / np.abs(df) / largest.dispersion
    return table | {"f": f, "p": f_p_value(f, np.abs(df), largest.solution.df_residual)}
