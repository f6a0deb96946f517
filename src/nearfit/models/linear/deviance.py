"""Analysis of deviance: of one generalised model's terms in turn, and of models nested in each other."""

from collections.abc import Sequence

import numpy as np

from nearfit.errors import NearfitError
from nearfit.models.linear.anova import check_nested
from nearfit.models.linear.coefficients import Columns
from nearfit.models.linear.distributions import chi_squared_p_value, f_p_value
from nearfit.models.linear.generalized import GeneralizedModel


def sequential_deviance(model: GeneralizedModel) -> Columns:
    """What each term adds to those before it, which takes a fit for each."""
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
    """Each model against the one before: by chi-squared, or by F with the dispersion of the largest."""
    df_residual = np.array([model.solution.df_residual for model in models])
    deviances = np.array([model.deviance for model in models])
    df, drops = 0.0 - np.diff(df_residual, prepend=np.nan), 0.0 - np.diff(deviances, prepend=np.nan)
    if are_growing:
        drops = np.where(df == 0, 0, np.maximum(drops, 0))
    table = {"df_residual": df_residual, "residual_deviance": deviances, "df": df, "deviance": drops}
    tested = np.where((df != 0) & (df * drops >= 0), np.abs(drops), np.nan)
    largest = models[int(df_residual.argmin())]
    if not largest.has_dispersion:
        return table | {"p": chi_squared_p_value(tested, np.abs(df))}
    f = tested / np.abs(df) / largest.dispersion
    return table | {"f": f, "p": f_p_value(f, np.abs(df), largest.solution.df_residual)}
