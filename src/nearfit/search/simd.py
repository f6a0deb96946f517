"""A vector type for Numba, in portable LLVM IR.

A vector may be wider than a register: LLVM splits it to suit AVX-512, AVX2 or NEON. Operators work
lane by lane, and a scalar on the right stands for all lanes. Offsets count elements from the start
of a C-contiguous array of any shape. Nothing is bounds-checked.
"""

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
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(name=f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        is_mask = vector.element == types.boolean
        element = ir.IntType(1) if is_mask else manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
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

    def address(self, offset: Any = None) -> Any:
        array = self.context.make_array(self.types[0])(self.context, self.builder, self.values[0])
        return self.builder.gep(array.data, [self.values[1] if offset is None else offset])

    def compare(self, symbol: str, a: Any, b: Any) -> Any:
        is_float = isinstance(self.types[0].element, types.Float)
        return (self.builder.fcmp_ordered if is_float else self.builder.icmp_signed)(symbol, a, b)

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


for _name, _float_name in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    for _function in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _define_operator(_function, lambda e, a, b, name=_float_name: getattr(e.builder, name)(a, b))
for _name, _symbol in [("lt", "<"), ("le", "<="), ("gt", ">"), ("eq", "=="), ("ne", "!=")]:
    _define_operator(getattr(operator, _name), lambda e, a, b, s=_symbol: e.compare(s, a, b), gives_mask=True)
_define_operator(operator.and_, lambda e, a, b: e.builder.and_(a, b))
_define_operator(operator.or_, lambda e, a, b: e.builder.or_(a, b))


@_operation
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.literal_value)
    emit = _emits(lambda e: e.builder.load(e.address(), typ=e.context.get_value_type(vector), align=1))
    return vector(array, types.intp, lanes), emit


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
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    vector = a if isinstance(a, Vector) else b if isinstance(b, Vector) else Vector(a, mask.lanes)
    return vector(mask, a, b), _emits(lambda e: e.builder.select(e.values[0], *e.operands(vector, 1)))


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


def _folded(e: _Emitter, combine: Callable[[Any, Any], Any]) -> Any:
    vector, lanes = e.values[0], e.types[0].lanes
    while lanes := lanes // 2:
        vector = combine(
            e.pick(vector, vector, range(lanes)), e.pick(vector, vector, range(lanes, 2 * lanes))
        )
    return e.builder.extract_element(vector, _I32(0))


@_operation
def smallest(_: Any, a: Any) -> Any:
    return a.element(a), _emits(lambda e: _folded(e, lambda x, y: e.extreme("<", x, y)))


@_operation
def summed(_: Any, a: Any) -> Any:
    return a.element(a), _emits(lambda e: _folded(e, e.builder.fadd))


@_operation
def shift_in(_: Any, before: Any, a: Any) -> Any:
    """The lanes of `a` moved up by one, behind the last lane of `before`."""
    return a(a, a), _emits(lambda e: e.pick(*e.values[:2], range(a.lanes - 1, 2 * a.lanes - 1)))  # type: ignore[call-arg]


@_operation
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with the first lane in the lowest bit."""
    packed = ir.IntType(mask.lanes)
    return types.int64(mask), _emits(lambda e: e.builder.zext(e.builder.bitcast(e.values[0], packed), _I64))


@_operation
def lowest_bit(_: Any, integer: Any) -> Any:
    return types.int64(types.int64), _emits(lambda e: e.builder.cttz(e.values[0], ir.IntType(1)(1)))


@_operation
def float_bits(_: Any, number: Any) -> Any:
    return types.int64(types.float64), _emits(lambda e: e.builder.bitcast(e.values[0], _I64))


@_operation
def dot_pairs(_: Any, a: Any, b: Any, total: Any) -> Any:
    """Read each int32 of `a` and `b` as two int16, and add both products to `total`.

    LLVM matches this pattern to pmaddwd, or to vpdpwssd where the processor has VNNI.
    """

    def emit(e: _Emitter) -> Any:
        *factors, before = e.operands(a)
        short, wide = (ir.VectorType(ir.IntType(width), 2 * a.lanes) for width in (16, 32))
        product = e.builder.mul(*(e.builder.sext(e.builder.bitcast(v, short), wide) for v in factors))
        even, odd = (e.pick(product, product, range(start, 2 * a.lanes, 2)) for start in (0, 1))
        return e.builder.add(before, e.builder.add(even, odd))

    return a(a, b, total), _emits(emit)
