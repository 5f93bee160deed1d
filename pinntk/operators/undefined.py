"""The search for operations in a formula whose value or derivative is not finite."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from pinntk.operators.calculus import slopes
from pinntk.operators.expressions import FUNCTIONS, symbols_of
from pinntk.operators.formulas import Scope
from pinntk.operators.syntax import Node, parse, spelt

Values = Callable[[list[sympy.Expr]], np.ndarray]
"""A function that gives the values of expressions, as [points, expressions]."""


class Operation(NamedTuple):
    """A function, a power or a division in a formula, with its `inputs`.

    `variables` are the fields' derivatives and the unknowns that it depends on.
    """

    text: str
    expression: sympy.Expr
    inputs: list[sympy.Expr]
    variables: list[sympy.Symbol]


class Undefined(NamedTuple):
    """An operation that is not finite at `points`, or whose derivative is if it `has_a_value`."""

    operation: Operation
    points: np.ndarray
    has_a_value: bool


def operations(scope: Scope, formulas: Sequence[str]) -> list[Operation]:
    """The functions, powers and divisions that act on a field or an unknown, innermost first."""
    found = []
    for node in _nodes(scope, _trees(scope, formulas), set()):
        for text, result, operands in _steps(node):
            inputs = [part for operand in operands for part in scope.parts(operand)]
            live = {*scope.field_symbols, *scope.unknowns.values()}
            variables = sorted(live & set().union(*map(symbols_of, inputs)), key=str)
            if variables:
                found.append(Operation(text, scope.parts(result)[0], inputs, variables))
    return found


def undefined(listed: Sequence[Operation], values: Values, order: int) -> list[Undefined]:
    """Find the `listed` operations that turn finite inputs into a value that is not finite.

    If there is none, find those that do so in a derivative, of the lowest order up to `order`.
    """
    inputs = [operation.inputs for operation in listed]
    results = [[operation.expression] for operation in listed]
    for taken in range(order + 1):
        found = []
        for operation, given, result in zip(listed, inputs, results, strict=True):
            sound = np.isfinite(values(given)).all(axis=1)
            failing = sound & ~np.isfinite(values(result)).all(axis=1)
            if failing.any():
                found.append(Undefined(operation, np.asarray(failing), has_a_value=taken > 0))
        if found:
            return found
        inputs = list(map(_slopes, listed, inputs))
        results = list(map(_slopes, listed, results))
    return []


def _slopes(operation: Operation, expressions: list[sympy.Expr]) -> list[sympy.Expr]:
    return [slope for part in expressions for slope in slopes(part, operation.variables).values()]


def _trees(scope: Scope, formulas: Sequence[str]) -> list[Node]:
    return [scope.written_out(parse(formula)) for formula in formulas]


def _nodes(scope: Scope, trees: Sequence[Node], expanded: set[str]) -> Iterator[Node]:
    """Every part of `trees` and of the definitions that they use, each after its own parts."""
    for node in trees:
        if node.kind == "call" and node.text in ("exact", "data"):
            continue
        if node.kind == "name" and node.text not in expanded:
            expanded.add(node.text)
            yield from _nodes(scope, _trees(scope, scope.definitions_in(node.text)), expanded)
        yield from _nodes(scope, node.operands, expanded)
        yield node


def _steps(node: Node) -> Iterator[tuple[str, Node, Sequence[Node]]]:
    """The text, the result and the operands of each operation that this node itself does."""
    if (node.kind == "call" and node.text in FUNCTIONS) or node.text == "^":
        yield spelt(node), node, node.operands
    for sign, divisor in zip(node.signs, node.operands[1:], strict=False):
        if sign == "/":
            reciprocal = Node("product", "", (Node("number", "1"), divisor), ("/",))
            yield spelt(node), reciprocal, [divisor]
