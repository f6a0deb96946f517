"""What a nearest-neighbour model learned: `model.tuning` and `model.column_weights`."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.api.display import Result, records
from nearfit.models.description import column_weights
from nearfit.models.fitting import tuning_curve
from nearfit.models.knn import NeighborModel
from nearfit.tables.layout import align
from nearfit.tables.table import to_frame
from nearfit.validation.wording import LOSSES, amount, counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PRINTED_KS = 12


class Tuning(Result):
    """The mean leave-one-out loss, named by `loss`, at each of `ks`, over `n_scored` training rows."""

    def __init__(self, model: NeighborModel) -> None:
        curve = self._curve = tuning_curve(model)
        self.ks, self.losses, self.best_k = curve.ks.copy(), curve.losses.copy(), curve.best_k
        self.loss, self.n_scored = curve.loss_name, curve.n_scored
        self._k_in_use = None if model.is_automatic else model.blend.views[0].k
        self._left_out = "one" if model.source.example.groups is None else "group"
        self._library = model.source.example.table.library

    def table(self) -> Any:
        """A table of k and loss."""
        return to_frame(self._columns(), self._library)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        from nearfit.presentation.plots.learned import plot_tuning

        return plot_tuning(self._curve, self._k_in_use, path)

    def _columns(self) -> dict[str, Any]:
        return {"k": self.ks.copy(), "loss": self.losses.copy()}

    def _text(self) -> str:
        marks = {self._k_in_use: "in use", self.best_k: "best"}
        if self._k_in_use == self.best_k:
            marks[self.best_k] = "best, in use"
        is_shown = np.isin(self.ks, [k for k in marks if k]) | (len(self.ks) <= MAX_PRINTED_KS)
        is_shown[np.geomspace(1, len(self.ks), MAX_PRINTED_KS).round().astype(int) - 1] = True
        rows = [(f"{k:,}", amount(loss), marks.get(k, "")) for k, loss in zip(self.ks, self.losses)]
        shown = [("k", "loss", ""), *(rows[i] for i in np.flatnonzero(is_shown))]
        lines = [
            f"Leave-{self._left_out}-out {LOSSES[self.loss]} on {counted(self.n_scored, 'row')}",
            *(f"  {line}" for line in align(shown, left=(2,), gap=2)),
        ]
        if not is_shown.all():
            lines.append(f".table() has all {len(rows)} values of k.")
        if self._k_in_use is None:
            lines.append("This is the textbook method's curve: the automatic model blends several k.")
        return "\n".join([*lines, "It ranks the choices of k. For accuracy, use evaluate or compare."])

    def _facts(self) -> Mapping[str, Any]:
        facts = {name: getattr(self, name) for name in ("loss", "best_k", "n_scored")}
        return facts | {"k_in_use": self._k_in_use, "rows": records(self._columns())}


class ColumnWeights(Result, Mapping[str, float]):
    """By column, how much it is stretched after standardising: the heaviest comes first, and has 1."""

    def __init__(self, model: NeighborModel) -> None:
        self._weights, self._library = column_weights(model), model.source.example.table.library

    def __getitem__(self, column: str) -> float:
        return self._weights[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def table(self) -> Any:
        """A table of column and weight."""
        return to_frame({"column": list(self), "weight": list(self.values())}, self._library)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        from nearfit.presentation.plots.learned import plot_weights

        return plot_weights(self, path)

    def _text(self) -> str:
        lines = align([(name, f"{weight:.3f}") for name, weight in self.items()], gap=2)
        return "\n".join(["Column weights", *(f"  {line}" for line in lines)])

    def _facts(self) -> Mapping[str, Any]:
        return self._weights
