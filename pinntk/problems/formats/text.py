"""Text with a row on each line, as people and programs save it."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np

from pinntk import limits
from pinntk.errors import InputError
from pinntk.problems.cells import as_numbers, has_decimal_commas
from pinntk.problems.formats import comsol
from pinntk.problems.formats.source import Content, Source, require_bytes, with_gaps
from pinntk.problems.layout import (
    REMARK,
    SEPARATORS,
    SPACES,
    Line,
    filled_width,
    with_header,
    with_names,
)
from pinntk.problems.reading import named_columns, require_size

_HEAD = 200  # lines among which the header is sought
_CELLS_AT_ONCE = 100_000
_BLANK = re.compile(r"[\s,;|]*")
_NOT_TEXT = "it is not UTF-8 text; save it as CSV in UTF-8, or as .xlsx, .mat, .npz or .npy"


def read(source: Source) -> Content:
    source.refuse("sheet", "axes")
    with source.path.open("rb") as file:
        return from_text(decoded(file), source)


def decoded(file: IO[bytes]) -> str:
    require_bytes(len(data := file.read(limits.DATA_BYTES + 1)))
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(_NOT_TEXT) from None


def from_text(text: str, source: Source, known: str | None = None) -> Content:
    """Where the separator is `known`, no cell can have slipped, and one with no header is idle."""
    if (rough := text.count("\n") - text.count("\n\n")) > limits.POINTS + _HEAD:
        require_size(rough, 1)
    if "\0" in text:
        raise InputError(_NOT_TEXT)
    lines = _lines(text)
    if not (head := list(itertools.islice(lines, _HEAD))):
        raise InputError("it is empty")
    separators = [known] if known else [s for s in SEPARATORS if s != source.decimal] + [","]
    if export := comsol.header(head, source, separators):
        start, separator, headers = export
    elif source.names is None:
        start, separator, headers = with_header(head, source.marks, separators)
    else:
        start, separator = with_names(head, source.names, source.marks, separators)
        headers = [name.strip() for name in source.names]
    while headers[1:] and not headers[-1] and not known:
        headers.pop()
    numbers, cells = _cells(itertools.chain(head[start:], lines), separator, len(headers))
    del text  # a large file is held several times over
    if not export:
        source.refuse("parameters")
        return _content(source.renamed(headers), numbers, cells, source.decimal)
    headers, numbers, cells, faults = comsol.rows(headers, numbers, cells, source)
    content, gaps = _content(headers, numbers, cells, source.decimal), {}
    for header, column in zip(headers, cells.T, strict=True):
        if isinstance(content.columns.get(header), str) and headers.count(header) == 1:
            missing = column == comsol.OUTSIDE
            if found := with_gaps(as_numbers(column[~missing], str, source.decimal), missing):
                gaps[header] = found
    return Content(content.columns | faults, content.commas, gaps or None)


def _content(
    headers: Sequence[str], numbers: np.ndarray, cells: np.ndarray, decimal: str | None
) -> Content:
    def place(row: int) -> str:
        return f"line {numbers[row]}"

    alone = [as_numbers(column, place, decimal) for column in cells.T]
    shown = [
        decimal is None and isinstance(found, str) and has_decimal_commas(column)
        for found, column in zip(alone, cells.T, strict=True)
    ]
    own = named_columns(zip(headers, alone, strict=True))
    shown_by = [header for header in itertools.compress(headers, shown) if header in own]
    if not shown_by:
        return Content(own)
    columns = named_columns(zip(headers, (as_numbers(c, place, ",") for c in cells.T), strict=True))
    otherwise = {h: own[h] for h in own if h not in shown_by and own[h] != columns[h]}
    return Content(columns, {"shown_by": shown_by, "otherwise": otherwise} if otherwise else None)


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
    require_size(len(places), most)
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
    require_size(kept.sum(), width)
    return numbers[kept], (cells if kept.all() else cells[kept])[:, :width]
