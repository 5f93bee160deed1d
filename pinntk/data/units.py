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
_IN_CAPITALS = re.compile(rf"(?!NA$){_PRODUCT.pattern}", re.IGNORECASE)
_BRACKETED = re.compile(r"[(\[](?:.*[^\W\d_].*|[-–%°]?)[)\]]|\[1\]")
_QUOTIENT = re.compile(r"(?!(?i:n/a)$)(?:1|[^\W\d]\w*)/\(?[^\W\d].*")  # such as x/L
_IN_HEADER = re.compile(r".*?\S\s*(?:\((.+)\)|\[(.+)\])")
_COMPARABLE = re.compile(rf"{_SYMBOL}|psi|atm")
_SPELLINGS = {r"(?:°|\bo|\bdeg ?)(?=[CFK]\b)": "", r"\bu(?=\w)": "μ", r"(?<!mo)l\b": "L"}
_NO_UNIT = ("", "-", "--", "–", "1", "%", "dimensionless", "none", "a.u.")


def is_unit(text: str) -> bool:
    """Whether `text` is a known unit, or a product of such, as `mm` and `W/m^2` are."""
    return bool(_PRODUCT.fullmatch(unicodedata.normalize("NFKC", text)))


def states_a_unit(cell: str) -> bool:
    """Whether a cell fits in a row of units. A rare one is known by its brackets or its slash."""
    has_the_form = _BRACKETED.fullmatch(cell) or _QUOTIENT.fullmatch(cell)
    in_capitals = cell.isupper() and _IN_CAPITALS.fullmatch(cell)
    return is_unit(cell) or bool(has_the_form or in_capitals) or cell.lower() in _NO_UNIT


def in_cell(cell: str) -> str | None:
    """The unit in a cell of a row of units, without its brackets. A pure number has none."""
    if not states_a_unit(cell):
        return None
    unit = cell[1:-1].strip() if _BRACKETED.fullmatch(cell) else cell
    return None if unit != "%" and unit.lower() in _NO_UNIT else unit


def in_header(header: str) -> str | None:
    """The unit that ends a header such as `p (kPa)`. Round brackets may hold a remark instead."""
    found = _IN_HEADER.fullmatch(unicodedata.normalize("NFKC", header).strip())
    if found is None:
        return None
    in_round, in_square = found.groups()
    return in_cell(in_round.strip() if in_round else f"[{in_square}]")


def differ(one: str, other: str) -> bool:
    """Whether two units clearly differ, as kPa and Pa do. Pa and N/m^2 cannot be compared."""
    first, second = _symbols(one), _symbols(other)
    is_comparable = len(first) == len(second) and all(map(_COMPARABLE.fullmatch, first + second))
    return is_comparable and first != second


def _symbols(unit: str) -> list[str]:
    unit = unicodedata.normalize("NFKC", unit)
    for pattern, spelling in _SPELLINGS.items():
        unit = re.sub(pattern, spelling, unit)
    return sorted(re.findall(r"[^\W\d]+", unit))
