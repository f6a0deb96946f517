"""The schema of reference rows without a response."""

from typing import Any

from nearfit.data.encoder import Encoder
from nearfit.errors import require
from nearfit.models.unsupervised.reference import Reference
from nearfit.neighbors.scaling import SCALINGS, SparseTransform, check_transform
from nearfit.neighbors.transform import ScaledTransform
from nearfit.storage.knn import ENCODER, ROWS, encoded_rows
from nearfit.storage.methods import TRANSFORM
from nearfit.storage.schema import FLAG, record, word


def _taken_apart(reference: Reference) -> dict[str, Any]:
    return vars(reference) | {"rows": vars(reference.rows) | {"table": reference.table}}


def _put_together(
    encoder: Encoder, rows: dict, transform: ScaledTransform, scale: str, is_fenced: bool = False
) -> Reference:
    dataset = encoded_rows(encoder, **rows)
    require(dataset.numbers[-1] == len(dataset) - 1 and dataset.groups is None, "The rows")
    require(type(transform) is not SparseTransform and not encoder.response.variables, "The settings")
    check_transform(transform, dataset)
    return Reference(encoder, dataset, transform, scale, is_fenced)


MODEL = record(
    _put_together,
    _taken_apart,
    encoder=ENCODER,
    rows=ROWS,
    transform=TRANSFORM,
    scale=word("auto", *SCALINGS),
    is_fenced=FLAG,
)
