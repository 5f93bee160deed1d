"""Columns of numbers from CSV and .npy files as people save them, and from data in memory."""

import collections
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pinntk import limits
from pinntk.errors import InputError, suggestion
from pinntk.masks import first_masked
from pinntk.problems.cells import as_numbers, has_decimal_commas
from pinntk.problems.layout import (
    REMARK,
    SEPARATORS,
    SPACES,
    Line,
    filled_width,
    with_header,
    with_names,
)

Columns = dict[str, list[float] | str]
"""For each header its numbers, or the reason why it has none to use."""
Commas = dict[str, Any] | None
"""The keys of `DecimalCommas`, where the reading of one column depends on another."""

_HEAD = 200  # lines among which the header is sought
_CELLS_AT_ONCE = 100_000
_BLANK = re.compile(r"[\s,;|]*")


def from_file(
    path: Path, coordinates: Sequence[str], names: Sequence[str] | None, decimal: str | None
) -> tuple[Columns, Commas]:
    try:
        if not path.is_file():
            others = path.parent.iterdir() if path.parent.is_dir() and not path.exists() else ()
            hint = suggestion(
                path.name, (p.name for p in others if suggestion(path.stem, [p.stem]))
            )
            raise InputError(f"there is no such file in {path.parent.absolute()}{hint}")
        if path.stat().st_size > limits.DATA_BYTES:
            raise InputError(f"a data file may have at most {limits.DATA_BYTES:,} bytes")
        if path.suffix.lower() == ".npy":
            return _from_npy(path, coordinates, names), None
        return _from_text(path.read_text("utf-8-sig"), coordinates, names, decimal)
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as CSV in UTF-8, or as .npy") from None


def has_headers(value: Any) -> bool:
    """Whether `value` is a DataFrame or an array of records, with at least one named column."""
    if isinstance(value, np.ndarray):
        return bool(value.dtype.names)
    headers = getattr(value, "columns", ()) if hasattr(value, "items") else ()
    return any(isinstance(header, str) for header in headers)


