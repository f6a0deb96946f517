"""This module declares the arguments and flags that several commands share.

It also turns what is typed into the values that the library takes, and spells the library's options as flags.
"""

import csv
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from inspect import signature
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from typer import Argument, Option

from nearfit.errors import NearfitError, bad_value, choose
from nearfit.options import AggregatorName, KernelName, MetricName
from nearfit.options import Device as DeviceName

if TYPE_CHECKING:
    from nearfit.api.predictor import Predictor
    from nearfit.io import DataFile

MAX_CHOICES_OF_K = 100_000

SCALES: dict[str, bool | str] = {"auto": "auto", "standard": True, "none": False}
SCALES |= {"robust": "robust", "range": "range", "true": True, "false": False}

# The flags that are not named as their Python options are.
_FLAGS = {"k": "-k", "random_state": "--seed", "n_jobs": "--jobs", "level": "--interval", "signs": "--sign"}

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
Device = Annotated[
    DeviceName, Option(metavar="NAME", help="Where to search: cpu, or cuda for an NVIDIA card.")
]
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
    """These flags say how to read a file. They are the fields of `ReadOptions`, as they were typed."""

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
    skip_rows: Annotated[
        list[str] | None, _reading(metavar="LIST", help="Lines to leave out: 2-3, or -1 for the last.")
    ] = None
    text: Annotated[list[str] | None, _reading(metavar="COLUMN", help="Read it as text. Repeatable.")] = None
    missing: Annotated[list[str] | None, _reading(metavar="CELL", help="It means missing. Repeatable.")] = (
        None
    )
    flags: Annotated[
        list[str] | None, _reading(metavar="MARK", help="Drop it after numbers, as b in 810 b. Repeatable.")
    ] = None

    def file(self, path: str, model: "Predictor | None" = None) -> "DataFile":
        """Return a path with these options, and with the spellings of missing that `model` keeps."""
        from nearfit.io import DataFile, ReadOptions

        file = DataFile(path, ReadOptions(**given(**vars(self))))
        return file if model is None else model._as_trained(file)


_textbook = partial(Option, rich_help_panel="The textbook method (any of the first five asks for it)")
_automatic = partial(Option, rich_help_panel="The automatic model")
_problem = partial(Option, rich_help_panel="Rows and classes")


def _default_first(names: Any, *others: str) -> str:
    default, *rest = get_args(names) + others
    return f"{default} (default), {', '.join(rest[:-1])} or {rest[-1]}."


_KERNELS = _default_first(KernelName)
_AGGREGATES = _default_first(AggregatorName, "trimmed:0.1", "quantile:0.75", "local:degree=2,ridge=0")
_METRICS = _default_first(MetricName, "minkowski:3")


