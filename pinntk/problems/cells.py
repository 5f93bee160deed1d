"""The numbers in a column's cells, or the reason why it has none."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

_WITH_COMMA = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?\d{1,3}(?:[.,\s'’]\d{3})+(?:[.,]\d+)?")
_MEANT = re.compile(r"[<>]?[+-]?\d[\d.,'’]*(?:\s.*|%)?|NA|#?N/A|n/a|NULL|null|None|#[A-Z/0]+[!?]")
_FORTRAN = re.compile(r"(?<=[\d.])[dD](?=[+-]?\d+$)")


def is_number(cell: str) -> bool:
    return not math.isnan(_number(cell.replace(",", "."))) or cell.lower() == "nan"


def is_value(cell: str) -> bool:
    """Whether a cell is meant as a number, though it may be grouped, have a unit or be missing."""
    return is_number(cell) or bool(_MEANT.fullmatch(_tidy(cell)))


def has_decimal_commas(cells: np.ndarray) -> bool:
    """Whether some comma cannot be a thousands mark, and the rest of the column agrees."""
    commas = [cell for cell in map(_tidy, cells) if _WITH_COMMA.fullmatch(cell)]
    return not all(map(_THOUSANDS.fullmatch, commas)) and not any("." in cell for cell in cells)


def _tidy(cell: Any) -> str:
    return _FORTRAN.sub("e", str(cell).strip().replace("−", "-"))


def _number(cell: Any) -> float:
    try:
        return float(_tidy(cell))
    except ValueError:
        return math.nan


def as_numbers(
    cells: np.ndarray, place: Callable[[int], str], decimal: str | None = None
) -> list[float] | str:
    """A column's numbers, or what is wrong with its first cell that has no finite number."""
    if cells.dtype.kind not in "biufOUT":
        return f"it holds {cells.dtype}, not real numbers"
    read = cells
    if decimal == ",":
        # Beside decimal commas, the point in 1.234 may well mark thousands.
        marked = (
            cell if "." in cell and _THOUSANDS.fullmatch(_tidy(cell)) else "" for cell in cells
        )
        read = np.array(
            ["?" if m else c.replace(",", ".") for c, m in zip(cells, marked, strict=True)], object
        )
    try:
        values = read.astype(float)
    except (TypeError, ValueError, OverflowError):
        values = np.full(len(read), math.nan)
        for row, cell in enumerate(read):
            values[row] = _number(cell)
            if not math.isfinite(values[row]):
                break
    if np.isfinite(values).all():
        return values.tolist()
    row = int(np.isfinite(values).argmin())
    return f"{place(row)} {_fault(_tidy(cells[row]), decimal)}"


def _fault(cell: str, decimal: str | None) -> str:
    if cell.lower() in ("", "nan", "none", "<na>"):
        return f"is empty{f' ({cell})' * bool(cell)}; fill the cell in, or delete its row"
    if "," in cell and decimal is None and _THOUSANDS.fullmatch(cell):
        return (
            f"has {cell!r}, whose comma is ambiguous: a decimal comma or a thousands mark; remove "
            'thousands marks, or give decimal = "," beside file = "..."'
        )
    if _WITH_COMMA.fullmatch(cell):
        return f"has {cell!r}, with a decimal comma where a decimal point is expected"
    if _GROUPED.fullmatch(cell):
        return f"has {cell!r}; use one decimal mark throughout, and no thousands marks"
    return f"has {cell[:40]!r}, which is not a finite number"
