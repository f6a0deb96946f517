"""A vector type for Numba, in portable LLVM IR, and what kernels can do with it."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nearfit.runtime.compiling import FEATURES

I1 = ir.IntType(1)
I32 = ir.IntType(32)
I64 = ir.IntType(64)

HAS_AVX512 = "+avx512bw" in FEATURES
LANES = 16 if HAS_AVX512 else 8  # of 32 bits, in one register


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(name=f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        is_mask = vector.element == types.boolean
        element = I1 if is_mask else manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


class Emitter:
    """What an operation needs to write its instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context = context
        self.builder = builder
        self.types = signature.args
        self.values = values
        self.result = signature.return_type

    def operands(self, like: Vector, first: int = 0) -> list[Any]:
        """Return the arguments from `first` on, with scalars spread over the lanes."""
        pairs = list(zip(self.values, self.types))[first:]
        return [
            value if isinstance(kind, Vector) else self.spread(value, kind, like) for value, kind in pairs
        ]

    def spread(self, scalar: Any, kind: Any, like: Vector) -> Any:
        scalar = self.context.cast(self.builder, scalar, kind, like.element)
        single = self.builder.insert_element(self.context.get_value_type(like)(None), scalar, I32(0))
        return self.pick(single, single, [0] * like.lanes)

    def pick(self, a: Any, b: Any, lanes: Any) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(I32, len(lanes))(list(lanes)))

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


def emits(emit: Callable[[Emitter], Any]) -> Callable[..., Any]:
    return lambda *arguments: emit(Emitter(*arguments))


def operation(define: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(define)


def _define_operator(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def result(a: Any, b: Any) -> Any:
        if isinstance(a, Vector) and (a == b or isinstance(b, types.Number)):
            return Vector(types.boolean, a.lanes) if gives_mask else a
        return None

    type_callable(function)(lambda context: result)
    for other in (Vector, types.Number):
        lower_builtin(function, Vector, other)(emits(lambda e: emit(e, *e.operands(e.types[0]))))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda e, a, b: getattr(e.builder, "f" * e.is_float + name)(a, b)


for _name in ("add", "sub", "mul", "truediv"):
    for _function in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _define_operator(_function, _arithmetic(_name[-3:]))
for _name, _symbol in [("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="), ("ne", "!=")]:
    _define_operator(getattr(operator, _name), lambda e, a, b, s=_symbol: e.compare(s, a, b), gives_mask=True)
_define_operator(operator.and_, lambda e, a, b: e.builder.and_(a, b))
_define_operator(operator.or_, lambda e, a, b: e.builder.or_(a, b))


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """Allocate an array that starts on a cache line, so that no vector load straddles two."""
    count = math.prod(shape)
    if count < 512:  # not worth the microseconds that finding its address takes
        return np.empty(shape, dtype)
    size = count * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw.data, -raw.__array_interface__["data"][0] % 64)


@operation
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.literal_value)
    emit = emits(lambda e: e.builder.load(e.address(), typ=e.context.get_value_type(vector), align=1))
    return vector(array, types.intp, lanes), emit


