"""A part is as many rows as fit on the card. This module searches one, with all its tensors on the card."""

import math
from typing import NamedTuple

import torch

from nearfit.runtime.card import upload
from nearfit.search.gpu import kernels
from nearfit.search.gpu.rounding import COLUMN_STEP, WIDEST_TILE, Rounded, Rounding
from nearfit.search.space import NO_ROW, Space

MOST_ROWS = 2**24  # so that a launch stays within CUDA's 65,535 blocks along its second axis

_SPARES = (8, 64, 512)  # candidates beyond k, at each try
_LANES = 128  # bundles in a tile
_SHALLOWEST, _DEEPEST = 4, 256  # rows in a bundle
_RUN = 32  # values that `_smallest` first reduces to one
_REOPENED, _MEASURED = 128, 32  # rows for each program of those kernels
_CANDIDATE_BYTES = 32 * _RUN  # to select, measure and sort one


class Batch(NamedTuple):
    """Queries, with the nearest rows that earlier parts had for them: k for each, or none at all."""

    queries: torch.Tensor
    avoided: torch.Tensor
    distances: torch.Tensor
    rows: torch.Tensor

    def take(self, positions: torch.Tensor) -> "Batch":
        return Batch._make(values[positions] for values in self)


class Answers(NamedTuple):
    """The k nearest rows so far, and for which queries this part can hide none that is as near."""

    distances: torch.Tensor
    rows: torch.Tensor
    is_proven: torch.Tensor


