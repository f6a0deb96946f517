"""Sphinx's settings for the manual's site, which `make site` builds into build/site.

The pages are plain Markdown, so that they read as well in the repository. Only `index.md`, which lists the
pages, and the files in `site/` and `reference/` hold directives.
"""

import os
import re
from pathlib import Path

import nearfit

project = "nearfit"
release = nearfit.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

# The pages.

exclude_patterns = ["search.md"]  # search.html is the site's own search, so this page goes into site/
myst_heading_anchors = 3  # so that `page.md#heading` leads where it does in the repository
smartquotes_action = "D"  # dashes only, since values such as "auto" must keep their straight quotes
highlight_language = "none"

html_theme = "furo"
html_title = f"nearfit {release}"
html_show_copyright = False
html_copy_source = False
html_static_path = ["site/static"]
html_css_files = ["manual.css"]

# The API reference.

default_role = "literal"  # the docstrings mark code with single backticks
autodoc_typehints = "none"  # they also give each type, in words
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "inherited-members": "BaseException, Mapping"}
autosummary_generate = False
napoleon_google_docstring = False
toc_object_entries_show_parents = "hide"
# These two keep names that share a description, such as `mse, rmse`, in one entry.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]

# Links to and from the files that a page of the site includes.

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
INCLUDED_BY = {
    ROOT / "README.md": DOCS / "index.md",
    DOCS / "search.md": DOCS / "site/search.md",
    ROOT / "CHANGELOG.md": DOCS / "site/changelog.md",
    ROOT / "LICENSE": DOCS / "site/licence.md",
    ROOT / "examples/README.md": DOCS / "site/examples.md",
    ROOT / "benchmarks/README.md": DOCS / "site/benchmarks.md",
}
RELATIVE_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def relinked(text, file, page):
    """Rewrite the links in the `text` of a `file`, so that they lead from its `page` to the site's pages."""

    def on_site(link):
        target = (file.parent / link[0]).resolve()
        target = INCLUDED_BY.get(target, target)
        return Path(os.path.relpath(target, page.parent)).as_posix()

    return RELATIVE_LINK.sub(on_site, text)


def relink_page(app, name, source):
    page = Path(app.env.doc2path(name))
    source[0] = relinked(source[0], page, page)


def relink_included(app, path, name, source):
    file = (DOCS / path).resolve()
    source[0] = relinked(source[0], file, INCLUDED_BY[file])  # `name` lacks the page's folder


def is_scikit_learns(app, kind, name, member, is_skipped, options):
    """Leave out what the estimators inherit, since those docstrings link to scikit-learn's own manual."""
    module = getattr(member, "__module__", None) or ""
    return True if module.startswith("sklearn.") else None


def setup(app):
    app.connect("source-read", relink_page)
    app.connect("include-read", relink_included)
    app.connect("autodoc-skip-member", is_scikit_learns)
