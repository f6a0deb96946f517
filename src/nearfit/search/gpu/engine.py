"""Feeds the card with as many rows and queries as it has room for.

Rows take at most half of the memory that is free. If they need more, they are sent in parts, anew for each
search. All other work takes at most a quarter.
"""

import torch

from nearfit.runtime.card import as_tensor, free_bytes, turn_on, upload
from nearfit.search.gpu.part import MOST_ROWS, Batch, Part
from nearfit.search.gpu.rounding import Rounding
from nearfit.search.space import Job, Space

LARGEST_K = 2048  # beyond it, the processor answers
_MOST_SCRATCH = 2**32  # bytes, which are enough to keep a large card busy
_ROW_BYTES = 16  # for a row's half norm and its group, each in two layouts
_SLOT_BYTES = 32  # for a distance and a row, from earlier parts and from this one


class Engine:
    """The search on the card, in a Euclidean space. Its points and a job's arrays may also be tensors."""

    def __init__(self, space: Space, card: torch.device) -> None:
        self._space = space
        self._card = card
        with turn_on(card):
            self._rounding = Rounding(space, card)
        self._kept: dict[int, Part] = {}  # by first row, if all fit

    def search(self, job: Job) -> None:
        """Answer the queries that can be proven, and leave the others unanswered."""
        n = len(self._space.points)
        k = job.rows.shape[1]
        with turn_on(self._card):
            free = free_bytes(self._card)
            scratch = min(free // 8, _MOST_SCRATCH)  # for a batch of queries, and again for a block of it
            n_fitting = n if self._kept else free // 2 // self._row_bytes
            if not len(job.queries) or k > min(LARGEST_K, n_fitting):
                return
            size = min(n_fitting, MOST_ROWS)
            for start in range(0, n, size):
                part = self._kept.get(start)
                if part is None:
                    part = Part(self._space, start, start + size, self._rounding, self._card, scratch)
                if n_fitting >= n:
                    self._kept[start] = part
                self._search_part(part, job, scratch, is_first=start == 0)

    def _search_part(self, part: Part, job: Job, scratch: int, is_first: bool) -> None:
        """Merge a part's nearest rows into the job's. A query is answered if every part proves it."""
        count, k = job.rows.shape
        distances, rows, is_answered = map(as_tensor, (job.distances, job.rows, job.is_answered))
        earlier = slice(0 if is_first else k)
        step = max(1, scratch // (8 * len(self._space.scale) + _SLOT_BYTES * (k + 1)))
        for at in range(0, count, step):
            some = slice(at, at + step)
            inputs = job.queries[some], job.groups[some], distances[some, earlier], rows[some, earlier]
            batch = Batch._make(upload(values, self._card) for values in inputs)
            answers = part.search(batch, k, job.radius, scratch)
            distances[some].copy_(answers.distances)
            rows[some].copy_(answers.rows)
            is_proven = answers.is_proven.to(is_answered.device)
            is_answered[some] = is_proven if is_first else is_proven & is_answered[some]

    @property
    def _row_bytes(self) -> int:
        """The memory that a part takes for each row, beyond any that the row has on the card already."""
        points = self._space.points
        own = 0 if isinstance(points, torch.Tensor) else points[0].nbytes
        return own + 2 * self._rounding.padded_width + _ROW_BYTES
