"""Rows whose only copy is on the card, so that a bare Euclidean search need not pass through the host.

On a large matrix, the host's copying and checking would take longer than the card's whole search.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from nearfit.arrays import Floats, Ints
from nearfit.runtime.card import as_tensor, free_bytes, open_card, turn_on, upload
from nearfit.runtime.devices import on_host
from nearfit.search.gpu.engine import Engine
from nearfit.search.searcher import PLAIN_SIZES
from nearfit.search.space import NO_GROUP, Job, make_space, new_job


class ResidentRows:
    """A matrix on the card, and the search among its rows by unscaled Euclidean distance."""

    def __init__(self, points: torch.Tensor) -> None:
        self.points = points
        width = points.shape[1]
        self._engine = Engine(make_space(points, np.ones(width), width, 2.0, None), points.device)

    @classmethod
    def of(cls, matrix: Any) -> "ResidentRows | None":
        """Copy a matrix to the card. Return None if it is too large, or needs the host's checks or units."""
        card = open_card()
        if not _is_float_matrix(matrix) or 0 in matrix.shape:
            return None
        with turn_on(card):
            if matrix.nbytes > free_bytes(card) // 4:  # which leaves room for the rounded rows
                return None
            points = upload(matrix, card, copy=True)
            sizes = torch.maximum(points.amax(dim=1), -points.amin(dim=1)).double()
            low, high = PLAIN_SIZES
            is_plain = (sizes == 0) | ((low < sizes) & (sizes < high))  # and so not NaN
            return cls(points) if is_plain.all() else None

    def takes(self, queries: Any) -> bool:
        """Return whether the queries can go to the card as they are."""
        return _is_float_matrix(queries) and queries.shape[1] == self.points.shape[1]

    def nearest(
        self, queries: Any, k: int, on_processor: Callable[[Ints], tuple[Floats, Ints]]
    ) -> tuple[Any, Any]:
        """Return distances and rows, as tensors beside the queries if those are a tensor.

        `on_processor` answers for the queries at some positions, which include any that is not finite.
        """
        job = _tensor_job(queries, k) if isinstance(queries, torch.Tensor) else new_job(queries, k)
        self._engine.search(job)
        left = np.flatnonzero(~on_host(job.is_answered))
        if len(left):
            for whole, values in zip(map(as_tensor, (job.distances, job.rows)), on_processor(left)):
                whole[upload(left, whole.device)] = upload(values, whole.device)
        return job.distances, job.rows


def _is_float_matrix(values: Any) -> bool:
    """Return whether this is a plain array or tensor of float32 or float64, with rows and columns."""
    if isinstance(values, torch.Tensor):
        is_plain = values.layout == torch.strided and values.dtype in (torch.float32, torch.float64)
    else:
        is_plain = type(values) is np.ndarray and values.dtype in (np.float32, np.float64)
    return is_plain and values.ndim == 2


def _tensor_job(queries: torch.Tensor, k: int) -> Job:
    count = len(queries)
    return Job(
        queries,
        queries.new_full((count,), NO_GROUP, dtype=torch.int32),
        queries.new_empty((count, k), dtype=torch.float64),
        queries.new_empty((count, k), dtype=torch.int64),
        queries.new_zeros(count, dtype=torch.bool),
        np.inf,
    )
