"""Self-contained HTML pages, in which users' text stays text."""

from collections.abc import Callable, Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from nearfit import __version__
from nearfit.io.writing import written_whole
from nearfit.options import FilePath
from nearfit.presentation.notebook import NO_MATHEMATICS
from nearfit.tables.formatting import harmless


def write_page(template: str, content: Callable[[], Mapping[str, object]], path: FilePath) -> None:
    """Render a template to a file.

    `content` is called once the file is open, so that a bad path is refused before the work.
    """
    with written_whole(path) as temporary:
        temporary.write_text(render_page(template, content()), encoding="utf-8")


def render_page(template: str, content: Mapping[str, object]) -> str:
    """Return the HTML of a template."""
    templates = Environment(
        loader=PackageLoader("nearfit.presentation", "templates"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template).render(
        content, version=__version__, no_mathematics=NO_MATHEMATICS
    )


def _shown(value: object) -> object:
    # Markup, which is a macro's output, is a subclass of str.
    return harmless(value, keep="\n\t") if type(value) is str else value
