"""Formulas as MathML, which browsers typeset without scripts or fonts from elsewhere."""

from collections.abc import Sequence

from markupsafe import Markup

from pinntk.operators.syntax import Node, parse

_SPELLED = "alpha beta gamma delta epsilon eta theta kappa lambda mu nu pi rho sigma tau phi psi "
_SPELLED += "omega hbar"
_GREEK = dict(zip(_SPELLED.split(), "αβγδεηθκλμνπρστφψωħ", strict=True))
_SIGNS = {"-": "−", "<=": "≤", ">=": "≥", "!=": "≠", "==": "=", "&": "∧", "|": "∨", "~": "¬"}
_PREFIXES = {"grad": "∇", "div": "∇·", "laplace": "Δ"}
_OVER_AN_INDEX = {"sum": "∑", "prod": "∏"}
_BINDING = {"=": 0, "|": 1, "&": 2, "compare": 3, "sum": 4, "prefix": 5, "product": 6, "^": 7}


def mathml(formula: str | float) -> Markup:
    """A formula or a number as a `math` element."""
    text = formula if isinstance(formula, str) else f"{formula:.12g}"
    return Markup('<math displaystyle="true">{}</math>').format(_typeset(parse(text)))


def _tag(name: str, *content: str) -> Markup:
    return Markup(f"<{name}>{{}}</{name}>").format(Markup().join(content))


def _sign(sign: str) -> Markup:
    return _tag("mo", _SIGNS.get(sign, sign))


def _fenced(nodes: Sequence[Node], fences: str = "()") -> Markup:
    inside = _sign(",").join(map(_typeset, nodes))
    return _tag("mrow", _sign(fences[0]), inside, _sign(fences[1]))


def _binding(node: Node) -> int:
    return _BINDING.get(node.text if node.kind == "infix" else node.kind, 8)


def _operand(node: Node, least: int) -> Markup:
    """A typeset operand, in brackets if it binds less tightly than `least`."""
    return _typeset(node) if _binding(node) >= least else _fenced([node])


def _name(name: str) -> Markup:
    base, _, index = name.partition("_")
    if base and index:
        return _tag("msub", _name(base), _tag("mrow", *(_tag("mi", letter) for letter in index)))
    return _tag("mi", _GREEK.get(name, name))


def _typeset(node: Node) -> Markup:
    parts = node.operands
    if node.kind == "number":
        return _tag("mn", node.text)
    if node.kind == "name":
        return _name(node.text)
    if node.kind == "list":
        return _fenced(parts, "[]")
    if node.kind == "index":
        return _tag("msub", _operand(parts[0], 8), _typeset(parts[1]))
    if node.kind == "call" and node.text in _OVER_AN_INDEX and len(parts) == 4:
        body, index, first, last = parts
        start = _tag("mrow", _typeset(index), _sign("="), _typeset(first))
        head = _tag("munderover", _sign(_OVER_AN_INDEX[node.text]), start, _typeset(last))
        return _tag("mrow", _sign("("), head, _operand(body, 6), _sign(")"))
    if node.kind == "call" and node.text in _PREFIXES:
        head = Markup('<mi mathvariant="normal">{}</mi>').format(_PREFIXES[node.text])
        return _tag("mrow", head, _operand(parts[0], 8))
    if node.kind == "call":
        return _tag("mrow", _tag("mi", node.text), _fenced(parts))
    if node.kind == "prefix":
        return _tag("mrow", _sign(node.text), _operand(parts[0], 6))
    if node.text == "^":
        return _tag("msup", _operand(parts[0], 8), _typeset(parts[1]))
    if node.kind == "product":
        result = _operand(parts[0], 5)
        for sign, part in zip(node.signs, parts[1:], strict=True):
            if sign == "/":
                result = _tag("mfrac", result, _typeset(part))
            else:
                plain = part.kind != "number" and len(part.text) < 2 and not part.operands
                gap = (
                    Markup('<mspace width="0.17em"/>')
                    if plain or part.kind == "call"
                    else _sign("·")
                )
                result = _tag("mrow", result, gap, _operand(part, 7))
        return result
    signs = node.signs or (node.text,) * (len(parts) - 1)
    pieces = [_operand(part, _binding(node) + 1) for part in parts]
    return _tag("mrow", pieces[0], *(_sign(s) + p for s, p in zip(signs, pieces[1:], strict=True)))
