"""A vector type for Numba, in portable LLVM IR.

A vector may be wider than a register: LLVM splits it to suit AVX-512, AVX2 or NEON. Operators work lane by
lane, and a scalar on the right stands for all lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

I1, I32, I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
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
