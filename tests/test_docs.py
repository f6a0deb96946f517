"""The manual's `python` and `sh` blocks and the examples run, and the manual's links lead somewhere.

A page's blocks share one namespace and one folder, which holds a copy of `examples/`. A block that cannot run
in a test, such as an installation, has the line `<!-- not run -->` above it.
"""

import inspect
import os
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import nearfit as nf
from nearfit import api
from nearfit.api.display import Page, Result
from nearfit.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run\b.*?-->\s*)?^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        if not block[1]:
            yield block[2], block[3], text.count("\n", 0, block.start(3))


def run_commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["nearfit"] and not any(word[:1] in ("|", "<", ">", "&") for word in words):
            assert run(words[1:]) == 0, line
        elif words:
            # Refused and not tried, because these would change the environment, or run these tests again.
            assert not {"pip", "make", "pytest", "git"} & set(words), f"Mark as not run: {line}"
            done = subprocess.run(line, shell=True, capture_output=True, text=True, timeout=120)
            assert done.returncode == 0 and "Error" not in done.stderr, f"{line}\n{done.stderr}"


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks_of(page))], ids=lambda page: page.name)
def test_a_pages_blocks_run(page):
    namespace = {"__name__": "__main__"}
    for language, code, n_lines_above in blocks_of(page):
        if language == "python":
            exec(compile("\n" * n_lines_above + code, page, "exec"), namespace)
        else:
            run_commands(code)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
@pytest.mark.slow
def test_an_example_runs(script, capsys):
    runpy.run_path(f"examples/{script.name}", run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.slow
def test_the_manuals_pictures_can_be_drawn_again(tmp_path):
    script = runpy.run_path(ROOT / "docs/make_images.py")
    script["draw_all"](tmp_path)
    drawn = {picture.name for picture in tmp_path.glob("*.png")}
    assert drawn and drawn <= {picture.name for picture in ROOT.glob("docs/images/*.png")}


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def names_in_the_reference():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.rst"))
    return set(re.findall(r"^\.\. auto\w+:: ([\w.]+)", pages, re.MULTILINE))


def test_every_public_name_is_in_the_reference_and_its_overview():
    assert {f"nearfit.{name}" for name in nf.__all__} <= names_in_the_reference()
    overview = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [name for name in nf.__all__ if f"`{name}`" not in overview] == []


def test_every_result_that_users_hold_is_in_the_reference():
    results = set()
    for module in pkgutil.iter_modules(api.__path__, "nearfit.api."):
        classes = inspect.getmembers(import_module(module.name), inspect.isclass)
        results |= {kind for _, kind in classes if issubclass(kind, Result | Page)}
    # A class that others extend is shown as part of them, and a public one under its short name.
    held = [kind for kind in results if not kind.__subclasses__() and kind.__name__ not in nf.__all__]
    assert held
    assert {f"{kind.__module__}.{kind.__name__}" for kind in held} <= names_in_the_reference()


@pytest.mark.parametrize("name", nf.__all__)
def test_a_public_name_has_an_example(name):
    assert ">>> " in getattr(nf, name).__doc__
