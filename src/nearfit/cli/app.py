"""This module joins the commands into one program, in which no mistake of a user ends in a traceback."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from nearfit import __version__
from nearfit.cli import compiling, fitting, saved_models, unsupervised
from nearfit.cli.flags import as_flag
from nearfit.cli.terminal import announcing_compilation, note
from nearfit.errors import NearfitError, options_spelled_by


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter as its fields, and give the command the dataclass."""
    signature = inspect.signature(command)
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if is_dataclass(parameter.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def flat(**flags: Any) -> None:
        for name, group in groups.items():
            values = {field: flags.pop(field) for field in fields[name]}
            flags[name] = group(**values)
        command(**flags)

    parameters = [
        flag.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in signature.parameters.items()
        for flag in (fields[name].values() if name in groups else [parameter])
    ]
    flat.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat


class SectionedCommand(TyperCommand):
    """This command prints plain help, with its flags under the headings that `rich_help_panel` gives."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            heading = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name}s"
            if record := parameter.get_help_record(ctx):
                name, text = record
                if parameter.param_type_name == "argument":  # all are required, and all are text
                    name, text = parameter.metavar or name, text.removesuffix("[required]")
                sections.setdefault(heading.capitalize(), []).append((name, text))
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


_EPILOG = """\b
From a table to predictions:
  nearfit fit cars.csv mpg -o cars.nf
  nearfit predict cars.nf new.csv --interval 0.9 -o out.csv

`nearfit COMMAND --help` lists a command's options."""

_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}

# Rich's help would treble the time to start, and would read a user's `[red]` in an error as a style.
app = typer.Typer(
    rich_markup_mode=None,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings=_SETTINGS,
    epilog=_EPILOG,
)
for _command in (
    fitting.fit,
    saved_models.update,
    saved_models.predict,
    saved_models.explain,
    saved_models.evaluate,
    saved_models.info,
    fitting.lm,
    fitting.compare,
    unsupervised.impute,
    unsupervised.outliers,
    unsupervised.neighbors,
    unsupervised.match,
    compiling.compile,
):
    app.command(cls=SectionedCommand, context_settings=_SETTINGS)(with_flag_groups(_command))


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"nearfit {__version__}")
        raise typer.Exit


@app.callback()
def _nearfit(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Exact nearest-neighbour models for real tables, with R's linear model beside them."""


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status. Typer itself ends a closed pipe or Ctrl-C quietly."""
    try:
        with options_spelled_by(as_flag), announcing_compilation(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            _dispatch(arguments)
    except SystemExit as finished:
        return int(finished.code or 0)
    except NearfitError as error:
        note(f"Error: {error}")
    except MemoryError:
        note("Error: This does not fit in memory. Use fewer rows or columns, or a larger machine.")
    except OSError as error:  # such as a full disk behind standard output
        note(f"Error: {error}.")
    return 1


def _dispatch(arguments: Sequence[str]) -> None:
    """Call a command directly if one is named: parsing --version loads pydantic, which slows its help."""
    program: Any = typer.main.get_command(app)
    if arguments and arguments[0] in program.commands:
        program.commands[arguments[0]].main(arguments[1:], prog_name=f"nearfit {arguments[0]}")
    else:
        program.main(arguments, prog_name="nearfit")
