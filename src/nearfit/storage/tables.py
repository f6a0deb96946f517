"""The schema of what both families of model hold: tables, and the variables of a formula."""

from nearfit.formula import Variable
from nearfit.storage.schema import (
    CODES,
    FLOATS,
    LABEL,
    MATRIX,
    TEXT,
    WHOLE,
    either,
    many,
    optional,
    record,
    word,
)
from nearfit.tables.columns import Categories, Numbers
from nearfit.tables.table import Table
from nearfit.tables.vectors import Vectors

NUMBER_KINDS = ("real", "integer", "date", "datetime", "time", "duration")
CATEGORY_KINDS = ("text", "logical", "category", "ordered")
KIND = word(*NUMBER_KINDS, *CATEGORY_KINDS)

_COLUMN = either(
    "column",
    numbers=(Numbers, record(Numbers, values=FLOATS, kind=word(*NUMBER_KINDS), remainders=optional(FLOATS))),
    vectors=(Vectors, record(Vectors, values=MATRIX)),
    categories=(Categories, record(Categories, codes=CODES, levels=many(LABEL), kind=word(*CATEGORY_KINDS))),
)
TABLE = record(
    Table, names=many(TEXT), columns=many(_COLUMN), n_rows=WHOLE, library=word("pandas", "polars", "pyarrow")
)
VARIABLE = record(Variable, source=TEXT, learned=optional(many(many(LABEL))))
TERMS = many(many(VARIABLE))
