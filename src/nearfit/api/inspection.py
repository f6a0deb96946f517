"""Views into a nearest-neighbour model: its `tuning`, `error_curve`, `column_weights` and `effects`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.api.display import Result, records
from nearfit.models.description import column_weights
from nearfit.models.fitting import tuning_curve
from nearfit.models.knn import NeighborModel
from nearfit.options import FilePath, Frame
from nearfit.presentation import printouts
from nearfit.tables.frames import to_frame
from nearfit.tables.printout import Printout
from nearfit.tables.table import Library
from nearfit.validation.effects import effects_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from nearfit.validation.error_curves import ErrorsByK


class Tuning(Result):
    """The held-out loss at each k. It ranks the choices of k, and is no measure of accuracy.

    Attributes
    ----------
    ks, losses : array
    best_k : int
    loss : str
        The name of the loss, such as "mse".
    n_scored : int
        The training rows that were predicted.

    Examples
    --------
    >>> nf.knn("mpg ~ wt + hp", "examples/mtcars.csv", k=[1, 3, 20]).tuning.ks
    array([ 1,  3, 20])
    """

    def __init__(self, model: NeighborModel) -> None:
        curve = self._curve = tuning_curve(model)
        self.ks = curve.ks.copy()
        self.losses = curve.losses.copy()
        self.best_k = curve.best_k
        self.loss = curve.loss_name
        self.n_scored = curve.n_scored
        self._k_in_use = None if model.is_automatic else model.method.reach.k
        self._held_out = "Leave-one-out" if model.source.example.groups is None else "Leave-group-out"
        if len(model.splitter.cutoffs):
            self._held_out = "Predicting later rows from earlier ones:"
        self._library = model.source.example.table.library

    def table(self) -> Frame:
        """Give the loss at each k.

        Examples
        --------
        >>> nf.knn("mpg ~ wt + hp", "examples/mtcars.csv", k=[1, 3, 20]).tuning.table().columns
        ['k', 'loss']
        """
        return to_frame(self._columns(), self._library)

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the loss against k.

        Parameters
        ----------
        path : path, optional
            Where to save the figure, in the format that its ending names.
        ax : matplotlib Axes, optional
            Draw on these, and give back their figure.

        Examples
        --------
        >>> figure = nf.knn("mpg ~ wt + hp", "examples/mtcars.csv", k=[1, 3, 20]).tuning.plot()
        """
        from nearfit.presentation.plots.learned import plot_tuning

        return plot_tuning(self._curve, self._k_in_use, path, ax)

    def _columns(self) -> dict[str, Any]:
        return {"k": self.ks.copy(), "loss": self.losses.copy()}

    def _printout(self) -> Printout:
        return printouts.tuning_printout(self._curve, self._k_in_use, self._held_out)

    def _facts(self) -> Mapping[str, Any]:
        facts = {name: getattr(self, name) for name in ("loss", "best_k", "n_scored")}
        return facts | {"k_in_use": self._k_in_use, "rows": records(self._columns())}


