"""A vector type for Numba, in portable LLVM IR.

A vector may be wider than a register: LLVM splits it to suit AVX-512, AVX2 or NEON. Operators work
lane by lane, and a scalar on the right stands for all lanes. Offsets count elements from the start
of a C-contiguous array of any shape. Nothing is bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_AVX512 = "+avx512bw" in _features
_HAS_VNNI = HAS_AVX512 and "+avx512vnni" in _features
LANES = 16 if HAS_AVX512 else 8  # of 32 bits, in one register
_I1, _I32, _I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(name=f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        is_mask = vector.element == types.boolean
        element = _I1 if is_mask else manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    count = math.prod(shape)
    if count < 512:  # not worth the microseconds that finding its address takes
        return np.empty(shape, dtype)
    size = count * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw.data, -raw.__array_interface__["data"][0] % 64)


class _Emitter:
    """What an operation needs to write its instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.types, self.values = context, builder, signature.args, values
        self.result = signature.return_type

    def operands(self, like: Vector, first: int = 0) -> list[Any]:
        """The arguments from `first` on, with scalars spread over the lanes."""
        pairs = list(zip(self.values, self.types))[first:]
        return [
            value if isinstance(kind, Vector) else self.spread(value, kind, like) for value, kind in pairs
        ]

    def spread(self, scalar: Any, kind: Any, like: Vector) -> Any:
        scalar = self.context.cast(self.builder, scalar, kind, like.element)
        single = self.builder.insert_element(self.context.get_value_type(like)(None), scalar, _I32(0))
        return self.pick(single, single, [0] * like.lanes)

    def pick(self, a: Any, b: Any, lanes: Any) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(lanes))(list(lanes)))

    def as_pairs(self, vector: Any) -> Any:
        return self.builder.bitcast(vector, ir.VectorType(ir.IntType(16), 2 * vector.type.count))

    def address(self, offset: Any = None) -> Any:
        array = self.context.make_array(self.types[0])(self.context, self.builder, self.values[0])
        return self.builder.gep(array.data, [self.values[1] if offset is None else offset])

    @property
    def is_float(self) -> bool:
        return isinstance(self.types[0].element, types.Float)

    def compare(self, symbol: str, a: Any, b: Any) -> Any:
        return (self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed)(symbol, a, b)

    def extreme(self, symbol: str, a: Any, b: Any) -> Any:
        return self.builder.select(self.compare(symbol, a, b), a, b)

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), values)

    def math(self, name: str, *vectors: Any) -> Any:
        suffix = f"v{self.result.lanes}f{self.result.element.bitwidth}"
        return self.call(f"llvm.{name}.{suffix}", vectors[0].type, *vectors)


def _emits(emit: Callable[[_Emitter], Any]) -> Callable[..., Any]:
    return lambda *arguments: emit(_Emitter(*arguments))


