"""The schema of a linear or generalised linear model."""

from nearfit.formula import Terms
from nearfit.models.linear.coding import Factor, Numeric
from nearfit.models.linear.design import Design
from nearfit.models.linear.families import FAMILIES
from nearfit.models.linear.generalized import GeneralizedModel
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.outcomes import Response
from nearfit.models.linear.solution import Solution
from nearfit.models.linear.training import CompleteRows
from nearfit.storage.schema import (
    FLAG,
    FLOATS,
    INTS,
    LABEL,
    MATRIX,
    REAL,
    TEXT,
    WHOLE,
    either,
    many,
    optional,
    pair,
    record,
    word,
)
from nearfit.storage.tables import KIND, TABLE, TERMS, VARIABLE

_FORMULA = record(
    Terms,
    text=TEXT,
    responses=many(VARIABLE),
    terms=TERMS,
    intercept=FLAG,
    offsets=many(VARIABLE),
    removed=many(VARIABLE),
    written=many(TEXT),
)
_CODING = either(
    "coding",
    numeric=(Numeric, record(Numeric, suffixes=many(TEXT))),
    factor=(Factor, record(Factor, levels=many(LABEL), ordered=FLAG)),
)
_DESIGN = record(
    Design, terms=_FORMULA, codings=many(_CODING), kinds=many(pair(TEXT, KIND)), weights=optional(TEXT)
)
_SOLUTION = record(
    Solution, estimates=FLOATS, r=MATRIX, shift=FLOATS, rss=REAL, n=WHOLE, log_weights=REAL, intercept=FLAG
)
_ROWS = record(CompleteRows, table=TABLE, dropped=INTS)

_RESPONSE = record(
    lambda family, classes: Response(FAMILIES[family], classes),
    lambda response: {"family": response.family.name, "classes": response.classes},
    family=word(*FAMILIES),
    classes=many(LABEL),
)
_FIT = {"design": _DESIGN, "solution": _SOLUTION, "rows": _ROWS}
_GENERALIZED = record(
    GeneralizedModel, **_FIT, response=_RESPONSE, weighted_at=FLOATS, deviance=REAL, iterations=WHOLE
)

MODEL = either("model", lm=(LinearModel, record(LinearModel, **_FIT)), glm=(GeneralizedModel, _GENERALIZED))
