"""The numbers in a column's cells, or the reason why it has none."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pinntk.data.units import is_unit

Place = Callable[[int], str]
"""Names a row, counted from 0, as the user would look for it: "line 7"."""

_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
_TYPESET = _FULL_WIDTH | dict.fromkeys(map(ord, "−–"), "-")
_TIDY = re.compile(r"[0-9.,eE+-]*[0-9]")
_FORTRAN = re.compile(r"(?<=[\d.])[dD](?=[+-]?\d+$)")
_TRAILING_MINUS = re.compile(r"\A([\d.,]*\d)-\Z")
_THOUSANDS_SPACE = re.compile(
    r"(?<=\d)[\u00a0\u2009\u202f'’](?=\d{3}(?!\d))|(?<=\d) (?=(\d{3} )*\d{3},)"
)

_WITH_COMMA = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_BY = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?"),
}
_QUANTITY = re.compile(r"([+-]?[\d.,]*\d(?:[eE][+-]?\d+)?)\s*(\D.*)")
_MEANT_AS_NUMBER = re.compile(
    r"[<>]?[+-]?\d[\d.,_]*(?<!,)(?:\s.*|%)?|\([\d.,]+\)|=.+|NA|#?N/A|n/a|NULL|null|None|#[A-Z/0]+[!?]"
)


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark, or NaN."""
    return not math.isnan(number_in(cell)) or cell.lower() == "nan"


def number_in(cell: Any) -> float:
    """The number in a cell with either decimal mark, or NaN if there is none."""
    return _float(_tidy(cell).replace(",", "."))


def is_value(cell: str) -> bool:
    """Whether a cell is meant as a number, though it may be grouped, have a unit or be missing."""
    tidy = _tidy(cell)
    return is_number(cell) or bool(_MEANT_AS_NUMBER.fullmatch(tidy) or _unit_of(tidy))


def has_decimal_commas(cells: np.ndarray) -> bool:
    """Whether some comma cannot be a thousands mark, and the rest of the column agrees."""
    if not (np.strings.find(cells, ",") >= 0).any():
        return False
    texts = _without_unit([_tidy(cell) for cell in cells])
    if _shows_thousands(texts, "."):
        return any("," in text for text in texts)
    commas = [text for text in texts if _WITH_COMMA.fullmatch(text)]
    return not all(map(_AMBIGUOUS.fullmatch, commas)) and not any("." in text for text in texts)


def as_numbers(cells: np.ndarray, place: Place, decimal: str | None = None) -> list[float] | str:
    """A column's numbers, or what is wrong with its first cell that has no finite number."""
    if cells.dtype.kind not in "biufOUT":
        return f"it holds {cells.dtype}, not real numbers"
    values = _plain_numbers(cells, decimal)
    if values is None:
        values = _written_numbers(cells, decimal)
    if np.isfinite(values).all():
        return values.tolist()
    row = int(np.isfinite(values).argmin())
    return f"{place(row)} {_fault(_tidy(cells[row]), decimal)}"


def _plain_numbers(cells: np.ndarray, decimal: str | None) -> np.ndarray | None:
    """A column's numbers by NumPy's own conversion, or None if a cell needs more care."""
    # Python would read 1_2 as 12.
    if cells.dtype.kind in "UT" and (np.strings.find(cells, "_") >= 0).any():
        return None
    if cells.dtype.kind == "O" and any(isinstance(cell, str) and "_" in cell for cell in cells):
        return None
    if decimal == ",":
        if (np.strings.find(cells, ".") >= 0).any():  # which may mark thousands
            return None
        cells = np.strings.replace(cells, ",", ".")
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return cells.astype(float)
    return None


def _written_numbers(cells: np.ndarray, decimal: str | None) -> np.ndarray:
    """Numbers as people write them, up to the first cell that has none. The rest are NaN."""
    values = np.full(len(cells), math.nan)
    if not len(cells) or not is_value(str(cells[0])):  # a column of text, which may be long
        return values
    texts = _without_unit([_tidy(cell) for cell in cells])
    mark = "." if decimal == "," else ","
    is_grouped = decimal == "." or _shows_thousands(texts, mark)
    for row, text in enumerate(texts):
        if _GROUPED_BY[mark].fullmatch(text):
            if not is_grouped:
                break
            text = text.replace(mark, "")
        values[row] = _float(text.replace(",", ".") if decimal == "," else text)
        if not math.isfinite(values[row]):
            break
    return values


def _shows_thousands(texts: Sequence[str], mark: str) -> bool:
    """Whether `mark` groups digits in some cell in which it cannot be decimal, as in 1,234.5."""
    grouped = filter(_GROUPED_BY[mark].fullmatch, texts)
    return not all(map(_AMBIGUOUS.fullmatch, grouped))


def _without_unit(texts: list[str]) -> list[str]:
    """The cells without their unit, if all have the same one."""
    unit = _unit_of(texts[0])
    if unit is None or any(_unit_of(text) != unit for text in texts):
        return texts
    return [text.removesuffix(unit).strip() for text in texts]


def unit_after(cell: Any) -> str | None:
    """The unit that follows the number in a cell such as "3.5 kPa"."""
    return _unit_of(_tidy(cell))


def _unit_of(text: str) -> str | None:
    quantity = _QUANTITY.fullmatch(text)
    return quantity[2] if quantity and is_unit(quantity[2]) else None


def _tidy(cell: Any) -> str:
    """A cell as plain text, with typeset signs, Fortran exponents and digit spaces undone."""
    text = str(cell)
    if _TIDY.fullmatch(text):
        return text
    text = text.translate(_TYPESET).strip()
    text = _THOUSANDS_SPACE.sub("", _FORTRAN.sub("e", text))
    return _TRAILING_MINUS.sub(r"-\1", text)


def _float(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        return math.nan


def _fault(cell: str, decimal: str | None) -> str:
    if not cell:
        return "is empty; fill the cell in, or delete its row"
    if cell.lower() in ("nan", "none", "<na>"):
        return f"is empty ({cell}); fill the cell in, or delete its row"
    return f"has {cell[:40]!r}, {_reason(cell, decimal)}"


def _reason(cell: str, decimal: str | None) -> str:
    """Why a cell that is not empty is no number."""
    if cell.startswith("="):
        return (
            "a formula with no stored value; open the file in a spreadsheet program and save it, "
            "which computes its formulas"
        )
    if "," in cell and decimal is None and _AMBIGUOUS.fullmatch(cell):
        return (
            "whose comma is ambiguous: a decimal comma or a thousands mark; give decimal = "
            '"," or decimal = "." beside file = "..."'
        )
    if _WITH_COMMA.fullmatch(cell):
        return "with a decimal comma where a decimal point is expected"
    if any(pattern.fullmatch(cell) for pattern in _GROUPED_BY.values()):
        return "and may mark thousands; use one decimal mark throughout, and no thousands marks"
    if re.fullmatch(r"\([\d.,]+\)", cell):
        return "whose brackets may mean a negative number or a doubtful one; write it without them"
    if _unit_of(cell):
        return "and not every cell has that unit; use one unit throughout, since none is converted"
    if cell.endswith("%") and is_number(cell[:-1]):
        return "which may be meant in per cent or as a fraction; write it without the sign"
    return "which is not a finite number"