class ErrorCurve(Result):
    """A textbook model's error at each k, on its own training rows and on test rows.

    Attributes
    ----------
    ks, training, test : array
        The values of k, and the two errors at each.
    measure : str
        "mean squared error", or for classes "error rate".
    best_k : int
        The k with the lowest test error.

    Examples
    --------
    >>> model = nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10, 20, 5]}, k=1)
    >>> model.error_curve({"x": [1.2], "y": [14]}, k=[1, 2]).best_k
    2
    """

    def __init__(self, errors: "ErrorsByK", library: Library) -> None:
        self._errors = errors
        self._library = library
        self.ks = errors.ks.copy()
        self.training = errors.training.copy()
        self.test = errors.test.copy()
        self.measure = errors.measure
        self.best_k = errors.best_k

    def table(self) -> Frame:
        """Give both errors at each k.

        Examples
        --------
        >>> model = nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10, 20, 5]}, k=1)
        >>> model.error_curve({"x": [1.2], "y": [14]}).table().columns
        ['k', 'training', 'test']
        """
        return to_frame(self._columns(), self._library)

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw both errors against k.

        Parameters
        ----------
        path : path, optional
            Where to save the figure, in the format that its ending names.
        ax : matplotlib Axes, optional
            Draw on these, and give back their figure.

        Examples
        --------
        >>> model = nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10, 20, 5]}, k=1)
        >>> figure = model.error_curve({"x": [1.2], "y": [14]}).plot()
        """
        from nearfit.presentation.plots.learned import plot_errors_by_k

        return plot_errors_by_k(self._errors, path, ax)

    def _columns(self) -> dict[str, Any]:
        return {"k": self.ks.copy(), "training": self.training.copy(), "test": self.test.copy()}

    def _printout(self) -> Printout:
        return printouts.error_curve_printout(self._errors)

    def _facts(self) -> Mapping[str, Any]:
        facts = {name: getattr(self._errors, name) for name in ("measure", "best_k", "n_training", "n_test")}
        return facts | {"rows": records(self._columns())}


class ColumnWeights(Result, Mapping[str, float]):
    """How much each column counts, against the heaviest, which comes first and has 1.

    In the automatic model, it is the size of the column's adjustment between two random rows. In a textbook
    model, it is how far `scale` stretches the column, beyond standardising it.

    Examples
    --------
    >>> nf.knn("mpg ~ wt + hp", "examples/mtcars.csv", k=3, scale=False).column_weights["hp"]
    1.0
    """

    def __init__(self, model: NeighborModel) -> None:
        self._weights = column_weights(model)
        self._library = model.source.example.table.library

    def __getitem__(self, column: str) -> float:
        return self._weights[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def table(self) -> Frame:
        """Give each column's weight.

        Examples
        --------
        >>> nf.knn("mpg ~ wt + hp", "examples/mtcars.csv", k=[1, 3, 20]).column_weights.table().columns
        ['column', 'weight']
        """
        return to_frame({"column": list(self), "weight": list(self.values())}, self._library)

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw a bar for each column.

        Parameters
        ----------
        path : path, optional
            Where to save the figure, in the format that its ending names.
        ax : matplotlib Axes, optional
            Draw on these, and give back their figure.

        Examples
        --------
        >>> figure = nf.knn("mpg ~ wt + hp", "examples/mtcars.csv", k=[1, 3, 20]).column_weights.plot()
        """
        from nearfit.presentation.plots.learned import plot_weights

        return plot_weights(self, path, ax)

    def _printout(self) -> Printout:
        return printouts.column_weights_printout(self)

    def _facts(self) -> Mapping[str, Any]:
        return self._weights


class Effects(Result):
    """What each column adds to the additive model within an automatic model, against an average row.

    It is in the units of the response, or for classes in log-odds. The networks and the comparables then
    correct the additive model, so a prediction is not the sum of its effects: `reasons` gives that split.
    Effects describe the training rows, and are no proof of cause.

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
        self._effects = effects_of(model)
        self._library = model.source.example.table.library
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

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the nine largest effects on one scale.

        Parameters
        ----------
        path : path, optional
            Where to save the figure, in the format that its ending names.
        ax : matplotlib Axes, optional
            Draw on these. The plot must be of one panel, and so of one effect.

        Examples
        --------
        >>> figure = nf.knn("mpg ~ wt", "examples/mtcars.csv").effects.plot()
        """
        from nearfit.presentation.plots.learned import plot_effects

        return plot_effects(self._effects, path, ax)

    def _columns(self) -> dict[str, Any]:
        effects = self._effects.columns
        outputs = self._effects.outputs
        names = ["effect"] if len(outputs) == 1 else [f"effect_{name}" for name in outputs]
        return {
            "column": [effect.name for effect in effects for _ in effect.values],
            "value": np.concatenate([effect.numbers for effect in effects]),
            "label": [label for effect in effects for label in effect.labels],
            **dict(zip(names, np.vstack([effect.values for effect in effects]).T)),
        }

    def _printout(self) -> Printout:
        return printouts.effects_printout(self._effects)

    def _facts(self) -> Mapping[str, Any]:
        return {"unit": self._effects.unit, "sizes": self.sizes, "rows": records(self._columns())}
