"""A formula read against the columns of a table.

The operators of its right side (`+`, `-`, `*`, `:`, `/`, `^` and `%in%`) expand to an ordered set of terms.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from nearfit.errors import NearfitError, suggest
from nearfit.formula.evaluation import computation
from nearfit.formula.syntax import (
    TYPESET,
    Call,
    Chain,
    Constant,
    Dot,
    Group,
    Mistake,
    Name,
    Node,
    Prefix,
    deparse,
    parse,
    quote_name,
    walk,
)
from nearfit.formula.variable import Variable

MAX_INTERACTIONS = 10_000
MAX_STEPS = 1_000_000
# A term is a set of positions in `Expansion.variables`; a dict keeps terms distinct and in order.
TermSet = dict[frozenset[int], None]


@dataclass(frozen=True)
class Terms:
    """A formula's responses, terms and offsets.

    `terms` are in R's order: by the number of variables, and then as written.
    """

    text: str
    responses: tuple[Variable, ...]
    terms: tuple[tuple[Variable, ...], ...]
    intercept: bool
    offsets: tuple[Variable, ...]
    removed: tuple[Variable, ...]  # in the formula but in no term, as in `. - name`
    written: tuple[str, ...]

    @cached_property
    def named(self) -> frozenset[str]:
        """The columns of the terms that were written out, and not just reached by `.`."""
        return frozenset(self.written)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The distinct variables of the terms."""
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def columns(self) -> list[str]:
        """All the columns that the formula reads, even to remove them."""
        variables = (*self.responses, *self.variables, *self.offsets, *self.removed)
        return [name for variable in variables for name in variable.columns]

    def frozen_by(self, learn: Callable[[Variable], Variable]) -> "Terms":
        learned = {v: learn(v) for v in (*self.responses, *self.variables, *self.offsets)}
        return replace(
            self,
            responses=tuple(learned[v] for v in self.responses),
            terms=tuple(tuple(learned[v] for v in term) for term in self.terms),
            offsets=tuple(learned[v] for v in self.offsets),
        )

    def check(self) -> None:
        if not self.responses or not all(self.terms):
            raise NearfitError("The formula lacks a response or has an empty term.")


def read_formula(text: str, names: Sequence[str], exclude: Collection[str] = ()) -> Terms:
    """Read a formula against a table.

    `names` are the table's columns, and `.` leaves out `exclude`. A column's name means `name ~ .`.
    """
    if not isinstance(text, str):
        raise NearfitError(
            f"The formula is a {type(text).__name__}. Give text first, such as 'y ~ x', then the data."
        )
    known = dict.fromkeys(names)
    if text in known or text.strip() in known:
        text = f"{quote_name(text if text in known else text.strip())} ~ ."
    elif "~" not in text.translate(TYPESET):
        raise NearfitError(
            f"{text[:100]!r} is neither a column nor a formula such as 'y ~ x'. {suggest(text, known)}"
        )
    try:
        return _read(parse(text, known), known, exclude)
    except Mistake as mistake:
        raise NearfitError(mistake.shown_in(text)) from None


def read_one_sided(text: str, names: Sequence[str]) -> Terms:
    """Read a formula without a response, such as `~ . - id`."""
    if not isinstance(text, str) or not text.translate(TYPESET).lstrip().startswith("~"):
        shown = repr(text[:100]) if isinstance(text, str) else f"A {type(text).__name__}"
        raise NearfitError(
            f"{shown} is not a formula without a response. Start with the ~, as in '~ a + b' or '~ . - id'."
        )
    known = dict.fromkeys(names)
    start = len(text) - len(text.lstrip()) + 1
    try:
        right = parse(" " * start + text[start:], known)  # so that a mistake keeps its place
        return _expanded(f"~ {deparse(right)}", right.at, (), right, known, ())
    except Mistake as mistake:
        raise NearfitError(mistake.shown_in(text)) from None


def _read(tree: Node, known: Collection[str], exclude: Collection[str]) -> Terms:
    if not (isinstance(tree, Chain) and [operator for operator, _ in tree.rest] == ["~"]):
        raise Mistake(tree.at, "A formula needs exactly one ~, outside any parentheses, as in 'y ~ x'.")
    responses = tuple(_variable(node, known) for node in _response_nodes(tree.first))
    return _expanded(deparse(tree), tree.at, responses, tree.rest[0][1], known, exclude)


def _expanded(
    text: str,
    at: int,
    responses: tuple[Variable, ...],
    right: Node,
    known: Collection[str],
    exclude: Collection[str],
) -> Terms:
    skipped = {*exclude, *(name for response in responses for name in response.columns)}
    dot = cache(lambda: [Variable.column(name) for name in known if name not in skipped])
    expansion = Expansion(partial(_predictor, known=known), dot)
    expansion.variables = {response: i for i, response in enumerate(dict.fromkeys(responses))}
    found = sorted(expansion.expand(right), key=len)
    variables = list(expansion.variables)
    terms = dict.fromkeys(tuple(variables[i] for i in sorted(term)) for term in found)
    for response in responses:
        if (response,) in terms:
            raise Mistake(at, f"The response {response.label} is also a predictor. Remove it there.")
    offsets = tuple(variable for variable in variables if variable.source.startswith("offset("))
    kept = dict.fromkeys(variable for term in terms for variable in term)
    for offset in offsets:
        if terms.pop((offset,), "absent") or any(offset in term for term in terms):
            raise Mistake(at, f"{offset.label} can only be added to the terms. Write + {offset.label}.")
    removed = tuple(variable for variable in variables if variable not in kept and variable not in responses)
    written = dict.fromkeys(name for v in kept if v in expansion.written for name in v.columns)
    return Terms(text, responses, tuple(terms), expansion.intercept, offsets, removed, tuple(written))


