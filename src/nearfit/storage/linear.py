"""The schema of a linear or generalised linear model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory
from nearfit.errors import require
from nearfit.formula import Terms
from nearfit.models.linear.design import Design, Factor, Numeric
from nearfit.models.linear.families import FAMILIES, FamilyResponse
from nearfit.models.linear.fitting import weighed
from nearfit.models.linear.generalized import GeneralizedModel
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.solution import Solution
from nearfit.storage.schema import (
    FLAG,
    FLOATS,
    INTS,
    LABEL,
    MATRIX,
    REAL,
    TEXT,
    WHOLE,
    Part,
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
_ROWS = record(dict, dict, table=TABLE, dropped=INTS)

_RESPONSE = record(
    lambda family, classes: FamilyResponse(FAMILIES[family], classes),
    lambda response: {"family": response.family.name, "classes": response.classes},
    family=word(*FAMILIES),
    classes=many(LABEL),
)


def _taken_apart(model: LinearModel) -> dict[str, Any]:
    rows = model.rows
    dropped = np.delete(np.arange(len(rows) + model.n_dropped), rows.numbers)
    return vars(model) | {"rows": {"table": rows.table, "dropped": dropped}}


def _put_together(kind: type[LinearModel], design: Design, rows: dict, **fields: Any) -> LinearModel:
    table, dropped = rows["table"], rows["dropped"]
    total = table.n_rows + len(dropped)
    require(table.kinds == dict(design.kinds), "The columns")
    require((np.diff(dropped, prepend=-1, append=total) > 0).all(), "The numbers of the dropped rows")
    complete = replace(Dataset.of_table(table), numbers=np.delete(np.arange(total), dropped))
    return kind(design, source=InMemory(weighed(complete, design.weights)), n_dropped=len(dropped), **fields)


def _fit(kind: type[LinearModel], **more: Part) -> tuple[type, Part]:
    build = partial(_put_together, kind)
    return kind, record(build, _taken_apart, design=_DESIGN, solution=_SOLUTION, rows=_ROWS, **more)


MODEL = either(
    "model",
    lm=_fit(LinearModel),
    glm=_fit(GeneralizedModel, response=_RESPONSE, weighted_at=FLOATS, deviance=REAL, iterations=WHOLE),
)
