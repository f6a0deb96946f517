"""The arguments and flags that several commands share."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from typer import Argument, Option

from nearfit.cli.values import READERS
from nearfit.errors import NearfitError
from nearfit.options import AggregatorName, KernelName, MetricName

if TYPE_CHECKING:
    from nearfit.api.predictor import Predictor
    from nearfit.io import DataFile

# Paths stay text: `Path` would turn `./-` into standard input.
Data = Annotated[
    str,
    Argument(metavar="DATA", help="A table's file, such as CSV, Excel or Parquet, or - for standard input."),
]
Formula = Annotated[
    str,
    Argument(
        metavar="FORMULA", help='As in R: "y ~ a + b", "y ~ . - name". A column\'s name means "name ~ .".'
    ),
]
Model = Annotated[str, Argument(metavar="MODEL", help="A model file from `nearfit fit` or `nearfit lm`.")]
ModelOutput = Annotated[
    str | None, Option("-o", "--output", metavar="FILE", help="Save the model, with its training rows.")
]
TableOutput = Annotated[
    str | None,
    Option(
        "-o", "--output", metavar="FILE", help="Write the table as .csv, .tsv, .csv.gz, .json or .parquet."
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Jobs = Annotated[int | None, Option("--jobs", metavar="N", help="Threads that search. Default: all cores.")]
Costs = Annotated[
    str | None,
    Option(metavar="LIST", help="ACTUAL:PREDICTED=COST, such as bad:good=9. Other mistakes cost 1."),
]
Threshold = Annotated[
    float | None, Option(metavar="P", help="Predict the positive class from this probability up.")
]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="Default: 1, TRUE or Yes, or else the rarer of two classes.")
]


def plot_flag(what: str) -> Any:
    return Option("--plot", metavar="FILE", help=f"Draw {what}, as .png, .svg or .pdf.")


_reading = partial(Option, rich_help_panel="Reading the data (a refusal names the flag that it needs)")


@dataclass(frozen=True)
class Reading:
    separator: Annotated[str | None, _reading(metavar="CHAR", help="Between cells: a character, or tab.")] = (
        None
    )
    decimal: Annotated[str | None, _reading(metavar="MARK", help="The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, _reading(metavar="NAME", help="If not Unicode, such as cp1252.")] = None
    date_order: Annotated[Literal["dmy", "mdy"] | None, _reading(help="For dates like 01/02/2024.")] = None
    sheet: Annotated[str | None, _reading(metavar="NAME", help="A sheet's name, or position from 1.")] = None
    header_row: Annotated[
        int | None, _reading(metavar="N", help="The line of column names, or 0 if none.")
    ] = None
    text: Annotated[list[str] | None, _reading(metavar="COLUMN", help="Read it as text. Repeatable.")] = None
    missing: Annotated[list[str] | None, _reading(metavar="CELL", help="It means missing. Repeatable.")] = (
        None
    )

    def file(self, path: str, model: "Predictor | None" = None) -> "DataFile":
        from nearfit.io import DataFile, ReadOptions

        file = DataFile(path, ReadOptions(**given(**vars(self))))
        return file if model is None else model._as_trained(file)


_textbook = partial(Option, rich_help_panel="The textbook method (any of the first five asks for it)")
_problem = partial(Option, rich_help_panel="Rows and classes")


def _default_first(names: Any, *others: str) -> str:
    default, *rest = get_args(names) + others
    return f"{default} (default), {', '.join(rest[:-1])} or {rest[-1]}."


_KERNELS = _default_first(KernelName)
_AGGREGATES = _default_first(AggregatorName, "trimmed:0.1", "quantile:0.75", "local:degree=2,ridge=0")
_METRICS = _default_first(MetricName, "minkowski:3")


@dataclass(frozen=True)
class Neighbors:
    """The options that `nearfit.knn` and `nearfit.compare` share, as they were typed."""

    k: Annotated[
        str | None,
        _textbook("-k", "--k", metavar="K", help="Neighbours: 5, auto (default), or the best of 1,5,10-20."),
    ] = None
    radius: Annotated[float | None, _textbook(metavar="R", help="In place of -k: all rows this near.")] = None
    weights: Annotated[str | None, _textbook(metavar="NAME", help=_KERNELS)] = None
    aggregate: Annotated[str | None, _textbook(metavar="NAME", help=_AGGREGATES)] = None
    metric: Annotated[str | None, _textbook(metavar="NAME", help=_METRICS)] = None
    scale: Annotated[
        str | None, _textbook(metavar="NAME", help="auto (default), standard, none, robust or range.")
    ] = None
    ties: Annotated[
        str | None,
        _textbook(metavar="NAME", help="Rows tied for the last place: share (default), all or first."),
    ] = None
    task: Annotated[
        str | None, _problem(metavar="NAME", help="regression or classification. Default: by the response.")
    ] = None
    groups: Annotated[
        str | None, _problem(metavar="COLUMN", help="Rows that are held out together, such as one patient's.")
    ] = None
    time: Annotated[
        str | None, _problem(metavar="COLUMN", help="Puts rows in time order. Default: the date column.")
    ] = None
    no_time: Annotated[bool, _problem("--no-time", help="The rows have no order in time.")] = False
    sample_weight: Annotated[str | None, _problem(metavar="COLUMN", help="Each row's weight.")] = None
    class_weight: Annotated[
        str | None, _problem(metavar="WEIGHTS", help="balanced, or by class: yes=5,no=1.")
    ] = None
    tie_break: Annotated[
        str | None, _problem(metavar="NAME", help="Tied votes: nearest (default) or random.")
    ] = None
    seed: Annotated[int | None, _problem(metavar="N", help="For all that is random. Default: 0.")] = None

    def keywords(self) -> dict[str, Any]:
        keywords = vars(self).copy()
        if keywords.pop("no_time"):
            if self.time is not None:
                raise NearfitError(
                    "--time and --no-time contradict each other. Give only one.", option="time"
                )
            keywords["time"] = False
        return given(random_state=keywords.pop("seed"), **keywords)


def given(**flags: Any) -> dict[str, Any]:
    """The library's value for each flag that was typed. The defaults of the rest stay the library's."""
    return {
        name: READERS[name](value) if name in READERS else value
        for name, value in flags.items()
        if value is not None
    }
