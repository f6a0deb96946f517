"""`knn`, which fits a nearest-neighbour model."""

from collections.abc import Sequence

from nearfit.api.model import KNNModel
from nearfit.api.rows import open_rows
from nearfit.data.encoder_fitting import learn_response, read_responses
from nearfit.data.restrictions import RestrictionOptions
from nearfit.models.fitting import encode_and_fit
from nearfit.models.settings import Settings
from nearfit.options import (
    Aggregate,
    ClassWeight,
    Columns,
    Data,
    Device,
    Distance,
    K,
    Limits,
    RandomState,
    Scale,
    Signs,
    Task,
    TieBreak,
    Ties,
    Time,
    Weights,
)
from nearfit.runtime.progress import working


def knn(
    formula: str,
    data: Data,
    k: K | None = None,
    *,
    radius: float | None = None,
    weights: "Weights | None" = None,
    aggregate: "Aggregate | None" = None,
    metric: "Distance | None" = None,
    scale: Scale = "auto",
    ties: Ties = "share",
    tie_break: TieBreak = "nearest",
    comparables: int | None = None,
    signs: Signs | None = None,
    same: Columns | None = None,
    different: Columns | None = None,
    max_difference: Limits | None = None,
    earlier: bool | str = False,
    class_weight: ClassWeight | None = None,
    random_state: "RandomState | None" = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    time: Time = None,
    keep: str | Sequence[str] = (),
    task: Task | None = None,
    n_jobs: int | None = None,
    device: Device = "cpu",
    progress: bool = False,
) -> KNNModel:
    """Fit a nearest-neighbour model.

    It tunes itself, unless `k`, `radius`, `weights`, `aggregate` or `metric` asks for the textbook method.

    Parameters
    ----------
    formula : str
        As in R: "y ~ a + b", or "y ~ . - name". A column's name alone means "name ~ .".
    data : table or path
        A pandas, polars, Arrow or Dask table, a dict of columns, or a file.
    k : int, "auto" or list of int
        The number of neighbours, or those to choose from. The textbook method's default is "auto".
    radius : float, optional
        In place of k: all rows within this scaled distance, or the nearest row if there is none.
    weights : str or function
        How distance makes a neighbour count: "uniform" (the default), "distance", "tricube" and more.
    aggregate : str, Quantile, TrimmedMean, LocalPolynomial or function
        How the targets become a prediction: "mean" (the default), "median", "mode" or "harmonic".
    metric : str or Minkowski
        "euclidean" (the default), "manhattan", "chebyshev", "cosine", "mahalanobis", "hamming", "gower" or
        "haversine".
    scale : "auto", bool, "robust" or "range"
        What each numeric column is divided by, in the textbook method. "auto" suits the metric.
    ties : "share", "all" or "first"
        What rows that tie for the last place get, in the textbook method.
    tie_break : "nearest" or "random"
        Which class wins a tied vote.
    comparables : int, optional
        The automatic model rests each prediction on just so many rows. The default is as many as help.
    signs : dict, optional
        For the automatic model, the direction of some columns' adjustments, as in {"area": +1, "age": -1}.
    same : list of str, optional
        Columns in which a neighbour must equal the new row, such as its town.
    different : list of str, optional
        Columns in which it must not, such as a parcel's number, so that the parcel's own sale is left out.
    max_difference : dict, optional
        The most by which a neighbour may differ: in a column's own units, as a duration for dates, and in
        kilometres for a place, as in {"area": 50, "date": "365d", "geo(lat, lon)": 2}.
    earlier : bool or str
        No neighbour may be later than the new row. True goes by `time`, and a name by that column.
        The columns of these four restrictions need not be predictors, but new rows must have them. A blank
        meets `different`, and no other. A row for which no neighbour qualifies is flagged as unfamiliar.
    class_weight : "balanced" or dict, optional
        Multiplies the weight of each class's rows.
    random_state : int, optional
        The seed for `tie_break="random"`.
    sample_weight : str, optional
        A column of row weights.
    groups : str, optional
        A column whose rows are held out together, such as one patient's.
    time : str or False, optional
        The column that puts the rows in time order, so that later rows are held out from earlier ones.
        The default is the table's date column, unless there are `groups`. False means no order.
    keep : list of str
        Columns to store and to show in explanations, such as an address. `.` does not make them predictors.
    task : "regression" or "classification", optional
        The default goes by the response.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use, and respects OMP_NUM_THREADS.
    device : "cpu" or "cuda"
        Where to search. "cuda" needs the `gpu` extra and an NVIDIA card, and gives the same answers.
    progress : bool
        Show progress bars for long work.

    Returns
    -------
    KNNModel

    Examples
    --------
    >>> model = nf.knn("mpg ~ horsepower + weight", "examples/auto.csv", k=5)
    >>> model.predict({"horsepower": 98, "weight": 2800}).round(1)
    array([...])
    """
    settings = Settings.read(
        k,
        weights,
        aggregate,
        metric,
        scale,
        ties,
        tie_break,
        class_weight,
        random_state,
        radius,
        comparables,
        signs,
    )
    restricting = RestrictionOptions(same, different, max_difference, earlier)
    with working(n_jobs, progress, device):
        _, draft, source = open_rows(
            formula,
            data,
            sample_weight,
            groups,
            keep,
            time,
            restricting=restricting,
            keeps_text=settings.is_automatic,
        )
        draft = learn_response(draft, source, task, settings.is_aggregated)
        core = encode_and_fit(*read_responses(draft, source, class_weight), settings)
        return KNNModel(core, n_jobs, device)._read_like(data)
