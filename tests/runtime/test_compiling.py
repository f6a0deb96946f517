"""The disk cache, tried on a copy of the package with one small kernel, which compiles quickly."""

import shutil
from pathlib import Path

import pytest
from llvmlite import binding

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
PACKING = """
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.simd import load, pack, store

@inlined
def packed(values):
    return pack(load(values, 0, 8), 0b10100000)

@kernel
def answer(values):
    store(values, 0, packed(values))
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


def run(search, script=SCRIPT, **environment):
    root, home = search.parents[1], search.parents[1] / "home"
    places = {"PYTHONPATH": root, "HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    return output_of(script, PYTHONDONTWRITEBYTECODE=1, **places | environment)


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again_and_mended(search):
    assert run(search) == ["compiling", "1"]
    (file,) = search.parent.glob("__pycache__/search.trial.*")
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
    (search.parent / "__pycache__").touch()
    (search.parents[1] / "home").touch()
    assert run(search, SCRIPT + "    from nearfit import Index") == ["1"]
    assert not list(search.parents[1].rglob("*.nbc"))


@pytest.mark.slow
@pytest.mark.parametrize("is_chosen", [False, True])
def test_a_cache_that_another_user_filled_is_read_but_not_written(search, tmp_path, is_chosen):
    chosen = {"NUMBA_CACHE_DIR": tmp_path / "chosen"} if is_chosen else {}
    assert run(search, **chosen) == ["compiling", "1"]
    (file,) = tmp_path.rglob("*.nbc")
    assert file.is_relative_to(tmp_path / "chosen") == is_chosen
    # Root may write anywhere, so the refusal is staged.
    as_another_user = f"""
    import sys
    def refuse(event, arguments):
        if event == "open" and arguments[2] & 3 and str(arguments[0]).startswith({str(file.parent)!r}):
            raise PermissionError
    sys.addaudithook(refuse)
    """
    assert run(search, as_another_user + SCRIPT, **chosen) == ["1"]
    (search / "trial_constant.py").write_text(INLINED.format(2))
    assert run(search, as_another_user + SCRIPT, **chosen) == ["compiling", "2"]
    assert run(search, as_another_user + SCRIPT, **chosen) == ["2"]
    assert len(list(tmp_path.rglob("*.nbc"))) == 2


@pytest.mark.slow
@pytest.mark.skipif(not binding.get_host_cpu_features().get("avx2"), reason="needs AVX2")
def test_features_that_numba_missed_reach_the_kernels_and_the_key_after_numba_has_compiled(search):
    """AVX2 stands in for ARM's dot product. Without the feature, LLVM would end the process."""
    (search / "trial.py").write_text(PACKING)
    script = """
        import numba, numpy as np
        other = numba.njit(lambda values: values + 1)
        other(np.ones(1, np.int32))
        from nearfit.runtime import features, progress
        features.missed_by_numba = lambda: {}
        progress.on_compile.append(lambda: print("compiling"))
        from nearfit.search.trial import answer
        values = np.arange(8, dtype=np.int32)
        answer(values)
        other(np.ones(1))
        print(*values[:2], "ymm" in str(other.inspect_asm()))
    """
    plain = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""}
    assert run(search, script.format(("+avx2",)), **plain) == ["compiling", "5", "7", "False"]
    assert run(search, script.format(()), **plain) == ["compiling", "5", "7", "False"]
    assert run(search, script.format(("+avx2",)), **plain) == ["5", "7", "False"]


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
    ["del caching.NullCache, codegen.JITCodeLibrary", "compiler.CompileResult._reduce = None"],
)
def test_kernels_compile_plainly_if_private_classes_of_numba_change(search, change):
    script = f"""
        import numba
        numba.njit(lambda: 0)()  # so that Numba has imported all that it needs itself
        from numba.core import caching, codegen, compiler
        {change}
        from nearfit.search.trial import answer
        print(answer())
    """
    assert run(search, script) == ["1"]
    assert not list(search.parents[1].rglob("*.nbc"))
