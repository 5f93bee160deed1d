"""Checks for masked arrays, whose hidden values NumPy and JAX would silently take for data."""

from typing import Any

import numpy as np

from pinntk.errors import InputError


def first_masked(value: Any) -> int | None:
    """The first row of an array or a list that has a masked entry."""
    if isinstance(value, list | tuple):
        nested = (list, tuple, np.ma.MaskedArray)
        rows = ((row, item) for row, item in enumerate(value) if isinstance(item, nested))
        return next((row for row, item in rows if first_masked(item) is not None), None)
    if not isinstance(value, np.ma.MaskedArray):
        return None
    masked = np.nonzero(np.atleast_1d(np.ma.getmask(value)))[0]
    return int(masked[0]) if masked.size else None


def require_unmasked(value: Any, row: str = "point") -> None:
    """Refuse an array or list with a masked entry. `row` is the message's word for a row."""
    masked = first_masked(value)
    if masked is not None:
        raise InputError(f"{row} {masked + 1} is masked; fill it in, or leave it out")
