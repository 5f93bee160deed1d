"""The names of physical units, by which a table's units are told from its text.

Nothing is ever converted.
"""

import re
import unicodedata

_SYMBOL = (
    r"(?:[GMkhdcmμunpf]?(?:m|s|g|K|N|Pa|J|W|V|A|Ω|Hz|mol|[lL]|bar|rad|eV)"
    r"|[°o]?[CF]|°|Å|h|d|a|y|in|ft|mi)"
)
_WORD = (
    r"(?i:(?:kilo|centi|milli|micro|nano)?(?:met(?:re|er)|second|gram)s?|microns?|inch(?:es)?|feet"
    r"|(?:m?sec|min|minute|hr|hour|day|week|yr|year|degree|radian)s?|deg ?[CF]?|kelvin|celsius"
    r"|psi|atm|ppm|rpm)"
)
_POWER = rf"(?:{_WORD}|{_SYMBOL})(?:\^?[-−]?\d)?"
_PRODUCT = re.compile(rf"(?:1/|10\^[-−]?\d+ ?)?{_POWER}(?:[ */·.]{_POWER})*")
_BRACKETED = re.compile(r"[(\[](?:.*[^\W\d_].*|[-–%°]?)[)\]]|\[1\]")
_QUOTIENT = re.compile(r"(?!(?i:n/a)$)(?:1|[^\W\d]\w*)/\(?[^\W\d].*")  # such as x/L
_NO_UNIT = ("", "-", "--", "–", "1", "%", "dimensionless", "none", "a.u.")


def is_unit(text: str) -> bool:
    """Whether `text` is a known unit, or a product of such, as `mm` and `W/m^2` are."""
    return bool(_PRODUCT.fullmatch(unicodedata.normalize("NFKC", text)))


def states_a_unit(cell: str) -> bool:
    """Whether a cell fits in a row of units. A rare one is known by its brackets or its slash."""
    has_the_form = _BRACKETED.fullmatch(cell) or _QUOTIENT.fullmatch(cell)
    return is_unit(cell) or bool(has_the_form) or cell.lower() in _NO_UNIT
