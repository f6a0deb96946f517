"""The schema of what both families of model hold: tables, and the variables of a formula."""

from typing import Any

from nearfit.arrays import Floats, Ints
from nearfit.formula import Variable
from nearfit.storage.schema import (
    CODES,
    FLAG,
    FLOATS,
    INTS,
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
from nearfit.tables.columns import Categories, Numbers, SparseVectors, Vectors
from nearfit.tables.table import Table

NUMBER_KINDS = ("real", "integer", "date", "datetime", "time", "duration")
CATEGORY_KINDS = ("text", "logical", "category", "ordered")
KIND = word(*NUMBER_KINDS, *CATEGORY_KINDS)


def _sparse(values: Floats, columns: Ints, starts: Ints, width: int) -> Vectors:
    from nearfit.search.matrices import as_sparse
    from nearfit.tables.sparse import SparseRows

    unchecked = SparseRows((values, columns, starts), (len(starts) - 1, width))
    return SparseVectors(SparseRows(as_sparse(unchecked, "A column")))


def _sparse_parts(column: Any) -> dict[str, Any]:
    rows = column.values
    return {"values": rows.data, "columns": rows.indices, "starts": rows.indptr, "width": rows.shape[1]}


_COLUMN = either(
    "column",
    numbers=(Numbers, record(Numbers, values=FLOATS, kind=word(*NUMBER_KINDS), remainders=optional(FLOATS))),
    sparse=(
        SparseVectors,
        record(_sparse, _sparse_parts, values=FLOATS, columns=INTS, starts=INTS, width=WHOLE),
    ),
    vectors=(Vectors, record(Vectors, values=MATRIX)),
    categories=(Categories, record(Categories, codes=CODES, levels=many(LABEL), kind=word(*CATEGORY_KINDS))),
)
TABLE = record(
    Table, names=many(TEXT), columns=many(_COLUMN), n_rows=WHOLE, library=word("pandas", "polars", "pyarrow")
)
VARIABLE = record(Variable, source=TEXT, learned=optional(many(many(LABEL))), is_free_text=FLAG)
TERMS = many(many(VARIABLE))
