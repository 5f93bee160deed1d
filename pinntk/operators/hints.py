"""What to write instead, for formulas that were pasted from a paper or from another language."""

import re
import unicodedata
from collections.abc import Collection, Sequence

_DERIVATIVES = "write derivatives as u_x, u_xx, u_xt or diff(f, x)"
INTEGRALS = (
    "write integral(f) over the region, integral(f, x) along x, or integral(f, x, a, b) from a to b"
)
COMPLEX = 'the imaginary unit is I, as in 2*I, once the study has a key such as complex = ["psi"]'
_PLAIN = "write plain names such as pi or sin(x), not LaTeX"
_FUNCTION = r"(?<!\w)((?:arc|a)?(?:sin|cos|tan)h?|cot|sech?|exp|ln|log|sqrt|erfc?|abs)"
# Each is sought around the place of a fault in the grammar, and the first that is found is given.
_PATTERNS = {
    r"[\\$]": _PLAIN,
    r"∂|(?<!\w)d(²|\^2|[³⁴])\s*\w+\s*/\s*d|\w['′″’]+(?![\w'])|_\{": _DERIVATIVES,
    "∇": "write grad(u), div(v) or laplace(u)",
    "[∆△]": "write laplace(u)",
    "√": "write sqrt(x)",
    r"(?<!\w)(?:np|jnp|numpy|math|torch|tf)\.(\w+)": r"write \1 without its module",
    _FUNCTION + r"(?:⁻¹|\^\(?-1\)?)": r"write a\1(x) for the inverse, or 1/\1(x)",
    _FUNCTION + r"(?:[²³⁴]|\^\d|\*\*\d)": r"put the power after the argument, as in \1(x)^2",
    _FUNCTION + r"\s+[^\s(]": r"write the argument in brackets, as in \1(x)",
    _FUNCTION + r"\[": r"write \1(x), with round brackets",
    r"&&|\|\||(?<!\w)(and|or|not)(?!\w)": "write &, | or ~",
    r"(?<!\w)if(?!\w)|\?": "write where(condition, a, b)",
    r"(?:^|[-+*/(=,<>]\s*)\|[^|]+\|": "write abs(x)",
    r"\.[*/^]": "write *, / and ^ without a point",
    r"[{}]": "group with ( )",
    "%": "write mod(a, b)",
    "°": "give angles in radians, as in 30*pi/180",
    "∞": "every number must be finite",
    "∫": INTEGRALS,
    "∑": "sums are not supported; write the sum out",
    "[ˣʸᵗⁿ]": "write a power with ^",
}


def for_syntax(text: str) -> str:
    """Advice on a syntax error in the stretch of formula `text`, or "" if there is none."""
    matches = ((re.search(pattern, text), hint) for pattern, hint in _PATTERNS.items())
    return next((match.expand(hint) for match, hint in matches if match), "")


def for_name(name: str, known: Collection[str], coordinates: Sequence[str]) -> str:
    """Advice to append to the error for an unknown `name`, or "" if it is only misspelt."""
    plain = unicodedata.normalize("NFKC", name)
    if "⁄" in plain:
        return f"; write ({plain.replace('⁄', '/')})"
    if plain.startswith("Δ"):
        return "; write laplace(u)"
    if name in ("i", "j", "I"):
        return f"; {COMPLEX}"
    if same := [other for other in known if _spelled(other) == _spelled(plain)]:
        return f"; did you mean {same[0]!r}?"
    if plain[0] == "d" and plain.lstrip("d2") in known:
        return f"; {_DERIVATIVES}"
    for cut in range(1, min(len(plain), 20)):
        head, rest = plain[:cut], plain[cut:]
        if head in known and head not in (*coordinates, "pi", "π") and set(rest) <= {*coordinates}:
            return f"; write {head}_{rest} for a derivative, or {head}*{'*'.join(rest)}"
        if head in known and (rest in known or set(rest) <= {*known}):
            factors = [head, rest] if rest in known else [head, *rest]
            return f"; a product needs its sign, as in {'*'.join(factors)}"
    return "; a product needs its sign, as in pi*x" if "π" in plain else ""


def _spelled(name: str) -> str:
    """A small Greek letter spelt out, so that κ is kappa. Any other name is unchanged."""
    words = unicodedata.name(name, "").split() if len(name) == 1 else []
    return words[-1].lower().replace("lamda", "lambda") if words[:2] == ["GREEK", "SMALL"] else name
