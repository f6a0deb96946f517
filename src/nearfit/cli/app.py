"""The commands as one program, in which no mistake of a user's ends in a traceback."""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from nearfit import __version__
from nearfit.cli import comparing, describing, evaluating, explaining, fitting, linear, unsupervised, using
from nearfit.cli.declaring import SectionedCommand, with_flag_groups
from nearfit.cli.terminal import announcing_compilation, note
from nearfit.cli.wording import as_flag
from nearfit.errors import NearfitError, options_spelled_by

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
    fitting.update,
    using.predict,
    explaining.explain,
    evaluating.evaluate,
    describing.info,
    linear.lm,
    comparing.compare,
    unsupervised.impute,
    unsupervised.outliers,
    unsupervised.neighbors,
    unsupervised.match,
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
    """A command is called directly: parsing --version loads pydantic, which doubles the time to its help."""
    program: Any = typer.main.get_command(app)
    if arguments and arguments[0] in program.commands:
        program.commands[arguments[0]].main(arguments[1:], prog_name=f"nearfit {arguments[0]}")
    else:
        program.main(arguments, prog_name="nearfit")