def _operation(define: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(define)


def _define_operator(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def result(a: Any, b: Any) -> Any:
        if isinstance(a, Vector) and (a == b or isinstance(b, types.Number)):
            return Vector(types.boolean, a.lanes) if gives_mask else a
        return None

    type_callable(function)(lambda context: result)
    for other in (Vector, types.Number):
        lower_builtin(function, Vector, other)(_emits(lambda e: emit(e, *e.operands(e.types[0]))))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda e, a, b: getattr(e.builder, "f" * e.is_float + name)(a, b)


for _name in ("add", "sub", "mul", "truediv"):
    for _function in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _define_operator(_function, _arithmetic(_name[-3:]))
for _name, _symbol in [("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="), ("ne", "!=")]:
    _define_operator(getattr(operator, _name), lambda e, a, b, s=_symbol: e.compare(s, a, b), gives_mask=True)
_define_operator(operator.and_, lambda e, a, b: e.builder.and_(a, b))
_define_operator(operator.or_, lambda e, a, b: e.builder.or_(a, b))


@_operation
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.literal_value)
    emit = _emits(lambda e: e.builder.load(e.address(), typ=e.context.get_value_type(vector), align=1))
    return vector(array, types.intp, lanes), emit


@_operation
def read(_: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that Numba would add."""
    return array.dtype(array, types.intp), _emits(lambda e: e.builder.load(e.address()))


@_operation
def gather(_: Any, array: Any, offsets: Any, shift: Any) -> Any:
    """One lane for each of a tuple of offsets, all moved along by `shift`."""

    def emit(e: _Emitter) -> Any:
        lanes = e.context.get_value_type(e.result)(None)
        for lane, offset in enumerate(cgutils.unpack_tuple(e.builder, e.values[1])):
            value = e.builder.load(e.address(e.builder.add(offset, e.values[2])))
            lanes = e.builder.insert_element(lanes, value, _I32(lane))
        return lanes

    return Vector(array.dtype, len(offsets))(array, offsets, types.intp), _emits(emit)


@_operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(e: _Emitter) -> None:
        e.builder.store(e.values[2], e.builder.bitcast(e.address(), e.values[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), _emits(emit)


@_operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def emit(e: _Emitter) -> None:
        address = e.builder.bitcast(e.address(), cgutils.voidptr_t)
        e.call("llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(array, types.intp), _emits(emit)


@_operation
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    vector = Vector(types.unliteral(scalar), lanes.literal_value)
    return vector(scalar, lanes), _emits(lambda e: e.spread(e.values[0], e.types[0], vector))


@_operation
def lane_numbers(_: Any, lanes: Any) -> Any:
    vector = Vector(types.int32, lanes.literal_value)
    return vector(lanes), _emits(lambda e: ir.VectorType(_I32, vector.lanes)(list(range(vector.lanes))))


@_operation
def converted(_: Any, a: Any, array: Any) -> Any:
    """`a` in the floating-point type of `array`."""
    vector = Vector(array.dtype, a.lanes)

    def emit(e: _Emitter) -> Any:
        widens = a.element.bitwidth < array.dtype.bitwidth
        cast = e.builder.sitofp if not e.is_float else e.builder.fpext if widens else e.builder.fptrunc
        return e.values[0] if a == vector else cast(e.values[0], e.context.get_value_type(vector))

    return vector(a, array), _emits(emit)


@_operation
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    vector = a if isinstance(a, Vector) else b if isinstance(b, Vector) else Vector(a, mask.lanes)
    return vector(mask, a, b), _emits(lambda e: e.builder.select(e.values[0], *e.operands(vector, 1)))


@_operation
def count_where(_: Any, mask: Any, counts: Any) -> Any:
    """Add 1 in the lanes of the mask."""

    def emit(e: _Emitter) -> Any:
        one = _I64(1)
        if HAS_AVX512:  # hidden in a variable, or LLVM makes two instructions of the masked addition
            variable = ir.GlobalVariable(e.builder.module, _I64, e.builder.module.get_unique_name("one"))
            variable.linkage, variable.initializer = "weak", one
            one = e.builder.load(variable)
        mask, before = e.values
        return e.builder.select(mask, e.builder.add(before, e.spread(one, types.int64, counts)), before)

    return counts(mask, counts), _emits(emit)


@_operation
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Gives `b` where either is NaN."""
    return a(a, b), _emits(lambda e: e.extreme("<", *e.operands(a)))


@_operation
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Gives `b` where either is NaN."""
    return a(a, b), _emits(lambda e: e.extreme(">", *e.operands(a)))


@_operation
def absolute(_: Any, a: Any) -> Any:
    return a(a), _emits(lambda e: e.math("fabs", *e.values))


@_operation
def root(_: Any, a: Any) -> Any:
    return a(a), _emits(lambda e: e.math("sqrt", *e.values))


@_operation
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, rounded once or twice as the processor prefers: never for a distance."""
    return a(a, b, c), _emits(lambda e: e.math("fmuladd", *e.operands(a)))


def _folded(e: _Emitter, combine: Callable[[Any, Any], Any], until: int = 1) -> Any:
    vector, lanes = e.values[0], e.types[0].lanes
    while (lanes := lanes // 2) >= until:
        low, high = e.pick(vector, vector, range(lanes)), e.pick(vector, vector, range(lanes, 2 * lanes))
        vector = combine(low, high)
    return vector if until > 1 else e.builder.extract_element(vector, _I32(0))


@_operation
def smallest(_: Any, a: Any) -> Any:
    return a.element(a), _emits(lambda e: _folded(e, lambda x, y: e.extreme("<", x, y)))


@_operation
def summed(_: Any, a: Any) -> Any:
    return a.element(a), _emits(lambda e: _folded(e, e.builder.fadd))


def _compressed(e: _Emitter, vector: Any) -> Any:
    mask = e.builder.bitcast(e.builder.trunc(e.values[1], ir.IntType(LANES)), ir.VectorType(_I1, LANES))
    whole = e.builder.bitcast(vector, ir.VectorType(_I32, LANES))
    packed = e.call(f"llvm.experimental.vector.compress.v{LANES}i32", whole.type, whole, mask, whole)
    return e.builder.bitcast(packed, vector.type)


def _lanes_from_table(e: _Emitter) -> Any:
    lanes = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int32)
    table = e.context.insert_const_bytes(e.builder.module, lanes.tobytes(), "packed_lanes")
    row = e.builder.gep(table, [e.builder.mul(e.builder.and_(e.values[1], _I64(255)), _I64(32))])
    return e.builder.load(row, typ=ir.VectorType(_I32, 8), align=1)


@_operation
def pack(_: Any, a: Any, kept: Any) -> Any:
    """The lanes of `a` whose bits are set in `kept`, moved to the front. `a` has LANES lanes."""

    def emit(e: _Emitter) -> Any:
        # LLVM's own compress is slow without AVX-512, and crashes on more than a register.
        if HAS_AVX512 and a.element.bitwidth == 32:
            return _compressed(e, e.values[0])
        numbers = ir.VectorType(_I32, LANES)(list(range(LANES)))
        order, packed = _compressed(e, numbers) if HAS_AVX512 else _lanes_from_table(e), e.values[0]
        for lane in map(_I32, range(LANES)):
            value = e.builder.extract_element(e.values[0], e.builder.extract_element(order, lane))
            packed = e.builder.insert_element(packed, value, lane)
        return packed

    return a(a, types.int64), _emits(emit)


@_operation
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with the first lane in the lowest bit."""
    packed = ir.IntType(mask.lanes)
    return types.int64(mask), _emits(lambda e: e.builder.zext(e.builder.bitcast(e.values[0], packed), _I64))


@_operation
def lowest_bit(_: Any, integer: Any) -> Any:
    return types.int64(types.int64), _emits(lambda e: e.builder.cttz(e.values[0], _I1(1)))


@_operation
def count_bits(_: Any, integer: Any) -> Any:
    return types.int64(types.int64), _emits(lambda e: e.builder.ctpop(e.values[0]))


@_operation
def float_bits(_: Any, number: Any) -> Any:
    return types.int64(types.float64), _emits(lambda e: e.builder.bitcast(e.values[0], _I64))


@_operation
def dot_pairs(_: Any, a: Any, b: Any, total: Any) -> Any:
    """Read each int32 of `a` and `b` as two int16, and add both products to `total`, which must not overflow."""

    def portably(e: _Emitter) -> Any:
        *factors, before = e.operands(a)
        wide = ir.VectorType(_I32, 2 * a.lanes)
        product = e.builder.mul(*(e.builder.sext(e.as_pairs(factor), wide) for factor in factors))
        even, odd = (e.pick(product, product, range(start, 2 * a.lanes, 2)) for start in (0, 1))
        return e.builder.add(before, e.builder.add(even, odd))

    def by_vnni(e: _Emitter) -> Any:
        # The saturating form, because LLVM splits the plain one into two instructions for Intel.
        operands, parts = e.operands(a), []
        for start in range(0, a.lanes, LANES):
            x, y, before = (e.pick(vector, vector, range(start, start + LANES)) for vector in operands)
            name = "llvm.x86.avx512.vpdpwssds.512"
            parts.append(e.call(name, before.type, before, e.as_pairs(x), e.as_pairs(y)))
        while len(parts) > 1:
            parts = [e.pick(x, y, range(2 * x.type.count)) for x, y in zip(parts[::2], parts[1::2])]
        return parts[0]

    return a(a, b, total), _emits(by_vnni if _HAS_VNNI else portably)


@_operation
def smaller_pairs(_: Any, a: Any, b: Any) -> Any:
    """Read each int32 of `a` and `b` as two int16, and take the smaller of each."""

    def emit(e: _Emitter) -> Any:
        return e.builder.bitcast(e.extreme("<", *map(e.as_pairs, e.operands(a))), e.values[0].type)

    return a(a, b), _emits(emit)


@_operation
def lowest_lanes(_: Any, a: Any, lanes: Any) -> Any:
    """Fold `a` in half until it has so many lanes, keeping the lower of each two."""
    vector = Vector(a.element, lanes.literal_value)
    return vector(a, lanes), _emits(lambda e: _folded(e, lambda x, y: e.extreme("<", x, y), vector.lanes))