class Part:
    """The rows from `start` to `stop`, both as they are and rounded. `scratch` is in bytes."""

    def __init__(
        self, space: Space, start: int, stop: int, rounding: Rounding, card: torch.device, scratch: int
    ) -> None:
        self._start = start
        self._card = card
        self._rounding = rounding
        self._n_numbers = space.n_numbers
        self._scale = upload(space.scale, card)
        self._points = upload(space.points[start:stop], card)
        n = len(self._points)

        deepest = self._depth(k=1)  # a multiple of every other depth
        padded = self._n_bundles(deepest) * deepest
        self._coarse = torch.zeros(padded, rounding.padded_width, dtype=torch.float16, device=card)
        self._half_norms = torch.full((padded,), math.inf, dtype=torch.float32, device=card)
        self._groups = None
        if len(space.groups):
            self._groups = torch.nn.functional.pad(upload(space.groups[start:stop], card), (0, padded - n))

        # These two stay on the card, because reading a number would make the host wait for it.
        self._longest = self._worst_error = torch.zeros((), dtype=torch.float64, device=card)
        step = max(1, scratch // rounding.scratch_bytes)
        for at in range(0, n, step):
            some = slice(at, min(at + step, n))
            rounded = rounding.rounded(self._points[some])
            self._coarse[some] = rounded.points
            self._half_norms[some] = rounded.lengths**2 / 2
            self._longest = torch.maximum(self._longest, rounded.lengths.max())
            self._worst_error = torch.maximum(self._worst_error, rounded.errors.max())

    def search(self, batch: Batch, k: int, radius: float, scratch: int) -> Answers:
        """Find each query's k nearest among these rows and those that it has already."""
        count = len(batch.queries)
        answers = Answers(
            torch.empty(count, k, dtype=torch.float64, device=self._card),
            torch.empty(count, k, dtype=torch.int64, device=self._card),
            torch.empty(count, dtype=torch.bool, device=self._card),
        )
        depth = self._depth(k)
        waiting = torch.arange(count, device=self._card)
        for spare in _SPARES:
            n_estimates = self._n_bundles(depth) + (k + spare) * depth
            query_bytes = 5 * n_estimates + _CANDIDATE_BYTES * (k + spare) + self._rounding.scratch_bytes
            for block in waiting.split(max(1, scratch // query_bytes)):
                found = self._try(batch.take(block), k, k + spare, radius)
                for whole, values in zip(answers, found):
                    whole[block] = values
            waiting = (~answers.is_proven).nonzero()[:, 0]  # the one step for which the host waits
            if not len(waiting):
                break
        return answers

    def _try(self, batch: Batch, k: int, n_candidates: int, radius: float) -> Answers:
        """Measure the rows with the least estimates, and prove the answers that can be."""
        rounded = self._rounding.rounded(batch.queries)
        candidates, limits = self._candidates(rounded, batch.avoided, self._depth(k), n_candidates)
        distances = torch.cat([batch.distances, self._measured(batch.queries, candidates)], dim=1)
        rows = torch.cat([batch.rows, (candidates + self._start).clamp_(max=NO_ROW)], dim=1)

        # Sort by distance and then by row. Unequal squares can have equal roots, so the roots decide.
        rows, order = rows.sort(dim=1)
        distances, order = distances.gather(1, order).sort(dim=1, stable=True)
        distances = distances[:, :k]
        rows = rows.gather(1, order[:, :k])

        reach = distances[:, -1].clamp(max=radius)
        highest = self._rounding.highest_estimates(rounded, reach, self._longest, self._worst_error)
        is_complete = (highest < limits) | (limits == math.inf)
        is_finite = (distances.isfinite() | (rows == NO_ROW)).all(dim=1)  # the processor ranks overflows
        return Answers(distances, rows, is_complete & is_finite)

    def _candidates(
        self, queries: Rounded, avoided: torch.Tensor, depth: int, count: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each query's most promising rows, and a limit below which no other row has an estimate."""
        _, bundles, bundle_limits = _smallest(self.bundle_minima(queries.points, avoided, depth), count)
        reopened = self._reopened(queries.points, avoided, bundles, depth)
        estimates, slots, row_limits = _smallest(reopened, count)
        rows = bundles.gather(1, slots // depth) * depth + slots % depth
        rows.masked_fill_(estimates == math.inf, NO_ROW)
        return rows, torch.minimum(bundle_limits, row_limits).double()

    def bundle_minima(self, queries: torch.Tensor, avoided: torch.Tensor, depth: int) -> torch.Tensor:
        """Return the least estimate in each bundle of `depth` rows, for each of the rounded queries."""
        count, width = queries.shape
        n_bundles = self._n_bundles(depth)

        def by_tile(values: torch.Tensor) -> torch.Tensor:
            return values[: n_bundles * depth].view(n_bundles, depth).T.contiguous()

        minima = torch.empty(count, n_bundles, dtype=torch.float32, device=self._card)
        block, warps = (64, 4) if width <= 64 else (128, 8)
        kernels.bundle_minima[math.ceil(count / block), n_bundles // _LANES](
            queries,
            self._coarse,
            by_tile(self._half_norms),
            None if self._groups is None else by_tile(self._groups),
            avoided,
            minima,
            count,
            n_bundles,
            depth,
            WIDTH=width,
            QUERIES=block,
            BUNDLES=_LANES,
            COLUMNS=width if width <= WIDEST_TILE else COLUMN_STEP,
            num_warps=warps,
            num_stages=3,
            enable_fp_fusion=True,
        )
        return minima

    def _reopened(
        self, queries: torch.Tensor, avoided: torch.Tensor, bundles: torch.Tensor, depth: int
    ) -> torch.Tensor:
        count, width = queries.shape
        n_chosen = bundles.shape[1]
        estimates = torch.empty(count, n_chosen * depth, dtype=torch.float32, device=self._card)
        kernels.reopen[count, math.ceil(n_chosen * depth / _REOPENED)](
            queries,
            self._coarse,
            self._half_norms,
            self._groups,
            avoided,
            bundles.contiguous(),
            estimates,
            n_chosen,
            WIDTH=width,
            DEPTH=depth,
            SLOTS=_REOPENED,
            COLUMNS=min(width, COLUMN_STEP),
            enable_fp_fusion=True,
        )
        return estimates

    def _measured(self, queries: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
        count, n_candidates = candidates.shape
        n_rows, width = self._points.shape
        distances = torch.empty(count, n_candidates, dtype=torch.float64, device=self._card)
        kernels.measure[count, math.ceil(n_candidates / _MEASURED)](
            queries.contiguous(),
            self._points,
            self._scale,
            candidates.contiguous(),
            distances,
            n_candidates,
            n_rows,
            self._n_numbers,
            width,
            SLOTS=_MEASURED,
            num_warps=1,
            enable_fp_fusion=False,
        )
        return distances

    def _depth(self, k: int) -> int:
        """Return the rows in a bundle, a power of two: deeper ones are fewer to rank, but more to reopen."""
        balanced = math.sqrt(6 * len(self._points) / ((k + _SPARES[0]) * self._rounding.padded_width))
        return min(max(2 ** round(math.log2(balanced)), _SHALLOWEST), _DEEPEST)

    def _n_bundles(self, depth: int) -> int:
        return math.ceil(len(self._points) / (_LANES * depth)) * _LANES


def _smallest(values: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return the `count` smallest values of each line, their places, and a limit that no other is below."""
    n_lines, width = values.shape
    if width <= count:
        kept, places = values.sort(dim=1)
        return kept, places, torch.full_like(kept[:, -1], math.inf)
    if width < 4 * _RUN * count or width % _RUN:
        kept, places = values.topk(count, largest=False)
        return kept, places, kept[:, -1]

    # Minima are far cheaper than a selection, and the smallest values lie in the runs of the smallest minima.
    n_runs = width // _RUN
    runs = values.view(n_lines, _RUN, n_runs).amin(dim=1).topk(count, largest=False, sorted=False).indices
    offsets = torch.arange(0, width, n_runs, device=values.device)
    places = (runs[:, None, :] + offsets[:, None]).flatten(1)
    kept, order = values.gather(1, places).topk(count, largest=False)
    return kept, places.gather(1, order), kept[:, -1]