def from_memory(value: Any) -> Columns:
    """From a DataFrame, an array of records, or a dict of columns."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        pairs = [(name, value[name]) for name in value.dtype.names]
    elif isinstance(value, Mapping) or has_headers(value):
        if not isinstance(value, Mapping) and any(value.index.names):
            value = value.reset_index(allow_duplicates=True)
        pairs = list(value.items())
    else:
        raise InputError(f"expected a file's name or named columns, not {value!r:.60}")
    pairs = [(header, _unless_masked(column)) for header, column in pairs]
    cells = [np.asarray(column) for _, column in pairs if not isinstance(column, str)]
    if len({column.shape for column in cells}) > 1 or any(column.ndim != 1 for column in cells):
        raise InputError("the columns must be lists of one length")
    _require_size(len(cells[0]) if cells else 1, len(pairs))
    numbers = (as_numbers(column, lambda row: f"row {row + 1}") for column in cells)
    return _named((key, c if isinstance(c, str) else next(numbers)) for key, c in pairs)


def _unless_masked(column: Any) -> Any:
    row = first_masked(column)
    return column if row is None else f"row {row + 1} is masked; fill it in, or leave its row out"


def listed(headers: Iterable[str]) -> str:
    headers = [repr(header[:40]) for header in headers]
    return ", ".join(headers[:12]) + (", …" if headers[12:] else "")


def _require_size(rows: int, width: int) -> None:
    if not rows or not width:
        raise InputError("it has no rows of numbers")
    for count, most, what in (
        (rows, limits.POINTS, "rows"),
        (width, limits.COLUMNS, "columns"),
        (rows * width, limits.CELLS, "cells"),
    ):
        if count > most:
            raise InputError(f"{count:,} {what} are more than the limit of {most:,}")


def _named(pairs: Iterable[tuple[Any, list[float] | str]]) -> Columns:
    """Without the columns that have no header, such as a saved index."""
    named = [(str(header).strip(), column) for header, column in pairs]
    counts = collections.Counter(header for header, _ in named)
    return {
        header: column if counts[header] == 1 else "this header is a duplicate; rename or drop one"
        for header, column in named
        if header
    }


def _from_npy(path: Path, coordinates: Sequence[str], names: Sequence[str] | None) -> Columns:
    try:
        array: np.ndarray = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError):
        raise InputError("it is not an array of numbers as numpy.save writes one") from None
    if array.dtype.names:
        return from_memory(array)
    headers = names or coordinates
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or array.shape[1] != len(headers):
        raise InputError(
            f"expected a row for each point and the columns {', '.join(headers)}, but its shape is "
            f'{array.shape}; other columns are named as in {{file = "{path.name}", names = '
            f'["{coordinates[0]}", "measured"]}}'
        )
    _require_size(*array.shape)
    numbers = (as_numbers(column, lambda row: f"row {row + 1}") for column in array.T)
    return _named(zip(headers, numbers, strict=True))


def _from_text(
    text: str, coordinates: Sequence[str], names: Sequence[str] | None, decimal: str | None
) -> tuple[Columns, Commas]:
    if (rough := text.count("\n") - text.count("\n\n")) > limits.POINTS + _HEAD:
        _require_size(rough, 1)
    if "\0" in text:
        raise InputError("it is not UTF-8 text; save it as CSV in UTF-8, or as .npy")
    lines = _lines(text)
    if not (head := list(itertools.islice(lines, _HEAD))):
        raise InputError("it is empty")
    separators = [s for s in SEPARATORS if s != decimal] + [","]
    if names is None:
        start, separator, headers = with_header(head, coordinates, separators)
    else:
        start, separator = with_names(head, names, coordinates, separators)
        headers = [name.strip() for name in names]
    while headers[1:] and not headers[-1]:
        headers.pop()
    numbers, cells = _cells(itertools.chain(head[start:], lines), separator, len(headers))
    del text  # a large file is held several times over

    def place(row: int) -> str:
        return f"line {numbers[row]}"

    alone = [as_numbers(column, place, decimal) for column in cells.T]
    shown = [
        decimal is None and isinstance(found, str) and has_decimal_commas(column)
        for found, column in zip(alone, cells.T, strict=True)
    ]
    own = _named(zip(headers, alone, strict=True))
    shown_by = [header for header in itertools.compress(headers, shown) if header in own]
    if not shown_by:
        return own, None
    columns = _named(zip(headers, (as_numbers(c, place, ",") for c in cells.T), strict=True))
    otherwise = {h: own[h] for h in own if h not in shown_by and own[h] != columns[h]}
    return columns, {"shown_by": shown_by, "otherwise": otherwise} if otherwise else None


def _lines(text: str) -> Iterator[Line]:
    """Those that are not blank, one at a time."""
    for number, found in enumerate(re.finditer("^.*", text, re.MULTILINE), 1):
        if not _BLANK.fullmatch(line := found[0]):
            if len(line) > limits.LINE_LENGTH:
                raise InputError(f"line {number} is longer than {limits.LINE_LENGTH:,} characters")
            yield number, line


def _cells(lines: Iterable[Line], separator: str, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The line number of each row, and its `width` cells as text."""
    import pandas as pd  # only a study with a table pays for this import

    spaced, most, body, places = separator == SPACES, width, io.BytesIO(), []
    for number, text in lines:
        if not REMARK.match(text):
            most = max(most, len(text.split()) if spaced else text.count(separator) + 1)
            body.write(f"{text}\n".encode())
            places.append(number)
    _require_size(len(places), most)
    body.seek(0)
    # NumPy's strings take half the memory of Python's, which exist for one chunk at a time.
    cells, count = np.empty((len(places), most), np.dtypes.StringDType()), 0
    try:
        for chunk in pd.read_csv(
            body,
            sep=r"\s+" if spaced else separator,
            header=None,
            names=range(most),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            chunksize=_CELLS_AT_ONCE // most,
        ):
            cells[count : count + len(chunk)] = chunk.to_numpy()
            count += len(chunk)
    except pd.errors.ParserError:
        raise InputError('a quotation mark (") in it is not closed') from None
    body.close()
    numbers, cells = np.array(places), cells[:count]
    if len(cells) < len(numbers):  # some quoted cell runs over several lines
        heights = np.array([1 + "".join(row).count("\n") for row in cells])
        numbers = numbers[np.cumsum(heights) - heights]
    filled = cells != ""
    # Between spaces a missing cell leaves no trace, and would shift the rest of its row.
    odd = filled.sum(axis=1) != width if spaced else np.zeros(len(cells), bool)
    for row in np.flatnonzero(odd | filled[:, width:].any(axis=1)):
        if (count := filled_width([cell.strip() for cell in cells[row]])) > width or spaced:
            hint = '; decimal commas need semicolons between the cells, or decimal = ","'
            raise InputError(
                f"line {numbers[row]} has {count} cell(s), and the header has {width}"
                + (hint if separator == "," else "; is a cell empty?" * (count < width))
            )
    kept = filled.any(axis=1) | (width == 1)
    _require_size(kept.sum(), width)
    return numbers[kept], (cells if kept.all() else cells[kept])[:, :width]
