"""The scan's loop that each platform gets, from what LLVM and the system say there.

LLVM's strings follow `getHostCPUFeatures` in its `llvm/lib/TargetParser/Host.cpp`, for each processor's line
in /proc/cpuinfo. Those for QEMU, with their capability words, are what llvmlite 0.50 printed under it.
"""

from types import SimpleNamespace

import pytest

from nearfit.runtime import features
from nearfit.search.processors import best_for

LINUX, MACOS, WINDOWS = "aarch64-unknown-linux-gnu", "arm64-apple-darwin24.0.0", "aarch64-pc-windows-msvc"
GRAVITON_2 = "+aes,+crc,+fp-armv8,+lse,+neon,+sha2"
CORTEX_A72 = "+aes,+crc,+fp-armv8,+neon,+sha2"
QEMU = "-aes,-rand,-sha2,-sve"  # LLVM reads the host's /proc/cpuinfo
SNAPDRAGON = "+aes,+crc,+neon,+sha2"


def linux(capabilities):
    return "linux", SimpleNamespace(getauxval=lambda kind: {16: capabilities}[kind.value])


def macos(settings):
    def sysctlbyname(name, value, size, new_value, new_size):
        if name not in settings:
            return -1
        value.contents.value = settings[name]
        return 0

    return "darwin", SimpleNamespace(sysctlbyname=sysctlbyname)


def windows(present):
    return "win32", SimpleNamespace(IsProcessorFeaturePresent=lambda number: int(number in present))


NEOVERSE_N1, OLDER = linux(0x119FFB), linux(0x8FB)
APPLE_M1 = macos({b"hw.optional.neon": 1, b"hw.optional.arm.FEAT_DotProd": 1})


@pytest.fixture
def choice(monkeypatch):
    def choose(triple, from_llvm, system, cpu_name=None, cpu_features=None):
        platform, library = system
        monkeypatch.setattr(features, "binding", SimpleNamespace(get_process_triple=lambda: triple))
        monkeypatch.setattr(features, "codegen", SimpleNamespace(get_host_cpu_features=lambda: from_llvm))
        monkeypatch.setattr(features, "config", SimpleNamespace(CPU_NAME=cpu_name, CPU_FEATURES=cpu_features))
        monkeypatch.setattr(features, "sys", SimpleNamespace(platform=platform))
        monkeypatch.setattr(features.ctypes, "CDLL", lambda name: library)
        return best_for(features.known_to_numba() + features.missed_by_numba())

    return choose


@pytest.mark.parametrize(
    ("triple", "from_llvm", "system", "expected"),
    [
        (MACOS, "", APPLE_M1, "NEON dotprod"),
        (MACOS, "", macos({b"hw.optional.neon": 1}), "NEON"),  # a system that has no name for the feature
        ("x86_64-apple-darwin24.0.0", "+sse4.2,-avx,-avx2", APPLE_M1, "generic"),  # under Rosetta
        (LINUX, GRAVITON_2, NEOVERSE_N1, "NEON dotprod"),
        (LINUX, CORTEX_A72, OLDER, "NEON"),
        (LINUX, QEMU, NEOVERSE_N1, "NEON dotprod"),
        (LINUX, QEMU, OLDER, "NEON"),
        (WINDOWS, SNAPDRAGON, windows({30, 31, 34, 43}), "NEON dotprod"),
        (WINDOWS, SNAPDRAGON, windows({30, 31}), "NEON"),
        ("aarch64-unknown-freebsd14.0", "", ("freebsd14", SimpleNamespace()), "NEON"),  # no getauxval
        ("x86_64-unknown-linux-gnu", "+avx,+avx2,-avx512bw,-avxvnni", linux(-1), "AVX2"),
        ("x86_64-unknown-linux-gnu", "+avx2,+avx512bw,+avx512vnni", linux(-1), "AVX-512 VNNI"),
    ],
)
def test_each_platform_gets_its_best_loop(choice, triple, from_llvm, system, expected):
    assert choice(triple, from_llvm, system) == expected


@pytest.mark.parametrize(
    ("name", "chosen", "expected"),
    [
        ("generic", "", "NEON"),
        ("cortex-a72", None, "NEON"),
        (None, "+neon,-dotprod", "NEON"),
        ("generic", "+dotprod", "NEON dotprod"),
        ("generic", "-neon", "generic"),
    ],
)
def test_a_target_that_the_user_chose_gets_nothing_from_this_processor(choice, name, chosen, expected):
    assert choice(LINUX, GRAVITON_2, NEOVERSE_N1, name, chosen) == expected
