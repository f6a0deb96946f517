"""All that the scan does differently from one processor to another: instructions and tile sizes.

A word is an int32 that packs two int16 or four int8 coordinates. Each lane of a register holds one row's
word.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from nearfit.runtime.compiling import FEATURES
from nearfit.runtime.simd import I32

I8, I16 = ir.IntType(8), ir.IntType(16)
Step = Callable[[Any, Any, Any, Any], Any]
"""From a builder, and registers of totals, of rows and of one query, to the totals plus the products."""


class Product(NamedTuple):
    """How to multiply words, and add up the products."""

    instruction: str  # as the assembler names it
    step: Step
    strip: int  # rows whose totals stay in registers, for four queries
    per_ns: float  # multiply-adds on one core, roughly
    radius: int = 22_000  # of the grid; twice this, squared, fits an int32, with room for rounding
    bias: int = 0  # added to a row's bytes, where the instruction wants them unsigned
    run: int = 1  # words whose products add up in int16, before they join the totals
    spread: int = 1  # totals for each row, added together at the end


class Processor(NamedTuple):
    features: str  # that it needs, as LLVM names them
    lanes: int  # words in a register
    shorts: Product
    bytes: Product | None = None


def viewed(builder: Any, vector: Any, element: Any) -> Any:
    count = vector.type.count * vector.type.element.width // element.width
    return builder.bitcast(vector, ir.VectorType(element, count))


def pairs_added(builder: Any, vector: Any) -> Any:
    half = vector.type.count // 2
    lanes = (ir.VectorType(I32, half)(list(range(first, 2 * half, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(vector, vector, picked) for picked in lanes))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def _fused(name: str, element: Any) -> Step:
    return lambda b, total, x, q: _call(
        b, name, total.type, total, viewed(b, x, element), viewed(b, q, element)
    )


def _then_added(name: str, element: Any) -> Step:
    # By name, or LLVM would simplify a product with ones into something slower.
    return lambda b, total, x, q: b.add(
        total, _call(b, name, total.type, viewed(b, x, element), viewed(b, q, element))
    )


def _widened(b: Any, total: Any, x: Any, q: Any) -> Any:
    wide = ir.VectorType(I32, 2 * x.type.count)
    products = b.mul(b.sext(viewed(b, x, I16), wide), b.sext(viewed(b, q, I16), wide))
    return b.add(total, products if total.type == wide else pairs_added(b, products))


def _vnni(features: str, bits: int, strip: int) -> Processor:
    # The saturating forms, because LLVM splits the plain one into two instructions for Intel.
    shorts = Product("vpdpwssds", _fused(f"x86.avx512.vpdpwssds.{bits}", I16), strip, 105)
    narrow = Product("vpdpbusds", _fused(f"x86.avx512.vpdpbusds.{bits}", I8), strip, 210, 127, bias=128)
    return Processor(features, bits // 32, shorts, narrow)


def _madd(features: str, bits: int, strip: int, shorts: str, narrow: str) -> Processor:
    # With seven bits, an instruction's two products do not saturate an int16. `grid` bounds a run's sum.
    return Processor(
        features,
        bits // 32,
        Product("vpmaddwd", _then_added(shorts, I16), strip, 85),
        Product("vpmaddubsw", _then_added(narrow, I8), strip, 160, 63, bias=64, run=16),
    )


_SMLAL = Product("smlal", _widened, 8, 35, spread=2)
_SDOT = Product("sdot", _fused("aarch64.neon.sdot.v4i32.v16i8", I8), 16, 130, 127)

PROCESSORS = {  # the best first
    "AVX-512 VNNI": _vnni("+avx512bw,+avx512vnni", 512, 64),
    "AVX-512": _madd("+avx512bw", 512, 32, "x86.avx512.pmaddw.d.512", "x86.avx512.pmaddubs.w.512"),
    "AVX-VNNI": _vnni("+avx2,+avxvnni", 256, 16),
    "AVX2": _madd("+avx2", 256, 16, "x86.avx2.pmadd.wd", "x86.avx2.pmadd.ub.sw"),
    "NEON dotprod": Processor("+neon,+dotprod", 4, _SMLAL, _SDOT),
    "NEON": Processor("+neon", 4, _SMLAL),
    "generic": Processor("", 4, Product("pmaddwd", _widened, 8, 35)),
}


def best_for(features: Collection[str]) -> str:
    """Return the name of the best entry of `PROCESSORS` that needs no other features than these."""
    return next(name for name, each in PROCESSORS.items() if set(each.features.split(",")) <= {*features, ""})


PROCESSOR = PROCESSORS[best_for(FEATURES)]
