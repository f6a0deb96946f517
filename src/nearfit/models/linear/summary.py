"""The printouts of R's `summary` and `anova`, for linear and generalised linear models."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from nearfit.arrays import Floats
from nearfit.models.linear.distributions import f_p_value
from nearfit.models.linear.generalized import GeneralizedModel
from nearfit.models.linear.inference import Columns, Errors, coefficient_table
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.solution import Solution
from nearfit.tables.columns import level_text
from nearfit.tables.formatting import format_number, format_numbers
from nearfit.tables.printout import Heading, Legend, Note, PrintedTable, Printout, Tabbed

DIGITS = 4
ANOVA_DIGITS = 5
QUARTILES = ("Min", "1Q", "Median", "3Q", "Max")
RESIDUALS_PER_LINE = 10

DEVIANCE_DIGITS = 5
_DEVIANCE_TITLES = {
    "df": "Df",
    "deviance": "Deviance",
    "df_residual": "Resid. Df",
    "residual_deviance": "Resid. Dev",
    "f": "F",
}

EPSILON = float(np.finfo(float).eps)
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_LEGEND = Legend("Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1")
_r_table = partial(PrintedTable, gap=1, indent=0)


def linear_summary(
    model: LinearModel, errors: Errors | None = None, more_notes: tuple[str, ...] = ()
) -> Printout:
    sections = [
        call_lines(model, "lm"),
        _residual_lines(model),
        coefficient_lines(model, errors),
        _fit_lines(model.solution, model.n_dropped),
    ]
    return joined_sections(sections, [*notes(model, errors), *more_notes])


def joined_sections(sections: list[Printout], notes: list[str]) -> Printout:
    """Put a blank line between each section or note and the next."""
    printout: Printout = []
    for section in sections:
        printout += [*section, ""]
    for note in notes:
        printout += [Note(note), ""]
    return printout[:-1]


def call_lines(model: LinearModel, function: str, options: str = "") -> Printout:
    weights = "" if model.design.weights is None else f", weights = {model.design.weights}"
    return [Heading("Call:"), f"{function}(formula = {model.design.terms.text}{options}{weights})"]


def errors_phrase(errors: Errors) -> str:
    return errors.kind.upper() + (f" over {errors.n_clusters:,} clusters" if errors.n_clusters else "")


def dropped_lines(count: int) -> list[str]:
    return [f"  ({count} observation{'s' * (count > 1)} deleted due to missingness)"] if count else []


def notes(model: LinearModel, errors: Errors | None = None) -> list[str]:
    """List what a reader of R's summary of a linear model would not expect."""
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


def _residual_lines(model: LinearModel) -> Printout:
    title = Heading("Weighted Residuals:" if model.has_unequal_weights else "Residuals:")
    if model.solution.df_residual == 0:
        return [title, f"ALL {model.solution.rank} residuals are 0: no residual degrees of freedom!"]
    if model.solution.df_residual > 5:
        quartiles = format_zapped(model.residual_quartiles, DIGITS + 1, DIGITS)
        return [title, _r_table([quartiles], [QUARTILES], left=())]
    numbers, residuals = model.fold(lambda m: np.array([m.rows.numbers, m.weighted_residuals]), np.hstack)
    labels = [f"{number:.0f}" for number in numbers]
    cells = format_numbers(residuals, DIGITS)
    lines: Printout = [title]
    for start in range(0, len(cells), RESIDUALS_PER_LINE):
        part = slice(start, start + RESIDUALS_PER_LINE)
        lines.append(_r_table([cells[part]], [labels[part]], left=()))
    return lines


def coefficient_lines(model: LinearModel, errors: Errors | None) -> Printout:
    table = coefficient_table(model, errors)
    test = "t" if model.has_dispersion else "z"
    count = len(table["term"])
    aliased = np.isnan(table["estimate"])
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
    return [Heading(f"Coefficients:{singular}"), *starred_table(table["term"], cells, table["p"])]


def _fit_lines(solution: Solution, n_dropped: int) -> Printout:
    sigma = format_number(float(_brief(solution.variance**0.5)), DIGITS)
    lines: Printout = [f"Residual standard error: {sigma} on {solution.df_residual} degrees of freedom"]
    lines += dropped_lines(n_dropped)
    if solution.df_model:
        p = f_p_value(np.array([solution.f_statistic]), solution.df_model, solution.df_residual)
        df = f"{solution.df_model} and {solution.df_residual} DF"
        r2 = f"Multiple R-squared:  {_brief(solution.r2)},"
        adjusted = f"Adjusted R-squared:  {_brief(solution.adj_r2)}"
        lines += [
            Tabbed([r2, adjusted]),
            f"F-statistic: {_brief(solution.f_statistic)} on {df},"
            f"  p-value: {format_p_values(p, DIGITS)[0].replace('NaN', 'NA')}",
        ]
    return lines


def _brief(value: float) -> str:
    return f"{value:.{DIGITS}g}" if np.isfinite(value) else format_number(value, DIGITS)


def sequential_anova_printout(table: Columns, response: str) -> Printout:
    titles = {"df": "Df", "sum_sq": "Sum Sq", "mean_sq": "Mean Sq", "f": "F value", "p": "Pr(>F)"}
    return _anova_printout([f"Response: {response}"], table["term"], table, titles)


def nested_anova_printout(table: Columns) -> Printout:
    titles = {
        "df_residual": "Res.Df",
        "rss": "RSS",
        "df": "Df",
        "sum_sq": "Sum of Sq",
        "f": "F",
        "p": "Pr(>F)",
    }
    return _anova_printout(*model_lines(table["formula"]), table, titles)


