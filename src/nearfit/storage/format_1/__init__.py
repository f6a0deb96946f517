"""The upgrade from format 1, which stored each object as `{"class": ..., "fields": ...}`."""

from typing import Any

from nearfit.errors import NearfitError
from nearfit.storage.schema import Arrays

_TYPES = {
    "LinearModel": "lm",
    "InverseDistance": "distance",
    "TrimmedMean": "trimmed",
    "LocalPolynomial": "local",
}
_UNTAGGED = {
    "Table",
    "Variable",
    "Terms",
    "Design",
    "Solution",
    "CompleteRows",
    "Rule",
    "View",
    "Axes",
    "Curve",
}
_UNTAGGED |= {"NeighborModel", "Origin", "Training", "Encoding", "Feature", "Calibration"}


def upgraded(data: Any, arrays: Arrays) -> tuple[str, Any]:
    """The family, and the model as the current code holds it."""
    match data:
        case {"class": "LinearModel"}:
            from nearfit.storage.linear import MODEL

            return "linear", MODEL.read(_retagged(data), arrays)
        case {"class": "NeighborModel"}:
            from nearfit.storage.format_1.knn import MODEL

            return "knn", MODEL.read(_retagged(data), arrays)
    raise NearfitError("it holds no fitted model")


def _retagged(data: Any) -> Any:
    match data:
        case list():
            return [*map(_retagged, data)]
        case {"class": "LocalCurve", "fields": {"ridges": ridges, "shares": shares, **basis}}:
            return {"type": "curve", "basis": basis, "ridges": ridges, "shares": shares}
        case {"class": str(name), "fields": dict(fields)}:
            tag = {} if name in _UNTAGGED else {"type": _TYPES.get(name, name.lower())}
            return tag | {key: _retagged(value) for key, value in fields.items()}
    return data
