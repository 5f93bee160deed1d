"""Sums and products over an index, as in sum(x[i]^2, i, 1, 100). They are written out in full."""

import dataclasses
from collections.abc import Callable, Sequence

from pinntk.errors import InputError
from pinntk.operators.syntax import Node
from pinntk.util import limits

NAMES = ("sum", "prod")


def written_out(tree: Node, whole: Callable[[Node], int], is_taken: Callable[[str], bool]) -> Node:
    """The tree with each sum or product over an index replaced by its terms or factors.

    `whole` gives the value of a limit. An index may not have a name that `is_taken` by the study.
    """
    parts = 0

    def write(node: Node) -> Node:
        nonlocal parts
        parts += 1
        if parts > limits.FORMULA_NODES:
            raise InputError(
                f"with its sums written out, it has more than {limits.FORMULA_NODES:,} parts"
            )
        if not _is_over_an_index(node):
            return dataclasses.replace(node, operands=tuple(map(write, node.operands)))
        if not _is_well_formed(node):
            raise InputError(f"write {node.text}(f, i, first, last), with an index i of its own")
        body, index, first, last = node.operands
        if is_taken(index.text):
            raise InputError(f"the study uses the name {index.text!r}, so it cannot be an index")
        values = range(whole(write(first)), whole(write(last)) + 1)
        return _joined(node.text, [write(_with(body, index.text, value)) for value in values])

    return write(tree)


def operands_with_names(node: Node) -> Sequence[Node]:
    """A node's operands, with a number in the place of any index that the node brings in."""
    if not (_is_over_an_index(node) and _is_well_formed(node)):
        return node.operands
    body, index, first, last = node.operands
    return _with(body, index.text, 0), first, last


def _is_over_an_index(node: Node) -> bool:
    return node.kind == "call" and node.text in NAMES


def _is_well_formed(node: Node) -> bool:
    return len(node.operands) == 4 and node.operands[1].kind == "name"


def _with(node: Node, index: str, value: int) -> Node:
    """The tree in which the name `index` is replaced by its `value`."""
    if node.kind == "name" and node.text == index:
        return Node("number", str(value))
    operands = tuple(_with(operand, index, value) for operand in node.operands)
    return dataclasses.replace(node, operands=operands)


def _joined(name: str, parts: Sequence[Node]) -> Node:
    """The sum or the product of `parts`. An empty sum is 0, and an empty product is 1."""
    kind, sign, empty = ("sum", "+", "0") if name == "sum" else ("product", "*", "1")
    if not parts:
        return Node("number", empty)
    return Node(kind, "", tuple(parts), (sign,) * (len(parts) - 1))