@operation
def load_first(_: Any, array: Any, offset: Any, count: Any, lanes: Any) -> Any:
    """Load no more than `count` elements, and set the other lanes to 0."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(e: Emitter) -> Any:
        numbers = ir.VectorType(I32, vector.lanes)(list(range(vector.lanes)))
        counts = e.spread(e.values[2], types.intp, Vector(types.int32, vector.lanes))
        mask = e.builder.icmp_signed("<", numbers, counts)
        zeros = e.context.get_value_type(vector)(None)
        name = f"llvm.masked.load.v{vector.lanes}f{array.dtype.bitwidth}.p0"
        return e.call(name, zeros.type, e.address(), I32(1), mask, zeros)

    return vector(array, types.intp, types.intp, lanes), emits(emit)


@operation
def read(_: Any, array: Any, offset: Any) -> Any:
    """Read one element, without the test for a negative index that Numba would add."""
    return array.dtype(array, types.intp), emits(lambda e: e.builder.load(e.address()))


@operation
def gather(_: Any, array: Any, offsets: Any, shift: Any) -> Any:
    """Load one lane from each of a tuple of offsets, all moved along by `shift`."""

    def emit(e: Emitter) -> Any:
        lanes = e.context.get_value_type(e.result)(None)
        for lane, offset in enumerate(cgutils.unpack_tuple(e.builder, e.values[1])):
            value = e.builder.load(e.address(e.builder.add(offset, e.values[2])))
            lanes = e.builder.insert_element(lanes, value, I32(lane))
        return lanes

    return Vector(array.dtype, len(offsets))(array, offsets, types.intp), emits(emit)


@operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(e: Emitter) -> None:
        e.builder.store(e.values[2], e.builder.bitcast(e.address(), e.values[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), emits(emit)


@operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def emit(e: Emitter) -> None:
        address = e.builder.bitcast(e.address(), cgutils.voidptr_t)
        e.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return types.void(array, types.intp), emits(emit)


@operation
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    vector = Vector(types.unliteral(scalar), lanes.literal_value)
    return vector(scalar, lanes), emits(lambda e: e.spread(e.values[0], e.types[0], vector))


@operation
def lane_numbers(_: Any, lanes: Any) -> Any:
    vector = Vector(types.int32, lanes.literal_value)
    return vector(lanes), emits(lambda e: ir.VectorType(I32, vector.lanes)(list(range(vector.lanes))))


@operation
def converted(_: Any, a: Any, array: Any) -> Any:
    """Convert `a` to the type of `array`. An integer that is too large for it loses its high bits."""
    vector = Vector(array.dtype, a.lanes)

    def emit(e: Emitter) -> Any:
        if a == vector:
            return e.values[0]
        is_wider = a.element.bitwidth < array.dtype.bitwidth
        if isinstance(array.dtype, types.Integer) and not e.is_float:
            cast = e.builder.sext if is_wider else e.builder.trunc
        elif isinstance(array.dtype, types.Integer) or not e.is_float:
            cast = e.builder.fptosi if e.is_float else e.builder.sitofp
        else:
            cast = e.builder.fpext if is_wider else e.builder.fptrunc
        return cast(e.values[0], e.context.get_value_type(vector))

    return vector(a, array), emits(emit)


@operation
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    vector = a if isinstance(a, Vector) else b if isinstance(b, Vector) else Vector(a, mask.lanes)
    return vector(mask, a, b), emits(lambda e: e.builder.select(e.values[0], *e.operands(vector, 1)))


@operation
def count_where(_: Any, mask: Any, counts: Any) -> Any:
    """Add 1 in the lanes of the mask."""

    def emit(e: Emitter) -> Any:
        one = I64(1)
        if HAS_AVX512:  # hidden in a variable, or LLVM makes two instructions of the masked addition
            variable = ir.GlobalVariable(e.builder.module, I64, e.builder.module.get_unique_name("one"))
            variable.linkage = "weak"
            variable.initializer = one
            one = e.builder.load(variable)
        mask, before = e.values
        return e.builder.select(mask, e.builder.add(before, e.spread(one, types.int64, counts)), before)

    return counts(mask, counts), emits(emit)


@operation
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Return the lower of each two lanes, or `b` where either is NaN."""
    return a(a, b), emits(lambda e: e.extreme("<", *e.operands(a)))


@operation
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the higher of each two lanes, or `b` where either is NaN."""
    return a(a, b), emits(lambda e: e.extreme(">", *e.operands(a)))


@operation
def absolute(_: Any, a: Any) -> Any:
    return a(a), emits(lambda e: e.math("fabs", *e.values))


@operation
def root(_: Any, a: Any) -> Any:
    return a(a), emits(lambda e: e.math("sqrt", *e.values))


@operation
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a × b + c, rounded once or twice as the processor prefers. Never use it for a distance."""
    return a(a, b, c), emits(lambda e: e.math("fmuladd", *e.operands(a)))


