"""Nearest-neighbour regression and classification on real tables, with the linear model beside it."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Names load on first use, so that `import nearfit` pays for no heavy library.
_HOMES = {
    "NearfitError": "errors",
    "Index": "api.index",
    "Neighbors": "api.neighbors",
    "Minkowski": "neighbors.metrics",
    "read_table": "io",
    "LocalPolynomial": "neighbors.local",
    "Quantile": "neighbors.aggregators",
    "TrimmedMean": "neighbors.aggregators",
    "knn": "api.knn",
    "lm": "api.linear",
    "glm": "api.generalized",
    "anova": "api.linear",
    "load": "api.loading",
    "compare": "api.comparison",
    "correlations": "api.exploring",
    "pairs": "api.exploring",
    "bias_variance": "api.simulation",
    "KNNRegressor": "estimators.models",
    "KNNClassifier": "estimators.models",
    "AutoKNNRegressor": "estimators.models",
    "AutoKNNClassifier": "estimators.models",
    "NearestNeighbors": "estimators.unsupervised",
    "KNeighborsTransformer": "estimators.unsupervised",
    "KNNImputer": "estimators.imputing",
    "LocalOutlierFactor": "estimators.unsupervised",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearfit' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nearfit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
