"""The nearest-neighbour model that users hold when its training rows are a Dask frame."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NoReturn

from nearfit.api.neighbors import KNNModel
from nearfit.dask.answers import lazy_spread_answers
from nearfit.dask.neighbors import SpreadModel, not_offered
from nearfit.dask.shards import Rows
from nearfit.neighbors.conformal import Conformal


class ClusterKNN(KNNModel):
    """Its training rows and their indexes are on the workers, so it lives as long as its cluster."""

    core: SpreadModel

    def unfamiliar(self, new: Any) -> NoReturn:
        raise not_offered("unfamiliar")

    def predict_table(self, new: Any, level: float | None = None) -> NoReturn:
        raise not_offered("predict_table", "Call predict, predict_proba, predict_interval or predict_set.")

    def explain(self, new: Any) -> NoReturn:
        raise not_offered("explain")

    def plot(self, path: str | os.PathLike[str] | None = None) -> NoReturn:
        raise not_offered("plot")

    def save(self, path: str | os.PathLike[str]) -> NoReturn:
        raise not_offered("save", "A model file holds every training row. Keep the data, and fit it again.")

    @cached_property
    def _conformal(self) -> Conformal:
        core = self.core = self.core.calibrated()
        assert core.calibration and core.calibration_sample is not None
        return Conformal(core.calibration, core.calibration_sample, core.views[0])

    def _lazily(self, method: str, options: Mapping[str, Any], frame: Any) -> Any:
        question = self._question(method, options)
        meta = question.meta(self, frame)
        traveller = ClusterKNN(self.core.without_shards, self.n_jobs)
        return lazy_spread_answers(question, frame, meta, self.core, traveller, _among)

    def _facts(self) -> Mapping[str, Any]:
        return {**super()._facts(), "n_rows": self.core.n_rows, "constant": list(self.core.constant)}


def _among(model: ClusterKNN, nearby: Rows) -> ClusterKNN:
    return ClusterKNN(model.core.among(nearby), model.n_jobs)
