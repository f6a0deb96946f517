"""`model.effects`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.api.display import Result, records
from nearfit.models.knn import NeighborModel
from nearfit.options import FilePath, Frame
from nearfit.tables.columns import CALENDAR, Numbers
from nearfit.tables.layout import align, harmless
from nearfit.tables.table import to_frame
from nearfit.validation.effects import Effect, effects_of
from nearfit.validation.wording import amount

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PRINTED = 24


class Effects(Result):
    """What each column adds to the automatic model's trend, against an average row.

    It is in the units of the response, or for classes in log-odds. The neighbours then correct the trend, so
    a prediction is not the sum of its effects. They describe the training rows, and are no proof of cause.

    Attributes
    ----------
    sizes : dict
        The standard deviation of each column's effect over the training rows, the largest first.

    Examples
    --------
    >>> list(nf.knn("mpg ~ acceleration + weight", "examples/auto.csv").effects.sizes)
    ['weight', 'acceleration']
    """

    def __init__(self, model: NeighborModel) -> None:
        self._effects, self._library = effects_of(model), model.source.example.table.library
        self.sizes = {effect.name: effect.size for effect in self._effects.columns}

    def table(self) -> Frame:
        """Give each column's effect at up to 41 of its values, or at its 200 commonest levels.

        Returns
        -------
        table
            `column`, `value` if it is a number, its `label`, and `effect`. With several targets or over two
            classes, there is an `effect_<name>` for each.

        Examples
        --------
        >>> nf.knn("mpg ~ wt", "examples/mtcars.csv").effects.table().columns
        ['column', 'value', 'label', 'effect']
        """
        return to_frame(self._columns(), self._library)

    def plot(self, path: FilePath | None = None) -> "Figure":
        """Draw the nine largest effects on one scale, and save the figure to `path` if one is given.

        Examples
        --------
        >>> figure = nf.knn("mpg ~ wt", "examples/mtcars.csv").effects.plot()
        """
        from nearfit.presentation.plots.effects import plot_effects

        return plot_effects(self._effects, path)

    def _columns(self) -> dict[str, Any]:
        effects, outputs = self._effects.columns, self._effects.outputs
        names = ["effect"] if len(outputs) == 1 else [f"effect_{name}" for name in outputs]
        return {
            "column": [effect.name for effect in effects for _ in effect.values],
            "value": np.concatenate([_numbers(effect) for effect in effects]),
            "label": [label for effect in effects for label in effect.labels],
            **dict(zip(names, np.vstack([effect.values for effect in effects]).T)),
        }

    def _text(self) -> str:
        effects, has_ends = self._effects.columns, len(self._effects.outputs) == 1
        rows = [("", "Size", "Lowest", "at", "Highest", "at")]
        rows += [(effect.name, amount(effect.size, 3), *_ends(effect)) for effect in effects[:MAX_PRINTED]]
        lines = align([row if has_ends else row[:2] for row in rows], left=(0, 3, 5), gap=2)
        lines += [f"and {len(effects) - MAX_PRINTED:,} smaller ones"] * (len(effects) > MAX_PRINTED)
        title = f"Effects on {harmless(self._effects.unit)} (the size is a standard deviation over the rows)"
        return "\n  ".join([title, *lines])

    def _facts(self) -> Mapping[str, Any]:
        return {"unit": self._effects.unit, "sizes": self.sizes, "rows": records(self._columns())}


def _numbers(effect: Effect) -> np.ndarray:
    steps = effect.steps
    if isinstance(steps, Numbers) and steps.kind not in CALENDAR:
        return steps.values
    return np.full(len(steps), np.nan)


def _ends(effect: Effect) -> tuple[str, str, str, str]:
    values, numbers, labels = effect.values[:, 0], _numbers(effect), effect.labels
    if not values.any():
        return "", "", "", ""
    low, high = (
        (amount(values[i], 3), labels[i] if np.isnan(numbers[i]) else amount(numbers[i]))
        for i in (values.argmin(), values.argmax())
    )
    return *low, *high
