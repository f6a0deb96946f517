"""Open what a user passes as the rows that a nearest-neighbour model learns from.

It is apart from `inputs` because it loads Numba, which `lm` and `glm` do without.
"""

from collections.abc import Sequence
from dataclasses import replace

from nearfit.api.inputs import source_of, table_or_outline
from nearfit.data.encoder import Encoder, source_columns
from nearfit.data.encoder_fitting import draft_encoder, read_terms
from nearfit.data.response import Response
from nearfit.data.restrictions import NO_RESTRICTIONS, RestrictionOptions
from nearfit.data.source import RowSource
from nearfit.data.timeline import time_candidates, timeline
from nearfit.errors import bad_value
from nearfit.formula import Terms
from nearfit.options import Data, Time


def open_rows(
    formula: str,
    data: Data,
    sample_weight: str | None,
    groups: str | None,
    keep: str | Sequence[str] = (),
    time: Time = None,
    with_offsets: bool = False,
    restricting: RestrictionOptions = NO_RESTRICTIONS,
    keeps_text: bool = False,
) -> tuple[Terms, Encoder, RowSource]:
    """Return the formula's terms, an encoder that has yet to learn, and the rows as they came."""
    kept = (keep,) if isinstance(keep, str) else keep
    if not (isinstance(kept, Sequence) and all(isinstance(name, str) for name in kept)):
        raise bad_value("keep", keep, "is not a list of columns. Give their names.")
    table = table_or_outline(data)
    terms = read_terms(
        formula, table.names, {"sample_weight": sample_weight, "groups": groups}, kept, with_offsets
    )
    response = Response(weight_column=sample_weight, group_column=groups)
    dates = time_candidates(time, groups, table)
    used = [*source_columns([terms.responses, *terms.terms]), *response.role_columns, *dates, *kept]
    used += restricting.columns(table)
    source = source_of(data, table, used)
    response = replace(response, time_column=timeline(dates, source, isinstance(time, str)))
    restrictions = restricting.read(table, response.time_column)
    return terms, draft_encoder(terms, source, response, kept, restrictions, keeps_text), source