def model_lines(formulas: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the heading of a table of several models, and the labels of its rows."""
    numbers = [str(number) for number in range(1, len(formulas) + 1)]
    return [f"Model {number}: {formula}" for number, formula in zip(numbers, formulas)], numbers


def _anova_printout(
    heading: list[str], labels: list[str], table: Columns, titles: Mapping[str, str]
) -> Printout:
    return [Heading("Analysis of Variance Table"), "", *anova_lines(heading, labels, table, titles)]


def anova_lines(heading: list[str], labels: list[str], table: Columns, titles: Mapping[str, str]) -> Printout:
    cells = {
        title: np.where(np.isnan(table[key]), "", _anova_cells(key, table[key])).tolist()
        for key, title in titles.items()
    }
    return [*heading, *starred_table(labels, cells, table["p"])]


def _anova_cells(key: str, values: Floats) -> list[str]:
    if key == "p":
        return format_p_values(values, ANOVA_DIGITS - 1)
    if key == "f":
        return format_rounded(values, ANOVA_DIGITS - 1, ANOVA_DIGITS)
    if key.startswith("df"):
        return [f"{value:.0f}" for value in values]
    return format_zapped(values, ANOVA_DIGITS, ANOVA_DIGITS)


def generalized_summary(
    model: GeneralizedModel, errors: Errors, more_notes: tuple[str, ...] = ()
) -> Printout:
    family = model.family.name
    dispersion = format_number(model.dispersion, 7)
    deviances = zip(
        ("Null deviance:", "Residual deviance:"),
        format_numbers([model.null_deviance, model.deviance], DEVIANCE_DIGITS),
        [" on"] * 2,
        map(str, (model.df_null, model.solution.df_residual)),
        [" degrees of freedom"] * 2,
    )
    aic = format_number(model.information_criterion(2), DEVIANCE_DIGITS)
    sections: list[Printout] = [
        call_lines(model, "glm", f", family = {family}"),
        coefficient_lines(model, errors),
        [f"(Dispersion parameter for {family} family taken to be {dispersion})"],
        [_r_table(list(deviances), left=()), *dropped_lines(model.n_dropped), f"AIC: {aic}"],
        [f"Number of Fisher Scoring iterations: {model.iterations}"],
    ]
    return joined_sections(sections, [*generalized_notes(model, errors), *more_notes])


def generalized_notes(model: GeneralizedModel, errors: Errors | None = None) -> list[str]:
    """List what R's summary of a generalised model leaves unsaid, or gives as a warning."""
    found = perfect_fit_notes(model)
    if model.response.classes and model.response.classes != (False, True):
        failure, success = map(level_text, model.response.classes)
        found.append(f"Note: the model gives the probability of {success}, as against {failure}.")
    if model.has_fractions:
        found.append("Note: some counts are not whole numbers, so use robust standard errors, and not AIC.")
    if errors and errors.kind != "classical":
        found.append(f"Note: the standard errors and tests are {errors_phrase(errors)}.")
    return found


def sequential_deviance_printout(table: Columns, model: GeneralizedModel) -> Printout:
    heading = [
        f"Model: {model.family.name}, link: {model.family.link}",
        f"Response: {model.design.response_label}",
        "Terms added sequentially (first to last)",
    ]
    return _deviance_printout([*(line for text in heading for line in (text, "")), ""], table["term"], table)


def nested_deviance_printout(table: Columns) -> Printout:
    return _deviance_printout(*model_lines(table["formula"]), table)


def _deviance_printout(heading: list[str], labels: list[str], table: Columns) -> Printout:
    titles = {key: _DEVIANCE_TITLES[key] for key in table if key in _DEVIANCE_TITLES}
    titles["p"] = "Pr(>F)" if "f" in table else "Pr(>Chi)"
    return [Heading("Analysis of Deviance Table"), "", *anova_lines(heading, labels, table, titles)]


def starred_table(labels: Sequence[str], cells: Mapping[str, Sequence[str]], p: Floats) -> Printout:
    """Make a table of labelled rows, with stars and their legend if any p-value earns one."""
    stars = [next((mark for limit, mark in _STARS if value <= limit), "") for value in p]
    rows = list(zip(labels, *cells.values(), stars))
    table = _r_table(rows, [["", *cells, ""]], left=(0, len(cells) + 1))
    return [table, _LEGEND] if any(stars) else [table]


def format_estimates(values: Floats, digits: int) -> list[str]:
    """Write estimates and their errors with shared decimals, which give `digits` digits for the smallest."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    whole_digits = 1 + math.floor(math.log10(sizes.min())) if len(sizes) else 1
    return format_rounded(values, max(1, digits - whole_digits), digits)


def format_rounded(values: Floats, decimals: int, digits: int) -> list[str]:
    return format_numbers((round(value, decimals) for value in values.tolist()), digits)


def format_zapped(values: Floats, zap_digits: int, digits: int) -> list[str]:
    """Write numbers without what is negligible beside the largest, as R's `zapsmall` does."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    decimals = max(0, math.floor(zap_digits - math.log10(largest) + 0.5)) if largest else zap_digits
    return format_rounded(values, decimals, digits)


def format_p_values(p: Floats, digits: int) -> list[str]:
    """Write p-values as R does.

    Small and large values are formatted apart, and those below the precision are shown as a bound.
    """
    cells = np.full(len(p), "NaN", object)
    for group in (p >= 1e-4, (p >= EPSILON) & (p < 1e-4)):
        cells[group] = format_numbers(p[group], digits)
    width = max(map(len, cells[p >= EPSILON]), default=0)
    digits = max(1, digits - 2)
    if width and digits + 6 > width:
        digits = max(1, width - 7)
    cells[p < EPSILON] = ("<" if digits == 1 and width <= 6 else "< ") + format_number(EPSILON, digits)
    return cells.tolist()
