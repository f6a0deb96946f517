"""The algebra of a formula's right side: from operators to an ordered set of terms."""

from collections.abc import Callable, Sequence

from nearfit.formula.syntax import Chain, Constant, Dot, Group, Mistake, Node, Prefix
from nearfit.formula.variable import Variable

MAX_INTERACTIONS = 10_000
MAX_STEPS = 1_000_000
# A term is a set of positions in `Expansion.variables`; a dict keeps terms distinct and in order.
TermSet = dict[frozenset[int], None]


class Expansion:
    """Expands a right side, and notes its intercept and its variables in order of first appearance."""

    def __init__(
        self, read_variable: Callable[[Node], Variable], dot: Callable[[], Sequence[Variable]]
    ) -> None:
        self.variables: dict[Variable, int] = {}
        self.written: set[Variable] = set()
        self.intercept = True
        self._read_variable, self._dot = read_variable, dot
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