def _folded(e: Emitter, combine: Callable[[Any, Any], Any], until: int = 1) -> Any:
    vector = e.values[0]
    lanes = e.types[0].lanes
    while (lanes := lanes // 2) >= until:
        low = e.pick(vector, vector, range(lanes))
        high = e.pick(vector, vector, range(lanes, 2 * lanes))
        vector = combine(low, high)
    return vector if until > 1 else e.builder.extract_element(vector, I32(0))


@operation
def smallest(_: Any, a: Any) -> Any:
    return a.element(a), emits(lambda e: _folded(e, lambda x, y: e.extreme("<", x, y)))


@operation
def summed(_: Any, a: Any) -> Any:
    return a.element(a), emits(lambda e: _folded(e, e.builder.fadd if e.is_float else e.builder.add))


def _packed_words(e: Emitter, words: Any) -> Any:
    if HAS_AVX512:
        mask = e.builder.bitcast(e.builder.trunc(e.values[1], ir.IntType(LANES)), ir.VectorType(I1, LANES))
        return e.call(f"llvm.experimental.vector.compress.v{LANES}i32", words.type, words, mask, words)
    # Elsewhere LLVM would compress a lane at a time, so the order of the lanes is looked up.
    orders = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int32)
    if "+neon" in FEATURES:  # which moves bytes
        orders = orders * 0x04040404 + 0x03020100
    table = e.context.insert_const_bytes(e.builder.module, orders.tobytes(), "packed_lanes")
    row = e.builder.gep(table, [e.builder.mul(e.builder.and_(e.values[1], I64(255)), I64(32))])
    return _permuted(e, words, e.builder.load(row, typ=words.type, align=1))


def _permuted(e: Emitter, words: Any, order: Any) -> Any:
    if "+avx2" in FEATURES:
        return e.call("llvm.x86.avx2.permd", words.type, words, order)
    if "+neon" in FEATURES:
        register = ir.VectorType(ir.IntType(8), 16)
        low, high, *picks = (
            e.builder.bitcast(e.pick(v, v, range(at, at + 4)), register)
            for v in (words, order)
            for at in (0, 4)
        )
        halves = [e.call("llvm.aarch64.neon.tbl2.v16i8", register, low, high, pick) for pick in picks]
        return e.builder.bitcast(e.pick(halves[0], halves[1], range(32)), words.type)
    permuted = words
    for lane in map(I32, range(LANES)):
        word = e.builder.extract_element(words, e.builder.extract_element(order, lane))
        permuted = e.builder.insert_element(permuted, word, lane)
    return permuted


@operation
def pack(_: Any, a: Any, kept: Any) -> Any:
    """Move the lanes of `a` whose bits are set in `kept` to the front. `a` has LANES lanes."""

    def emit(e: Emitter) -> Any:
        words = e.builder.bitcast(e.values[0], ir.VectorType(I32, LANES * a.element.bitwidth // 32))
        if a.element.bitwidth == 32:
            return e.builder.bitcast(_packed_words(e, words), e.values[0].type)
        # By halves, since LLVM's compress crashes on more than a register.
        low, high = (_packed_words(e, e.pick(words, words, range(half, 2 * LANES, 2))) for half in (0, 1))
        joined = e.pick(low, high, [lane + half for lane in range(LANES) for half in (0, LANES)])
        return e.builder.bitcast(joined, e.values[0].type)

    return a(a, types.int64), emits(emit)


@operation
def bits(_: Any, mask: Any) -> Any:
    """Convert a mask to an integer, with the first lane in the lowest bit."""
    packed = ir.IntType(mask.lanes)
    return types.int64(mask), emits(lambda e: e.builder.zext(e.builder.bitcast(e.values[0], packed), I64))


@operation
def lowest_bit(_: Any, integer: Any) -> Any:
    return types.int64(types.int64), emits(lambda e: e.builder.cttz(e.values[0], I1(1)))


@operation
def count_bits(_: Any, integer: Any) -> Any:
    return types.int64(types.int64), emits(lambda e: e.builder.ctpop(e.values[0]))


@operation
def float_bits(_: Any, number: Any) -> Any:
    return types.int64(types.float64), emits(lambda e: e.builder.bitcast(e.values[0], I64))


@operation
def lowest_lanes(_: Any, a: Any, lanes: Any) -> Any:
    """Fold `a` in half until it has so many lanes, keeping the lower of each two."""
    vector = Vector(a.element, lanes.literal_value)
    return vector(a, lanes), emits(lambda e: _folded(e, lambda x, y: e.extreme("<", x, y), vector.lanes))
