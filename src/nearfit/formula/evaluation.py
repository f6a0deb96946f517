"""Turns the tree of one variable into a computation on tables, refusing at once what cannot be computed."""

from collections.abc import Callable
from typing import Any

from nearfit.errors import suggest
from nearfit.formula.functions import FUNCTIONS, Constants, Function, Option
from nearfit.formula.syntax import Call, Chain, Constant, Group, Mistake, Name, Node, Prefix
from nearfit.formula.values import Memory, apply_infix, apply_prefix, constant, is_among
from nearfit.tables.columns import Column
from nearfit.tables.table import Table

MAX_RANGE = 1_000
# Only `poly`, `ns`, `bs` and `geo` give anything but a Column: a list of arrays.
Computation = Callable[[Table, Memory], Any]


def computation(node: Node, outermost: bool = False) -> Computation:
    match node:
        case Name(_, name):
            return lambda table, _: table[name]
        case Constant(_, value):
            return lambda *_: constant(value)
        case Group(_, inner):
            return computation(inner)
        case Prefix(_, operator, operand):
            compute = computation(operand)
            return lambda table, memory: apply_prefix(operator, compute(table, memory))
        case Chain():
            return _chain(node)
        case Call(at, "poly" | "ns" | "bs" | "geo" | "offset" | "text" as name) if not outermost:
            raise Mistake(at, f"{name}() cannot be part of an expression. Make it a term of its own.")
        case Call():
            return _call(node)
    raise Mistake(node.at, "`.` cannot be used inside a function or as the response. Name a column.")


def _chain(node: Chain) -> Computation:
    first = computation(node.first)
    steps = [_step(operator, right) for operator, right in node.rest]

    def compute(table: Table, memory: Memory) -> Column:
        value = first(table, memory)
        for step in steps:
            value = step(value, table, memory)
        return value

    return compute


def _step(operator: str, right: Node) -> Callable[[Column, Table, Memory], Column]:
    if operator in (":", "~"):
        raise Mistake(right.at, f"{operator} cannot be used inside a function. Multiply with *.")
    if operator == "%in%":
        if (values := _constants(right)) is None:
            raise Mistake(right.at, 'Inside a function, %in% needs a list of values, such as c("a", "b").')
        return lambda left, *_: is_among(left, values)
    compute = computation(right)
    return lambda left, table, memory: apply_infix(operator, left, compute(table, memory), memory)


def _call(node: Call) -> Computation:
    if node.function not in FUNCTIONS:
        raise Mistake(
            node.at,
            f"A formula cannot call {node.function[:40]}(); compute that column beforehand. "
            + suggest(node.function, FUNCTIONS),
        )
    function = FUNCTIONS[node.function]
    given = match_arguments(node, function)
    inputs = [computation(given[name]) for name in function.inputs]
    options = {
        name.replace(".", "_").lower(): _option(name, option, given[name])
        for name, option in function.options.items()
        if name in given
    }
    return lambda table, memory: function.compute(memory, *(x(table, memory) for x in inputs), **options)


def match_arguments(node: Call, function: Function) -> dict[str, Node]:
    """Match a call's arguments as R does: first by a name or the start of one, and the rest by position."""
    free = [*function.inputs, *function.options]
    usage = f"{node.function}({', '.join(free)})"
    given = {}
    for keyword, value in sorted(node.arguments, key=lambda argument: argument[0] is None):
        name = next((name for name in free if name.startswith(keyword or "")), None)
        if name is None:
            raise Mistake(value.at, f"{node.function}() does not take this argument. Write {usage}.")
        free.remove(name)
        given[name] = value
    if any(name in free for name in function.inputs):
        raise Mistake(node.at, f"{node.function}() lacks an argument. Write {usage}.")
    return given


def _option(name: str, option: Option, node: Node) -> Any:
    values = _constants(node)
    if values is None or not option.allows(values):
        raise Mistake(node.at, f"The argument {name!r} must be {option.wanted}.")
    return values if option.is_list else values[0]


def _constants(node: Node) -> Constants | None:
    """Return the values of `1`, `-1`, `-1:3` or `c(...)`, and None for anything else."""
    match node:
        case Constant(_, value):
            return (value,)
        case Prefix(_, "-", Constant(_, float(value))):
            return (-value,)
        case Chain(_, first, ((":", last),)):
            match _constants(first), _constants(last):
                case (float(low),), (float(high),) if 0 <= high - low < MAX_RANGE:
                    return tuple(low + step for step in range(int(high - low) + 1))
        case Call(_, "c", arguments):
            parts = [_constants(value) for _, value in arguments]
            return None if None in parts else tuple(value for part in parts for value in part or ())
    return None