def _response_nodes(node: Node) -> list[Node]:
    while isinstance(node, Group):
        node = node.inner
    nodes: list[Node] = [node]
    if isinstance(node, Call) and node.function == "cbind" and node.arguments:
        nodes = [value for _, value in node.arguments]
    for response in nodes:
        computation(response)  # refuses poly(), splines and offset()
    return nodes


def _predictor(node: Node, known: Collection[str]) -> Variable:
    if isinstance(node, Chain) and node.rest[0][0] == "|":
        raise Mistake(
            node.at, "Random effects and | are not supported. Add the group as a term, or write I(a | b)."
        )
    return _variable(node, known)


def _variable(node: Node, known: Collection[str]) -> Variable:
    computation(node, outermost=True)  # refuses here, where the place in the text is known
    for part in walk(node):
        if isinstance(part, Name) and part.name not in known:
            raise Mistake(
                part.at, f"The table has no column {part.name[:100]!r}. {suggest(part.name, known)}"
            )
    variable = Variable.from_tree(node)
    if not variable.columns:
        raise Mistake(node.at, f"{variable.label[:100]} uses no column. Name one, in `backticks` if need be.")
    return variable


class Expansion:
    """The expansion of a right side, which notes its intercept, and its variables in order of appearance."""

    def __init__(
        self, read_variable: Callable[[Node], Variable], dot: Callable[[], Sequence[Variable]]
    ) -> None:
        self.variables: dict[Variable, int] = {}
        self.written: set[Variable] = set()
        self.intercept = True
        self._read_variable = read_variable
        self._dot = dot
        self._steps = 0

    def expand(self, node: Node, adding: bool = True) -> TermSet:
        match node:
            case Dot():
                return self._counted(node, {self._term(variable): None for variable in self._dot()})
            case Constant(_, 0 | 1 as value, None):
                self.intercept = adding == bool(value)
                return {}
            case Constant():
                raise Mistake(
                    node.at, "Only 0 and 1 can stand alone. Put arithmetic in I(), names in `backticks`."
                )
            case Group(_, inner) | Prefix(_, "+", inner):
                return self.expand(inner, adding)
            case Prefix(_, "-", operand):
                self.expand(operand, not adding)
                return {}
            case Chain(_, first, rest) if rest[0][0] in ("+", "-", "*", "/", ":", "^", "%in%"):
                terms = self.expand(first, adding)
                for operator, right in rest:
                    terms = self._combine(terms, operator, right, adding)
                return terms
        variable = self._read_variable(node)
        self.written.add(variable)
        return {self._term(variable): None}

    def _term(self, variable: Variable) -> frozenset[int]:
        return frozenset([self.variables.setdefault(variable, len(self.variables))])

    def _combine(self, left: TermSet, operator: str, node: Node, adding: bool) -> TermSet:
        if operator == "^":
            return self._power(left, node)
        right = self.expand(node, adding != (operator == "-"))
        if operator == "+":
            left.update(right)
            return left
        if operator == "-":
            for term in right:
                left.pop(term, None)
            return left
        if not left or not right:
            raise Mistake(node.at, f"{operator} needs a term on each side. Put arithmetic in I().")
        if operator == "%in%":
            return self._product(left, _as_one(right), node)
        if operator == "/":
            return self._counted(node, left | self._product(_as_one(left), right, node))
        product = self._product(left, right, node)
        return product if operator == ":" else left | right | product

    def _power(self, base: TermSet, node: Node) -> TermSet:
        exponent = node.value if isinstance(node, Constant) else None
        if not (isinstance(exponent, float) and exponent >= 1 and exponent.is_integer()):
            raise Mistake(
                node.at, "Outside I(), ^ crosses terms and needs a whole number. For a power, write I(x^0.5)."
            )
        terms = base
        for _ in range(min(int(exponent), len(base)) - 1):
            terms = self._product(base, terms, node)
        return terms

    def _product(self, left: TermSet, right: TermSet, node: Node) -> TermSet:
        self._spend(node, len(right) * sum(map(len, left)) + len(left) * sum(map(len, right)))
        terms = {one | other: None for one in left for other in right}
        if len(terms) > MAX_INTERACTIONS:
            raise _too_large(node)
        return terms

    def _counted(self, node: Node, terms: TermSet) -> TermSet:
        self._spend(node, len(terms))
        return terms

    def _spend(self, node: Node, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise _too_large(node)


def _as_one(terms: TermSet) -> TermSet:
    return {frozenset().union(*terms): None}


def _too_large(node: Node) -> Mistake:
    return Mistake(
        node.at,
        f"The formula expands too far: the limits are {MAX_INTERACTIONS:,} terms from one interaction "
        f"and {MAX_STEPS:,} steps in all. Cross fewer columns.",
    )
