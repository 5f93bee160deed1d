"""The grammar of formulas: text to a tree. Nothing here, or later, is evaluated as Python."""

import dataclasses
import re
from collections.abc import Iterator

from pinntk.errors import InputError
from pinntk.operators import hints
from pinntk.util import limits


@dataclasses.dataclass(frozen=True)
class Node:
    """A node of a parsed formula.

    `kind` is "number", "name", "call", "list", "index", "prefix", "infix", "sum", "product" or
    "compare". The last three join any number of `operands`, with one of `signs` before each but the
    first. An "index" is a vector and the number of one of its components, as in x[2].
    """

    kind: str
    text: str
    operands: tuple["Node", ...] = ()
    signs: tuple[str, ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()


_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"|(?P<raised>[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)"
    r"|(?P<name>[^\W\d⁰¹²³⁴⁵⁶⁷⁸⁹][^\W⁰¹²³⁴⁵⁶⁷⁸⁹]*)"
    r"|(?P<sign>\*\*|[<>=!]=|[-+*/^<>=&|~(),\[\]])"
    r"|(?P<other>\S)"
)
_TYPESET = {
    ord(sign): plain
    for signs, plain in {
        "−–—‐‑－": "-",
        "×·⋅∙•∗✕⨯\u2062": "*",
        "÷∕⁄": "/",
        "≤⩽≦": "<=",
        "≥⩾≧": ">=",
        "≠": "!=",
        "ˆ＾": "^",
        "\u200b\u2060\u2061\ufeff\u00ad": "",
    }.items()
    for sign in signs
}
_SUPERSCRIPTS = str.maketrans("⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "+-0123456789")
_SEVERAL_EQUATIONS = (
    'several equations go in a list, as in ["u = 0", "u_x = 0"], and a condition uses =='
)
_CHAINS = {"compare": ("<", "<=", ">", ">=", "==", "!="), "sum": ("+", "-"), "product": ("*", "/")}


def is_name(text: str) -> bool:
    match = _TOKEN.fullmatch(text)
    return match is not None and match.lastgroup == "name"


def parts_of(field: str) -> tuple[str, str]:
    """The names of the real and the imaginary part of a complex field."""
    return f"{field}_re", f"{field}_im"


def parse(text: str) -> Node:
    """Parse a formula into a tree. An equation has the infix "=" at its root."""
    if len(text) > limits.FORMULA_LENGTH:
        raise InputError(f"the formula is longer than {limits.FORMULA_LENGTH:,} characters")
    return _Parser(text).formula()


def spelt(node: Node) -> str:
    """Write a tree as text again, for a message."""

    def bracketed(operand: Node) -> str:
        tighter = _precedence(operand) > _precedence(node)
        return spelt(operand) if tighter else f"({spelt(operand)})"

    if node.kind in ("number", "name"):
        return node.text
    if node.kind in ("call", "list"):
        items = ", ".join(map(spelt, node.operands))
        return f"{node.text}({items})" if node.kind == "call" else f"[{items}]"
    if node.kind == "index":
        return f"{spelt(node.operands[0])}[{spelt(node.operands[1])}]"
    first, *others = map(bracketed, node.operands)
    if node.kind == "prefix":
        return node.text + first
    signs = node.signs or [node.text] * len(others)
    spaced = (sign if sign in ("*", "/", "^") else f" {sign} " for sign in signs)
    return first + "".join(sign + other for sign, other in zip(spaced, others, strict=True))


def _precedence(node: Node) -> int:
    """The precedence of a node's operator. It is highest for what never needs brackets."""
    loosest_first = ("=", "|", "&", "compare", "sum", "product", "prefix", "^")
    key = node.text if node.kind == "infix" else node.kind
    return loosest_first.index(key) if key in loosest_first else len(loosest_first)


class _Parser:
    """A recursive descent parser. From loosest to tightest: =, |, &, <, + -, * /, signs, ^."""

    def __init__(self, text: str) -> None:
        self.text = text.translate(_TYPESET)
        self.tokens = [
            (m.lastgroup or "", m.group(), m.start()) for m in _TOKEN.finditer(self.text)
        ]
        self.tokens.append(("end", "", len(self.text)))
        self.position = 0
        self.depth = 0

    @property
    def next(self) -> str:
        return self.tokens[self.position][1]

    def take(self) -> str:
        self.position += 1
        return self.tokens[self.position - 1][1]

    def error(self, expected: str) -> InputError:
        kind, token, column = self.tokens[self.position]
        found = "the end" if kind == "end" else f"{token!r} at column {column + 1}"
        previous = self.tokens[self.position - 1] if self.position else ("", "", 0)
        shown = self.text if len(self.text) <= 120 else self.text[max(column - 40, 0) : column + 40]
        hint = hints.for_syntax(self.text[max(column - 16, 0) : column + 16])
        if (
            not hint
            and (kind in ("name", "number") or token == "(")
            and (previous[0] in ("name", "number", "raised") or previous[1] == ")")
        ):
            hint = f"a product needs its sign, as in {previous[1]}*{token}"
            if previous[0] == "number" and token in ("i", "j"):
                hint = hints.COMPLEX
        elif not hint and token == ",":
            decimal = re.fullmatch("[0-9],[0-9]", self.text[column - 1 : column + 2])
            hint = "a decimal is written with a point, as in 0.5" if decimal else _SEVERAL_EQUATIONS
        elif not hint and token in ("=", ";"):
            hint = _SEVERAL_EQUATIONS
        message = f"expected {expected} but found {found} in {shown!r}"
        return InputError(f"{message}; {hint}" if hint else message)

    def formula(self) -> Node:
        node = self.logic("|")
        if self.next == "=":
            node = Node("infix", self.take(), (node, self.logic("|")))
        if self.next:
            raise self.error("an operator or the end")
        return node

    def logic(self, sign: str) -> Node:
        def operand() -> Node:
            return self.logic("&") if sign == "|" else self.chain("compare")

        operands = [operand()]
        while self.next == sign:
            self.take()
            operands.append(operand())
        return Node("infix", sign, tuple(operands)) if len(operands) > 1 else operands[0]

    def chain(self, kind: str) -> Node:
        def operand() -> Node:
            tighter = {"compare": "sum", "sum": "product"}.get(kind)
            return self.chain(tighter) if tighter else self.signed()

        operands, signs = [operand()], []
        while self.next in _CHAINS[kind]:
            signs.append(self.take())
            operands.append(operand())
        return Node(kind, "", tuple(operands), tuple(signs)) if signs else operands[0]

    def signed(self) -> Node:
        self.depth += 1
        if self.depth > limits.FORMULA_NESTING:
            raise InputError(f"the formula is nested more than {limits.FORMULA_NESTING} deep")
        if self.next in ("+", "-", "~"):
            node = Node("prefix", self.take(), (self.signed(),))
        else:
            node = self.atom()
            if self.tokens[self.position][0] == "raised":
                node = Node(
                    "infix", "^", (node, Node("number", self.take().translate(_SUPERSCRIPTS)))
                )
            elif self.next in ("^", "**"):
                self.take()
                node = Node("infix", "^", (node, self.signed()))
        self.depth -= 1
        return node

    def atom(self) -> Node:
        kind = self.tokens[self.position][0]
        if kind == "number":
            return Node("number", self.take())
        if kind == "name":
            name = self.take()
            node = Node("call", name, self.items(")")) if self.next == "(" else Node("name", name)
            return self.component(node) if self.next == "[" else node
        if self.next == "[":
            return Node("list", "", self.items("]"))
        if self.next != "(":
            raise self.error("a number, a name or '('")
        self.take()
        node = self.logic("|")
        self.close(")")
        return node

    def component(self, vector: Node) -> Node:
        self.take()
        number = self.logic("|")
        self.close("]")
        return Node("index", "", (vector, number))

    def items(self, closing: str) -> tuple[Node, ...]:
        self.take()
        items = [self.logic("|")]
        while self.next == ",":
            self.take()
            items.append(self.logic("|"))
        self.close(closing)
        return tuple(items)

    def close(self, closing: str) -> None:
        if self.next != closing:
            raise self.error(repr(closing))
        self.take()
