"""The text of R's `summary` and `anova` for a generalised linear model."""

from nearfit.models.linear.coefficients import Columns, Errors
from nearfit.models.linear.generalized import GeneralizedModel
from nearfit.models.linear.summary import (
    anova_lines,
    call_lines,
    coefficient_lines,
    dropped_lines,
    errors_phrase,
    joined_sections,
    model_lines,
    perfect_fit_notes,
)
from nearfit.tables.columns import level_text
from nearfit.tables.layout import align
from nearfit.tables.numerals import format_number, format_numbers

DIGITS = 5
_TITLES = {
    "df": "Df",
    "deviance": "Deviance",
    "df_residual": "Resid. Df",
    "residual_deviance": "Resid. Dev",
    "f": "F",
}


def summary_text(model: GeneralizedModel, errors: Errors, more_notes: tuple[str, ...] = ()) -> str:
    family, dispersion = model.family.name, format_number(model.dispersion, 7)
    deviances = zip(
        ("Null deviance:", "Residual deviance:"),
        format_numbers([model.null_deviance, model.deviance], DIGITS),
        [" on"] * 2,
        map(str, (model.df_null, model.solution.df_residual)),
        [" degrees of freedom"] * 2,
    )
    aic = format_number(model.information_criterion(2), DIGITS)
    sections = [
        call_lines(model, "glm", f", family = {family}"),
        coefficient_lines(model, errors),
        [f"(Dispersion parameter for {family} family taken to be {dispersion})"],
        [*align(list(deviances), left=()), *dropped_lines(model.n_dropped), f"AIC: {aic}"],
        [f"Number of Fisher Scoring iterations: {model.iterations}"],
    ]
    return joined_sections(sections, [*notes(model, errors), *more_notes])


def notes(model: GeneralizedModel, errors: Errors | None = None) -> list[str]:
    """What R's summary leaves unsaid, or gives as a warning."""
    found = perfect_fit_notes(model)
    if model.response.classes and model.response.classes != (False, True):
        failure, success = map(level_text, model.response.classes)
        found.append(f"Note: the model gives the probability of {success}, as against {failure}.")
    if model.has_fractions:
        found.append("Note: some counts are not whole numbers, so use robust standard errors, and not AIC.")
    if errors and errors.kind != "classical":
        found.append(f"Note: the standard errors and tests are {errors_phrase(errors)}.")
    return found


def sequential_text(table: Columns, model: GeneralizedModel) -> str:
    heading = [
        f"Model: {model.family.name}, link: {model.family.link}",
        f"Response: {model.design.response_label}",
        "Terms added sequentially (first to last)",
    ]
    return _text([*(line for text in heading for line in (text, "")), ""], table["term"], table)


def nested_text(table: Columns) -> str:
    return _text(*model_lines(table["formula"]), table)


def _text(heading: list[str], labels: list[str], table: Columns) -> str:
    titles = {key: _TITLES[key] for key in table if key in _TITLES}
    titles["p"] = "Pr(>F)" if "f" in table else "Pr(>Chi)"
    return "\n".join(["Analysis of Deviance Table", "", *anova_lines(heading, labels, table, titles)])
