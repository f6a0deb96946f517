"""The regressors and classifiers, with their options."""

from nearfit.estimators.predicting import Automatic, Classifier, Regressor
from nearfit.options import (
    Aggregate,
    ClassWeight,
    Columns,
    Device,
    Distance,
    K,
    Limits,
    RandomState,
    Scale,
    Signs,
    TieBreak,
    Ties,
    Time,
    Weights,
)


class KNNRegressor(Regressor):
    """Textbook nearest-neighbour regression.

    Parameters
    ----------
    n_neighbors : int, "auto" or list of int
        The number of neighbours, or those to choose from by leave-one-out.
    weights, aggregate, metric, scale, ties
        As in `nearfit.knn`.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.
    time : str or False, optional
        The column that puts the rows in time order. The default is the date column of a table that has one.
    radius : float, optional
        In place of `n_neighbors`: all rows within this scaled distance, or the nearest row if there is none.
    same, different, max_difference, earlier
        Restrictions on the neighbours, as in `nearfit.knn`. An array's columns are named x0, x1 and so on.
    device : "cpu" or "cuda"
        Where to search. "cuda" needs the `gpu` extra and an NVIDIA card, and gives the same answers.

    Attributes
    ----------
    model_ : KNNModel
        The fitted model, as `nearfit.knn` gives it.

    Examples
    --------
    >>> nf.KNNRegressor(2, weights="distance").fit([[0], [3], [9]], [10, 40, 5]).predict([[1]]).round(6)
    array([20.])
    """

    def __init__(
        self,
        n_neighbors: K = "auto",
        weights: Weights = "uniform",
        aggregate: Aggregate = "mean",
        metric: Distance = "euclidean",
        scale: Scale = "auto",
        ties: Ties = "share",
        n_jobs: int | None = None,
        time: Time = None,
        radius: float | None = None,
        same: Columns | None = None,
        different: Columns | None = None,
        max_difference: Limits | None = None,
        earlier: bool | str = False,
        device: Device = "cpu",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.aggregate = aggregate
        self.metric = metric
        self.scale = scale
        self.ties = ties
        self.n_jobs = n_jobs
        self.time = time
        self.radius = radius
        self.same = same
        self.different = different
        self.max_difference = max_difference
        self.earlier = earlier
        self.device = device


class KNNClassifier(Classifier):
    """Textbook nearest-neighbour classification, with one label to a row or several.

    Parameters
    ----------
    n_neighbors : int, "auto" or list of int
        The number of neighbours, or those to choose from by leave-one-out.
    weights, metric, scale, ties, tie_break, class_weight, random_state
        As in `nearfit.knn`.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.
    time : str or False, optional
        The column that puts the rows in time order. The default is the date column of a table that has one.
    radius : float, optional
        In place of `n_neighbors`: all rows within this scaled distance, or the nearest row if there is none.
    same, different, max_difference, earlier
        Restrictions on the neighbours, as in `nearfit.knn`. An array's columns are named x0, x1 and so on.
    device : "cpu" or "cuda"
        Where to search. "cuda" needs the `gpu` extra and an NVIDIA card, and gives the same answers.

    Attributes
    ----------
    model_ : KNNModel
        The fitted model, as `nearfit.knn` gives it.

    Examples
    --------
    >>> nf.KNNClassifier(1).fit([[0], [9]], [[0, 1], [1, 1]]).predict([[2]])
    array([[0, 1]])
    """

    def __init__(
        self,
        n_neighbors: K = "auto",
        weights: Weights = "uniform",
        metric: Distance = "euclidean",
        scale: Scale = "auto",
        ties: Ties = "share",
        tie_break: TieBreak = "nearest",
        class_weight: ClassWeight | None = None,
        random_state: "RandomState | None" = None,
        n_jobs: int | None = None,
        time: Time = None,
        radius: float | None = None,
        same: Columns | None = None,
        different: Columns | None = None,
        max_difference: Limits | None = None,
        earlier: bool | str = False,
        device: Device = "cpu",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.scale = scale
        self.ties = ties
        self.tie_break = tie_break
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.time = time
        self.radius = radius
        self.same = same
        self.different = different
        self.max_difference = max_difference
        self.earlier = earlier
        self.device = device


class AutoKNNRegressor(Regressor, Automatic):
    """Nearest-neighbour regression that tunes itself.

    Parameters
    ----------
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.
    time : str or False, optional
        The column that puts the rows in time order. The default is the date column of a table that has one.
    comparables, signs
        As in `nearfit.knn`.
    same, different, max_difference, earlier
        Restrictions on the neighbours, as in `nearfit.knn`. An array's columns are named x0, x1 and so on.
    device : "cpu" or "cuda"
        Where to search. "cuda" needs the `gpu` extra and an NVIDIA card, and gives the same answers.

    Attributes
    ----------
    model_ : KNNModel
        The fitted model, as `nearfit.knn` gives it.
    feature_importances_ : array, (n_columns,)
        How much each column of `X` counts. They add up to 1.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> nf.AutoKNNRegressor().fit(X[:150], X[:150, 0]).score(X[150:], X[150:, 0]) > 0.95
    True
    """

    def __init__(
        self,
        n_jobs: int | None = None,
        time: Time = None,
        comparables: int | None = None,
        signs: Signs | None = None,
        same: Columns | None = None,
        different: Columns | None = None,
        max_difference: Limits | None = None,
        earlier: bool | str = False,
        device: Device = "cpu",
    ) -> None:
        self.n_jobs = n_jobs
        self.time = time
        self.comparables = comparables
        self.signs = signs
        self.same = same
        self.different = different
        self.max_difference = max_difference
        self.earlier = earlier
        self.device = device


class AutoKNNClassifier(Classifier, Automatic):
    """Nearest-neighbour classification that tunes itself.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        Multiplies the weight of each class's rows.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.
    time : str or False, optional
        The column that puts the rows in time order. The default is the date column of a table that has one.
    comparables, signs
        As in `nearfit.knn`.
    same, different, max_difference, earlier
        Restrictions on the neighbours, as in `nearfit.knn`. An array's columns are named x0, x1 and so on.
    device : "cpu" or "cuda"
        Where to search. "cuda" needs the `gpu` extra and an NVIDIA card, and gives the same answers.

    Attributes
    ----------
    model_ : KNNModel
        The fitted model, as `nearfit.knn` gives it.
    feature_importances_ : array, (n_columns,)
        How much each column of `X` counts. They add up to 1.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> nf.AutoKNNClassifier().fit(X, X[:, 0] > 0).predict([[2, 0], [-2, 0]])
    array([ True, False])
    """

    def __init__(
        self,
        class_weight: ClassWeight | None = None,
        n_jobs: int | None = None,
        time: Time = None,
        comparables: int | None = None,
        signs: Signs | None = None,
        same: Columns | None = None,
        different: Columns | None = None,
        max_difference: Limits | None = None,
        earlier: bool | str = False,
        device: Device = "cpu",
    ) -> None:
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.time = time
        self.comparables = comparables
        self.signs = signs
        self.same = same
        self.different = different
        self.max_difference = max_difference
        self.earlier = earlier
        self.device = device
