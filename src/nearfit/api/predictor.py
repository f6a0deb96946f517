"""What every fitted model does with the new rows that it is given."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import wraps
from inspect import signature
from os import PathLike
from typing import Any, Self, TypeVar, cast

from nearfit.api.display import Result
from nearfit.api.inputs import in_memory, is_dask
from nearfit.io import DataFile
from nearfit.options import Device
from nearfit.runtime.progress import working

Method = TypeVar("Method", bound=Callable[..., Any])


class Predictor(Result):
    missing: tuple[str, ...] = ()
    """The spellings of a missing value that its training file was read with. They hold for new files too."""

    def _read_like(self, training: object) -> Self:
        if isinstance(training, DataFile | Predictor):
            self.missing = tuple(
                training.options.missing if isinstance(training, DataFile) else training.missing
            )
        return self

    def _as_trained(self, new: Any) -> Any:
        if not (self.missing and isinstance(new, str | PathLike | DataFile)):
            return new
        file = new if isinstance(new, DataFile) else DataFile(new)
        return replace(file, options=replace(file.options, missing=(*self.missing, *file.options.missing)))

    def _in_memory(self, new: Any, what: str) -> Any:
        return self._as_trained(in_memory(new, what))

    def _lazily(self, method: str, options: Mapping[str, Any], frame: Any) -> Any:
        raise NotImplementedError


class SearchingModel(Predictor):
    """A model that searches for neighbours."""

    n_jobs: int | None = None
    """The number of threads that it uses. None is all the cores that the process may use."""

    device: Device = "cpu"
    """Where it searches: "cpu" or "cuda". It may be changed at any time, and `save` does not record it."""

    def _working(self, progress: bool = False) -> AbstractContextManager[None]:
        return working(self.n_jobs, progress, self.device)


def lazy_on_dask(method: Method) -> Method:
    """Make a method lazy: given a Dask frame, it puts its question to the model's `_lazily`."""

    @wraps(method)
    def dispatch(model: Predictor, new: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not is_dask(new):
            return method(model, model._as_trained(new), *args, **kwargs)
        _, _, *options = signature(method).bind(model, new, *args, **kwargs).arguments.items()
        # Dask shows progress in its own ways.
        return model._lazily(method.__name__, {name: v for name, v in options if name != "progress"}, new)

    return cast(Method, dispatch)
