"""Named columns of numbers, within the limits on their size, and those of data in memory."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pinntk.data.cells import as_numbers, unit_after
from pinntk.data.totals import require_no_summary_rows
from pinntk.errors import InputError
from pinntk.util import limits
from pinntk.util.masks import first_masked

Columns = dict[str, list[float] | str]
"""For each header its numbers, or the reason why it has none to use."""

NO_ARRAY = "it is not an array of numbers"


def has_headers(value: Any) -> bool:
    """Whether `value` is a DataFrame or an array of records, with at least one named column."""
    if isinstance(value, np.ndarray):
        return bool(value.dtype.names)
    headers = getattr(value, "columns", ()) if hasattr(value, "items") else ()
    return any(isinstance(header, str) for header in headers)


def from_memory(value: Any) -> Columns:
    """The columns of a DataFrame, an array of records, or a dict of columns."""
    index = []
    if isinstance(value, np.ndarray) and value.dtype.names:
        pairs = [(name, value[name]) for name in value.dtype.names]
    elif isinstance(value, Mapping) or has_headers(value):
        if not isinstance(value, Mapping) and any(value.index.names):
            value = value.reset_index(allow_duplicates=True)
        elif not isinstance(value, Mapping):
            index = [np.asarray(value.index)]
        pairs = list(value.items())
    else:
        raise InputError(f"expected a file's name or named columns, not {value!r:.60}")
    pairs = [(header, _unless_masked(column)) for header, column in pairs]
    cells = [np.asarray(column) for _, column in pairs if not isinstance(column, str)]
    if len({column.shape for column in cells}) > 1 or any(column.ndim != 1 for column in cells):
        raise InputError("the columns must be lists of one length")
    require_size(len(cells[0]) if cells else 1, len(cells) or len(pairs))
    labels = [column for column in [*index, *cells] if column.dtype.kind in "OUT"]
    require_no_summary_rows(labels, cells, _row)
    numbers = (as_numbers(column, _row) for column in cells)
    return named_columns((key, c if isinstance(c, str) else next(numbers)) for key, c in pairs)


def units_in_memory(value: Any) -> dict[str, str]:
    """The unit that follows the numbers in each column of text, for a table in memory."""
    is_records = isinstance(value, np.ndarray)
    pairs = [(name, value[name]) for name in value.dtype.names] if is_records else value.items()
    found = {str(header).strip(): unit_after(next(iter(column))) for header, column in pairs}
    return {header: unit for header, unit in found.items() if unit}


def _row(index: int) -> str:
    return f"row {index + 1}"


def _unless_masked(column: Any) -> Any:
    row = first_masked(column)
    return column if row is None else f"row {row + 1} is masked; fill it in, or leave its row out"


def listed(headers: Iterable[str]) -> str:
    """The first dozen `headers` in quotes, for a message."""
    headers = [repr(header[:40]) for header in headers]
    return ", ".join(headers[:12]) + (", …" if headers[12:] else "")


def require_size(rows: int, width: int) -> None:
    """Refuses a table that is empty, or is beyond the limits."""
    if not rows or not width:
        raise InputError("it has no rows of numbers")
    for count, most, what in (
        (rows, limits.POINTS, "rows"),
        (width, limits.COLUMNS, "columns"),
        (rows * width, limits.CELLS, "cells"),
    ):
        if count > most:
            raise InputError(f"{count:,} {what} are more than the limit of {most:,}")


def named_columns(pairs: Iterable[tuple[Any, list[float] | str]]) -> Columns:
    """Columns by their headers. One with no header, such as a saved index, is left out."""
    named = [(str(header).strip(), column) for header, column in pairs]
    counts = collections.Counter(header for header, _ in named)
    return {
        header: column if counts[header] == 1 else "this header is a duplicate; rename or drop one"
        for header, column in named
        if header
    }
