"""The processor's features, such as "+avx2", as LLVM names them.

On x86 they are Numba's. On 64-bit ARM, LLVM reports none under macOS, and never "+dotprod" under Linux or
Windows, so the system is asked.
"""

import ctypes
import sys
from contextlib import suppress
from typing import Any

from llvmlite import binding
from numba.core import codegen, config

_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20  # Linux's
_PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE = 43  # Windows's


def known_to_numba() -> tuple[str, ...]:
    """Return the features that Numba compiles for. A later one overrides an earlier one."""
    chosen = vars(config)["CPU_FEATURES"]
    features = codegen.get_host_cpu_features() if chosen is None else chosen
    return tuple(filter(None, features.split(",")))


def missed_by_numba() -> tuple[str, ...]:
    """Return the features that the scan can use, and that Numba does not know the processor to have."""
    if not binding.get_process_triple().startswith(("aarch64", "arm64")):
        return ()
    known = known_to_numba()
    if "-neon" in known:
        return ()
    found = ["+neon"]  # every such processor has it
    is_chosen_by_user = any(vars(config)[name] is not None for name in ("CPU_NAME", "CPU_FEATURES"))
    if not is_chosen_by_user and _has_dot_product():
        found.append("+dotprod")
    return tuple(feature for feature in found if feature not in known)


def _has_dot_product() -> bool:
    """Ask the system about an ARM processor. Where it cannot say, the answer is no."""
    with suppress(OSError, AttributeError):
        if sys.platform == "darwin":
            return _sysctl(b"hw.optional.arm.FEAT_DotProd") == 1
        if sys.platform == "win32":
            kernel32: Any = ctypes.CDLL("kernel32")
            return bool(kernel32.IsProcessorFeaturePresent(_PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE))
        # Not /proc/cpuinfo, which a container may hide, and which under emulation describes the host.
        return bool(ctypes.CDLL(None).getauxval(ctypes.c_ulong(_AT_HWCAP)) & _HWCAP_ASIMDDP)
    return False


def _sysctl(name: bytes) -> int:
    """Return one of macOS's integer settings, or 0 if there is none of this name."""
    value = ctypes.c_int32(0)
    size = ctypes.c_size_t(ctypes.sizeof(value))
    ctypes.CDLL(None).sysctlbyname(
        name, ctypes.pointer(value), ctypes.pointer(size), None, ctypes.c_size_t(0)
    )
    return value.value
