"""A formula read against the columns of a table."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from nearfit.errors import NearfitError, suggest
from nearfit.formula.evaluation import computation
from nearfit.formula.expansion import Expansion
from nearfit.formula.parser import TYPESET, parse
from nearfit.formula.syntax import Call, Chain, Group, Mistake, Name, Node, deparse, quote_name, walk
from nearfit.formula.variable import Variable


@dataclass(frozen=True)
class Terms:
    """`terms` are in R's order: by the number of variables, and then as written."""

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
        """All that the formula reads, even to remove it."""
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
    """`names` are the table's columns, and `.` leaves out `exclude`. A column's name means `name ~ .`."""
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
    """A formula without a response, such as `~ . - id`."""
    if not isinstance(text, str) or not text.translate(TYPESET).lstrip().startswith("~"):
        shown = repr(text[:100]) if isinstance(text, str) else f"A {type(text).__name__}"
        raise NearfitError(
            f"{shown} is not a formula without a response. Start with the ~, as in '~ a + b' or '~ . - id'."
        )
    known, start = dict.fromkeys(names), len(text) - len(text.lstrip()) + 1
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
