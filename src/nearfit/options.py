"""What the public options may be. It imports nothing heavy, so that the command line's help can list them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from datetime import timedelta
from functools import cache
from numbers import Integral, Real
from os import PathLike
from typing import TYPE_CHECKING, ClassVar, Literal, Self, TypeAlias

from nearfit.errors import NearfitError, bad_value, choose, typed

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from numpy.typing import ArrayLike

    from nearfit.arrays import Floats
    from nearfit.io import DataFile
    from nearfit.neighbors.aggregators import Aggregator
    from nearfit.neighbors.transform import Metric
    from nearfit.tables.table import Table

KernelName = Literal[
    "uniform",
    "distance",
    "gaussian",
    "triangular",
    "epanechnikov",
    "biweight",
    "triweight",
    "tricube",
    "cos",
    "rank",
    "optimal",
]
AggregatorName = Literal["mean", "median", "mode", "harmonic"]
MetricName = Literal[
    "euclidean", "manhattan", "chebyshev", "cosine", "mahalanobis", "hamming", "gower", "haversine"
]
Scale = bool | Literal["auto", "robust", "range"]
Ties = Literal["share", "all", "first"]
TieBreak = Literal["nearest", "random"]
Device = Literal["cpu", "cuda"]
Task = Literal["regression", "classification"]
K = int | Literal["auto"] | Iterable[int]
ClassWeight = Literal["balanced"] | Mapping[object, float]
Time = str | Literal[False] | None
Costs = Mapping[tuple[object, object], float]
Columns = str | Collection[str]
Limits = Mapping[str, float | str | timedelta]
Signs = Mapping[str, int]
FilePath = str | PathLike[str]

Weights: TypeAlias = "KernelName | Callable[[Floats], ArrayLike]"
Aggregate: TypeAlias = "AggregatorName | Aggregator | Callable[[Floats, Floats], ArrayLike]"
Distance: TypeAlias = "MetricName | Metric"
RandomState: TypeAlias = "int | np.random.Generator | np.random.RandomState"
Frame: TypeAlias = "pd.DataFrame | pl.DataFrame | pa.Table"
Data: TypeAlias = "Frame | pl.LazyFrame | Mapping[str, object] | FilePath | DataFile | Table"


@dataclass(frozen=True)
class Choice:
    """A kernel, an aggregator or a metric. Its name and its fields stand for it in options and files."""

    name: ClassVar[str] = ""

    _every: ClassVar[list[type]] = []

    def __init_subclass__(cls) -> None:
        cls._every.append(cls)
        Choice.named.cache_clear()

    @classmethod
    @cache
    def named(cls) -> dict[str, type[Self]]:
        return {kind.name: kind for kind in cls._every if issubclass(kind, cls) and kind.name}

    @classmethod
    def read(cls, option: str, value: object) -> Self:
        if isinstance(value, cls):
            return value
        kinds = cls.named()
        if isinstance(value, str) and value in kinds and not fields(kinds[value]):
            return kinds[value]()
        for kind in kinds.values():
            if fields(kind) and (value is kind or str(value) in (kind.name, kind.__name__.lower())):
                needed = ", ".join(field.name for field in fields(kind) if field.default is MISSING)
                message = f"That {option} needs its settings. Call it: nf.{kind.__name__}({needed or '...'})."
                raise NearfitError(message, option=option)
        return choose(option, value, {name: kind for name, kind in kinds.items() if not fields(kind)})()

    def check_setting(self, name: str, low: float, high: float, wanted: str) -> None:
        value = getattr(self, name)
        if not (isinstance(value, Real) and low <= float(value) <= high):
            raise NearfitError(f"{type(self).__name__} has {name}={value!r}. Choose a number {wanted}.")

    def __str__(self) -> str:
        return repr(self) if fields(self) else self.name


def as_k(k: object) -> int:
    if not isinstance(k, int | Integral) or isinstance(k, bool) or int(k) < 1:
        raise bad_value("k", k, "is not a number of neighbours. Choose a whole number, 1 or more.")
    return int(k)


def as_distance(option: str, value: object) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not float(value) >= 0:
        raise bad_value(option, value, "is not a distance. Choose a number, 0 or more.")
    return float(value)


def check_k(k: object, n_rows: int, why_so_few: str = "") -> None:
    if as_k(k) > n_rows:
        # scikit-learn's checks look for n_samples.
        samples = " (n_samples=1)" * (n_rows == 1)
        raise NearfitError(
            f"{typed('k', as_k(k))}, but there are only {n_rows} training rows{samples}{why_so_few}. "
            f"Choose k <= {n_rows}, or supply more rows.",
            option="k",
        )
