"""The disk cache, tried on a copy of the package with one small kernel, which compiles quickly."""

import shutil
from pathlib import Path

import pytest

import nearfit
from tests.search.children import output_of

INLINED = """
from nearfit.runtime.compiling import inlined

@inlined
def constant():
    return {}
"""
KERNEL = """
from nearfit.runtime.compiling import kernel
from nearfit.search.trial_constant import constant

@kernel
def answer():
    return constant()
"""
SCRIPT = """
    from nearfit.runtime import progress
    progress.on_compile.append(lambda: print("compiling"))
    from nearfit.search.trial import answer
    print(answer())
"""


@pytest.fixture
def search(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    search = shutil.copytree(Path(nearfit.__file__).parent, tmp_path / "nearfit", ignore=ignore) / "search"
    (search / "trial_constant.py").write_text(INLINED.format(1))
    (search / "trial.py").write_text(KERNEL)
    return search


def run(search, script=SCRIPT):
    root, home = search.parents[1], search.parents[1] / "home"
    places = {"PYTHONPATH": root, "HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    return output_of(script, PYTHONDONTWRITEBYTECODE=1, **places)


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again_and_mended(search):
    assert run(search) == ["compiling", "1"]
    (file,) = search.glob("__pycache__/trial.*")
    damaged = bytearray(file.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    for content in (damaged, b""):
        file.write_bytes(content)
        assert run(search) == ["compiling", "1"]
    assert run(search) == ["1"]


def test_changing_inlined_code_in_another_file_leaves_no_stale_kernel(search):
    run(search)
    (search / "trial_constant.py").write_text(INLINED.format(2))
    assert run(search) == ["compiling", "2"]


def test_an_install_with_nowhere_to_write_still_runs(search):
    # Files in place of the folders stop even root, as permissions would not.
    (search / "__pycache__").touch()
    (search.parents[1] / "home").touch()
    assert run(search, SCRIPT + "    from nearfit import Index") == ["1"]
    assert not list(search.parents[1].rglob("*.nbc"))


def test_python_says_once_on_stderr_that_it_is_compiling(search):
    script = """
        import contextlib, io
        from nearfit.search.trial import answer, constant, kernel
        with contextlib.redirect_stderr(io.StringIO()) as said:
            answer(), kernel(constant.py_func)()
        print(said.getvalue().count("compiling"))
    """
    assert run(search, script) == ["1"]
    assert run(search, script) == ["0"]


@pytest.mark.parametrize(
    "change",
    ["del caching.FunctionCache, codegen.JITCodeLibrary", "caching.CompileResultCacheImpl.reduce = None"],
)
def test_kernels_compile_plainly_if_private_classes_of_numba_change(search, change):
    script = f"""
        import numba
        numba.njit(lambda: 0)()  # so that Numba has imported all that it needs itself
        from numba.core import caching, codegen
        {change}
        from nearfit.search.trial import answer
        print(answer())
    """
    assert run(search, script) == ["1"]
    assert not list(search.parents[1].rglob("*.nbc"))
