"""The text of R's `summary` and `anova` for a linear model."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np

from nearfit.arrays import Floats
from nearfit.models.linear.coefficients import Columns, Errors, coefficient_table
from nearfit.models.linear.distributions import f_p_value
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.printing import (
    format_estimates,
    format_p_values,
    format_rounded,
    format_zapped,
    starred_table,
)
from nearfit.models.linear.solution import Solution
from nearfit.tables.layout import align, harmless
from nearfit.tables.numerals import format_number, format_numbers

DIGITS, ANOVA_DIGITS = 4, 5
QUARTILES = ("Min", "1Q", "Median", "3Q", "Max")
RESIDUALS_PER_LINE = 10


def summary_text(model: LinearModel, errors: Errors | None = None, more_notes: tuple[str, ...] = ()) -> str:
    sections = [
        call_lines(model, "lm"),
        _residual_lines(model),
        coefficient_lines(model, errors),
        _fit_lines(model.solution, model.n_dropped),
    ]
    return joined_sections(sections, [*notes(model, errors), *more_notes])


def joined_sections(sections: list[list[str]], notes: list[str]) -> str:
    wrapped = (textwrap.wrap(harmless(note), 80, break_long_words=False) for note in notes)
    return "\n\n".join("\n".join(lines) for lines in (*sections, *wrapped))


def call_lines(model: LinearModel, function: str, options: str = "") -> list[str]:
    weights = "" if model.design.weights is None else f", weights = {model.design.weights}"
    return ["Call:", harmless(f"{function}(formula = {model.design.terms.text}{options}{weights})")]


def errors_phrase(errors: Errors) -> str:
    return errors.kind.upper() + (f" over {errors.n_clusters:,} clusters" if errors.n_clusters else "")


def dropped_lines(count: int) -> list[str]:
    return [f"  ({count} observation{'s' * (count > 1)} deleted due to missingness)"] if count else []


def notes(model: LinearModel, errors: Errors | None = None) -> list[str]:
    """What a reader of R's summary would not expect."""
    found = []
    if names := [model.design.names[column] for column in model.solution.nearly_collinear]:
        verb, them = ("is", "it") if len(names) == 1 else ("are", "them")
        found.append(
            f"Note: {', '.join(names)} {verb} nearly collinear with earlier terms, and R would drop {them}. "
            "Centring the predictors, or poly() for powers, usually avoids this."
        )
    found += perfect_fit_notes(model)
    if errors and errors.kind != "classical":
        found.append(
            f"Note: the standard errors and t tests are {errors_phrase(errors)}; the F test is classical."
        )
    return found


def perfect_fit_notes(model: LinearModel) -> list[str]:
    is_perfect = model.has_dispersion and model.solution.df_residual and model.solution.is_perfect
    return ["Note: the fit is essentially perfect, so its tests are unreliable."] if is_perfect else []


def _residual_lines(model: LinearModel) -> list[str]:
    title = "Weighted Residuals:" if model.has_unequal_weights else "Residuals:"
    if model.solution.df_residual == 0:
        return [title, f"ALL {model.solution.rank} residuals are 0: no residual degrees of freedom!"]
    if model.solution.df_residual > 5:
        return [
            title,
            *align([QUARTILES, format_zapped(model.residual_quartiles, DIGITS + 1, DIGITS)], left=()),
        ]
    numbers, residuals = model.fold(lambda m: np.array([m.rows.numbers, m.weighted_residuals]), np.hstack)
    rows = [[f"{number:.0f}" for number in numbers], format_numbers(residuals, DIGITS)]
    lines = [title]
    for start in range(0, len(rows[0]), RESIDUALS_PER_LINE):
        lines += align([row[start : start + RESIDUALS_PER_LINE] for row in rows], left=())
    return lines


def coefficient_lines(model: LinearModel, errors: Errors | None) -> list[str]:
    table, test = coefficient_table(model, errors), "t" if model.has_dispersion else "z"
    count, aliased = len(table["term"]), np.isnan(table["estimate"])
    if not count:
        return ["No Coefficients"]
    shared = format_estimates(np.concatenate([table["estimate"], table["se"]]), DIGITS)
    cells = {
        "Estimate": shared[:count],
        "Std. Error": shared[count:],
        f"{test} value": format_rounded(table[test], DIGITS - 1, DIGITS),
        f"Pr(>|{test}|)": format_p_values(table["p"], DIGITS - 1),
    }
    cells = {title: np.where(aliased, "NA", column).tolist() for title, column in cells.items()}
    singular = f" ({aliased.sum()} not defined because of singularities)" if aliased.any() else ""
    return [f"Coefficients:{singular}", *starred_table(table["term"], cells, table["p"])]


def _fit_lines(solution: Solution, n_dropped: int) -> list[str]:
    sigma = format_number(float(_brief(solution.variance**0.5)), DIGITS)
    lines = [f"Residual standard error: {sigma} on {solution.df_residual} degrees of freedom"]
    lines += dropped_lines(n_dropped)
    if solution.df_model:
        p = f_p_value(np.array([solution.f_statistic]), solution.df_model, solution.df_residual)
        df = f"{solution.df_model} and {solution.df_residual} DF"
        lines += [
            f"Multiple R-squared:  {_brief(solution.r2)},\tAdjusted R-squared:  {_brief(solution.adj_r2)}",
            f"F-statistic: {_brief(solution.f_statistic)} on {df},"
            f"  p-value: {format_p_values(p, DIGITS)[0].replace('NaN', 'NA')}",
        ]
    return lines


def _brief(value: float) -> str:
    return f"{value:.{DIGITS}g}" if np.isfinite(value) else format_number(value, DIGITS)


def sequential_anova_text(table: Columns, response: str) -> str:
    titles = {"df": "Df", "sum_sq": "Sum Sq", "mean_sq": "Mean Sq", "f": "F value", "p": "Pr(>F)"}
    return _anova_text([f"Response: {response}"], table["term"], table, titles)


def nested_anova_text(table: Columns) -> str:
    titles = {
        "df_residual": "Res.Df",
        "rss": "RSS",
        "df": "Df",
        "sum_sq": "Sum of Sq",
        "f": "F",
        "p": "Pr(>F)",
    }
    return _anova_text(*model_lines(table["formula"]), table, titles)


def model_lines(formulas: Sequence[str]) -> tuple[list[str], list[str]]:
    """The heading of a table of several models, and the labels of its rows."""
    numbers = [str(number) for number in range(1, len(formulas) + 1)]
    return [f"Model {number}: {formula}" for number, formula in zip(numbers, formulas)], numbers


def _anova_text(heading: list[str], labels: list[str], table: Columns, titles: Mapping[str, str]) -> str:
    return "\n".join(["Analysis of Variance Table", "", *anova_lines(heading, labels, table, titles)])


def anova_lines(
    heading: list[str], labels: list[str], table: Columns, titles: Mapping[str, str]
) -> list[str]:
    cells = {
        title: np.where(np.isnan(table[key]), "", _anova_cells(key, table[key])).tolist()
        for key, title in titles.items()
    }
    return [*map(harmless, heading), *starred_table(labels, cells, table["p"])]


def _anova_cells(key: str, values: Floats) -> list[str]:
    if key == "p":
        return format_p_values(values, ANOVA_DIGITS - 1)
    if key == "f":
        return format_rounded(values, ANOVA_DIGITS - 1, ANOVA_DIGITS)
    if key.startswith("df"):
        return [f"{value:.0f}" for value in values]
    return format_zapped(values, ANOVA_DIGITS, ANOVA_DIGITS)
