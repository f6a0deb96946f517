"""The hardware and versions behind a run."""

import os
import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
IS_X86 = platform.machine() in ("x86_64", "AMD64")

_PACKAGES = (
    *("nearfit", "numpy", "numba", "scipy", "scikit-learn", "scikit-learn-intelex", "faiss-cpu"),
    *("pykdtree", "napf", "pynndescent", "statsmodels", "pyfixest", "pandas", "polars"),
)
_VECTOR_FEATURES = ("avx2", "avx512bw", "avx512_vnni", "asimd", "asimddp")
_ONLY_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def hold_to_avx2():
    """For the workers, which are started later."""
    os.environ.update(_ONLY_AVX2)


def uses_avx512():
    """Say whether the processor has AVX-512, and the workers may use it."""
    return "avx512bw" in _cpu_info().split() and not _is_held_to_avx2()


def describe():
    cpu_info = _cpu_info()
    model = re.search(r"model name\s*: (.*)", cpu_info)
    features = [name for name in _VECTOR_FEATURES if name in cpu_info.split()]
    versions = [f"Python {platform.python_version()}"]
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    hardware = [model[1] if model else platform.machine(), f"{CORES} cores", *features]
    hardware += ["held to AVX2"] * _is_held_to_avx2()
    return {"hardware": ", ".join(hardware), "versions": ", ".join(versions)}


def _cpu_info():
    return Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""


def _is_held_to_avx2():
    return _ONLY_AVX2.items() <= os.environ.items()