@dataclass(frozen=True)
class Neighbors:
    """These are the options that `nearfit.knn` and `nearfit.compare` share, as they were typed."""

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
    comparables: Annotated[
        int | None, _automatic(metavar="N", help="The rows behind a prediction. Default: as many as help.")
    ] = None
    signs: Annotated[
        list[str] | None,
        _automatic(
            "--sign", metavar="COLUMN=SIGN", help="Its adjustments' direction, as area=+. Repeatable."
        ),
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
        """Return the keywords of `nearfit.knn` for the flags that were typed."""
        keywords = vars(self).copy()
        if keywords.pop("no_time"):
            if self.time is not None:
                raise NearfitError(
                    "--time and --no-time contradict each other. Give only one.", option="time"
                )
            keywords["time"] = False
        return given(random_state=keywords.pop("seed"), **keywords)


_restricting = partial(Option, rich_help_panel="Which rows may be neighbours")


@dataclass(frozen=True)
class Restrictions:
    """These are the flags that restrict the neighbours, in `fit`, `compare`, `neighbors` and `match`."""

    same: Annotated[
        list[str] | None, _restricting(metavar="COLUMN", help="They must be equal in it. Repeatable.")
    ] = None
    different: Annotated[
        list[str] | None, _restricting(metavar="COLUMN", help="They must differ in it. Repeatable.")
    ] = None
    max_difference: Annotated[
        list[str] | None,
        _restricting(
            metavar="COLUMN=LIMIT", help='area=50, date=365d or in km "geo(lat, lon)=2". Repeatable.'
        ),
    ] = None
    earlier: Annotated[bool, _restricting("--earlier", help="They must not be later.")] = False
    earlier_by: Annotated[
        str | None, _restricting(metavar="COLUMN", help="The same, by this column and not the table's date.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Return the library's keywords for the flags that were typed."""
        earlier = self.earlier_by or self.earlier or None
        return given(
            same=self.same, different=self.different, max_difference=self.max_difference, earlier=earlier
        )


_distance = partial(Option, rich_help_panel="The distance")


@dataclass(frozen=True)
class Search:
    """These are the flags that `impute`, `outliers`, `neighbors` and `match` share."""

    among: Annotated[
        str | None,
        Option(
            "--from", metavar="FILE", help="Seek neighbours in this table, or saved .nf, and not in DATA."
        ),
    ] = None
    metric: Annotated[str | None, _distance(metavar="NAME", help="As for fit. Default: euclidean.")] = None
    scale: Annotated[
        str | None, _distance(metavar="NAME", help="auto (default), standard, none, robust or range.")
    ] = None
    output: TableOutput = None
    as_json: Json = False
    jobs: Jobs = None
    device: Device = "cpu"


def given(**flags: Any) -> dict[str, Any]:
    """Return the library's value for each flag that was typed. The rest keep the library's defaults."""
    return {
        name: READERS[name](value) if name in READERS else value
        for name, value in flags.items()
        if value is not None
    }


def read_ranges(flag: str, text: str, allows_negative: bool = False) -> list[range]:
    """Parse a list such as `1,5,10-20` into ranges that include both ends."""
    number = r"-?\d{1,18}" if allows_negative else r"\d{1,18}"
    parts = [re.fullmatch(rf"\s*({number})(?:[-:]({number}))?\s*", part) for part in text.split(",")]
    ranges = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
    if len(ranges) < len(parts) or not all(ranges):
        raise NearfitError(f"{flag} {text!r} is not a whole number or a list of them. Write 5, or 1,5,10-20.")
    return ranges


def _read_skip_rows(texts: Sequence[str]) -> list[range]:
    return [lines for text in texts for lines in read_ranges("--skip-rows", text, allows_negative=True)]


def _read_k(text: str) -> str | list[int]:
    if text == "auto":
        return text
    ranges = read_ranges("-k", text)
    if sum(map(len, ranges)) > MAX_CHOICES_OF_K:
        raise NearfitError(f"-k {text!r} has over {MAX_CHOICES_OF_K:,} choices. Give fewer, or -k auto.")
    return [k for each in ranges for k in each]


def _read_choice(option: str, text: str) -> Any:
    """Parse a name with its settings, such as `median`, `quantile:0.75` or `local:degree=2,ridge=0`."""
    from nearfit.models.settings import CHOICES

    name, _, settings = text.partition(":")
    make = choose(option, name, CHOICES[option].named())
    if not fields(make):
        if settings:
            raise NearfitError(f"--{option} {name} takes no setting. Leave out {':' + settings!r}.")
        return name
    parts = [part.rpartition("=") for part in settings.split(",") if part]
    try:
        bound = signature(make).bind(
            *(_number(value) for key, _, value in parts if not key),
            **{key.strip(): _number(value) for key, _, value in parts if key},
        )
    except (TypeError, ValueError):
        wanted = ",".join(f"{key}=NUMBER" for key in signature(make).parameters)
        raise NearfitError(f"--{option} {text!r} lacks the right settings. Write {name}:{wanted}.") from None
    return make(**bound.arguments)


def _number(text: str) -> float:
    return int(text) if re.fullmatch(r"\d{1,18}", text) else float(text)


def _read_class_weight(text: str) -> str | dict[Any, float]:
    if text == "balanced":
        return text
    try:
        pairs = [part.rsplit("=", 1) for part in next(csv.reader([text]))]
        return {_label(label.strip()): float(weight) for label, weight in pairs}
    except (ValueError, csv.Error):
        raise NearfitError(
            f"--class-weight {text!r} is not known. Write balanced, or weights by class such as yes=5,no=1."
        ) from None


def _read_costs(text: str) -> dict[tuple[Any, Any], float]:
    """Parse costs such as `bad:good=9,good:bad=1`, each with the actual class first."""
    try:
        items = [part.rsplit("=", 1) for part in next(csv.reader([text]))]
        pairs = [(next(csv.reader([pair], delimiter=":", quotechar="'")), cost) for pair, cost in items]
        return {(actual.strip(), predicted.strip()): float(cost) for (actual, predicted), cost in pairs}
    except (ValueError, StopIteration, csv.Error):
        fault = "is not known. Write ACTUAL:PREDICTED=COST for each mistake, such as bad:good=9."
        raise bad_value("costs", text, fault) from None


def _by_column(option: str, texts: Sequence[str], example: str) -> dict[str, str]:
    """Parse repeated flags such as `area=50` into the text that each column is given."""
    values = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        if not name.strip():
            raise bad_value(option, text, f"does not give a column a value. Write it as {example}.")
        if name.strip() in values:
            raise bad_value(option, ..., f"names {name.strip()!r} twice. Give it once.")
        values[name.strip()] = value.strip()
    return values


def _read_signs(texts: Sequence[str]) -> dict[str, Any]:
    """Parse signs. Text that is none is passed on, for the library to refuse."""
    known = {"+": 1, "+1": 1, "1": 1, "-": -1, "-1": -1}
    return {name: known.get(sign, sign) for name, sign in _by_column("signs", texts, "area=+").items()}


def _read_limits(texts: Sequence[str]) -> dict[str, float | str]:
    limits: dict[str, float | str] = {}
    for name, text in _by_column("max_difference", texts, "area=50").items():
        try:
            limits[name] = float(text)
        except ValueError:
            limits[name] = text  # a duration, which the library reads
    return limits


def _label(text: str) -> Any:
    """Return a class typed as its column would be: `1` is a number, but `01` and `'1'` are text."""
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text):
        return _number(text)
    if re.fullmatch("'.*'", text):
        return text[1:-1]
    return {"true": True, "false": False}.get(text.lower(), text)


# For each flag whose text is not its value, the function that parses it.
READERS: dict[str, Callable[[Any], Any]] = {
    "k": _read_k,
    "skip_rows": _read_skip_rows,
    "aggregate": lambda text: _read_choice("aggregate", text),
    "metric": lambda text: _read_choice("metric", text),
    "scale": lambda text: choose("scale", text.lower(), SCALES),
    "class_weight": _read_class_weight,
    "costs": _read_costs,
    "signs": _read_signs,
    "max_difference": _read_limits,
}


def as_flag(option: str, value: object) -> str:
    """Spell an option as a flag, such as `--task regression` for `task='regression'`."""
    if value is False:
        return f"--no-{option.replace('_', '-')}"
    flag = _FLAGS.get(option, f"--{option.replace('_', '-')}")
    if value is ...:
        return flag
    if option == "earlier" and isinstance(value, str):
        flag = "--earlier-by"
    values = value if isinstance(value, list) else [value]
    if option == "skip_rows":
        values = [",".join(map(_as_range_text, values))]
    return " ".join(f"{flag} {shlex.quote(str(each))}" for each in values) or flag


def _as_range_text(lines: object) -> str:
    """Write a number or a range as `read_ranges` parses it."""
    if not isinstance(lines, range) or not lines:
        return str(lines)
    if lines.stop == lines.start + 1:
        return str(lines.start)
    return f"{lines[0]}{':' if lines[0] < 0 else '-'}{lines[-1]}"


def check_outputs(inputs: Sequence[str], *files: str | None, plot: str | None = None) -> None:
    """Refuse a bad output path before the work, and not after it."""
    from nearfit.io import check_not_an_input, check_writable

    paths = [path for path in (*files, plot) if path is not None]
    if "-" in paths:
        raise NearfitError("Only a table can go to standard output. Give a file's name in place of -.")
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise NearfitError(f"Two outputs would both be {paths[-1]}. Give each a name of its own.")
    for path in paths:
        check_not_an_input(path, inputs)
        check_writable(path)
    if plot is not None:
        from nearfit.presentation.plots.canvas import FORMATS

        if not plot.lower().endswith(tuple(f".{suffix}" for suffix in FORMATS)):
            raise NearfitError(f"--plot {plot!r} names no format. End it in .{', .'.join(FORMATS)}.")
