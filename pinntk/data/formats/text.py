"""Text with a row on each line, as people and programs save it."""

import codecs
import collections
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

from pinntk.data.columns import require_size
from pinntk.data.formats.sheet import Sheet, find_layout, from_sheet
from pinntk.data.formats.source import Content, Source, require_bytes
from pinntk.data.layout import (
    HEAD,
    REMARK,
    SEPARATORS,
    SPACES,
    Row,
    filled_width,
    without_side_notes,
)
from pinntk.errors import InputError
from pinntk.util import limits
from pinntk.util.text_files import decoded

Line = tuple[int, str]

_CELLS_AT_ONCE = 100_000
_BLANK = re.compile(r"[\s,;|]*\x1a?")  # DOS ends a file with Ctrl-Z
_NUL = "␀"  # in place of the character, at which pandas would end a cell
_DECIMALS = re.compile(r"[+-]?\d+[.,](\d+(?:[eEdD][+-]\d+)?)")
_NEVER_TYPED = 5  # characters after the decimal mark, in every row of a column
_SELDOM_TYPED = 3  # characters after the mark, in every row of several columns
_READ_FORMATS = "CSV, .xlsx, .mat, .npz or .npy"
# Files that are no text, by what they have at an offset.
_OTHER_FORMATS = {
    (257, b"ustar"): "a tar archive; unpack it, and name the table that it holds",
    (0, b"PK\x03\x04"): "a workbook or an archive; give it its own ending, if that is .xlsx, .npz "
    "or .zip, and otherwise save it as one of these or as CSV",
    (0, b"\xd0\xcf\x11\xe0"): "an old Excel workbook; save it as .xlsx or as CSV",
    (0, b"\x1f\x8b"): "compressed; end its name in .gz, or unpack it",
    (0, b"MATLAB 5.0 MAT"): "a MATLAB file; unpack it if need be, and end its name in .mat",
    (0, b"MATLAB 7.3 MAT"): "a MATLAB file; unpack it if need be, and end its name in .mat",
    (0, b"\x93NUMPY"): "a NumPy array; unpack it if need be, and end its name in .npy",
    (0, b"\x89HDF"): f"an HDF5 file; save it as {_READ_FORMATS}",
    (0, b"PAR1\x15"): f"a Parquet file; save it as {_READ_FORMATS}",
}


def read(source: Source) -> Content:
    source.refuse("sheet", "axes")
    with source.path.open("rb") as file:
        return from_text(text_of(file), source)


def text_of(file: IO[bytes]) -> str:
    """The text in a file, which is refused if it is too large or of another format."""
    data = file.read(limits.DATA_BYTES + 1)
    require_bytes(len(data))
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and len(data) % 2:
        raise InputError("it is cut short within a character of UTF-16; export or copy it again")
    for (offset, signature), kind in _OTHER_FORMATS.items():
        if data.startswith(signature, offset) and b"\0" in data:
            raise InputError(f"it is not text but {kind}")
    return decoded(data).replace("\0", _NUL)


def from_text(text: str, source: Source) -> Content:
    """The columns of a table in `text`."""
    rough_rows = text.count("\n") - text.count("\n\n")
    if rough_rows > limits.POINTS + HEAD:
        require_size(rough_rows, 1)
    if text.count(_NUL, 0, 1000) > min(len(text), 1000) / 4:
        raise InputError(
            f"it is binary, or UTF-16 without its byte-order mark; save it as {_READ_FORMATS}"
        )
    lines = _lines(text)
    head = list(itertools.islice(lines, HEAD))
    if not head:
        raise InputError("it is empty")
    separators = sorted(SEPARATORS, key=lambda separator: separator == source.decimal)
    readings = {s: [Row.of(number, line, s) for number, line in head] for s in separators}
    try:
        (start, separator, headers, _), is_export = find_layout(readings, source)
    except InputError:
        if any(_NUL in line for _, line in head):
            raise InputError(f"it is not text; save it as {_READ_FORMATS}") from None
        raise
    headers = headers[: max(filled_width(headers), 1)]
    is_open_ended = not text.endswith("\n")
    del text  # a large file is held several times over
    body = _body(itertools.chain(head[start:], lines), separator)
    if is_open_ended:
        _require_whole_end(body.tail)
    numbers, cells = _cells(body, separator, len(headers))
    sheet = Sheet(headers, numbers, cells, readings[separator][:start], body.remarks)
    return from_sheet(sheet, source, is_export)


def _lines(text: str) -> Iterator[Line]:
    """The lines that are not blank, with their numbers."""
    for number, found in enumerate(re.finditer("^.*", text, re.MULTILINE), 1):
        line = found[0]
        if not _BLANK.fullmatch(line):
            if len(line) > limits.LINE_LENGTH:
                raise InputError(f"line {number} is longer than {limits.LINE_LENGTH:,} characters")
            yield number, line


class _Body(NamedTuple):
    """The lines under the header: their `text`, their `numbers`, and the `most` cells in one.

    `tail` has the last rows, and `remarks` the lines that are no rows.
    """

    text: io.BytesIO
    numbers: list[int]
    most: int
    tail: list[Row]
    remarks: list[Row]


def _body(lines: Iterable[Line], separator: str) -> _Body:
    text = io.BytesIO()
    numbers, remarks = [], []
    most = 0
    last: collections.deque[Line] = collections.deque(maxlen=HEAD)
    for number, line in lines:
        if REMARK.match(line):
            remarks.append(Row.of(number, line, separator))
            continue
        most = max(most, len(line.split()) if separator == SPACES else line.count(separator) + 1)
        text.write(f"{line}\n".encode())
        numbers.append(number)
        last.append((number, line))
    text.seek(0)
    return _Body(text, numbers, most, [Row.of(*line, separator) for line in last], remarks)


def _require_whole_end(rows: Sequence[Row]) -> None:
    """Refuses a last line that lacks its line end, and stops short of what all before it have."""
    if len(rows) < 3 or not all(row.cells for row in rows):
        return
    *others, last = rows
    widths = {len(row.cells) for row in others}
    lacks_cells = len(widths) == 1 and len(last.cells) < min(widths)
    decimals = re.split("[.,]", last.cells[-1], maxsplit=1)[1:]
    lacks_digits = len("".join(decimals)) < _printed_decimals(others)
    if lacks_cells or lacks_digits:
        raise InputError(
            f"it seems to be cut short: it ends within line {last.number}, which has fewer "
            f"{'cells' if lacks_cells else 'digits'} than the lines above. Export or copy it "
            "again; if it is whole, end it with a line break"
        )


def _printed_decimals(rows: Sequence[Row]) -> int:
    """The length after the decimal mark in the last column, if a program printed it, or else 0.

    People type a column with equal decimals too, and then end it with a plain 0.
    """

    def length(column: Sequence[str]) -> int:
        lengths = {len(found[1]) if found else 0 for found in map(_DECIMALS.fullmatch, column)}
        return lengths.pop() if len(lengths) == 1 else 0

    last, *others = map(length, zip(*(reversed(row.cells) for row in rows), strict=False))
    is_shared = last >= _SELDOM_TYPED and last in others and len(rows) > 3
    return last if last >= _NEVER_TYPED or is_shared else 0


def _cells(body: _Body, separator: str, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The line number of each row, and its `width` cells as text."""
    import pandas as pd  # only a study with a table pays for this import

    numbers = np.array(body.numbers)
    most = max(body.most, width)
    require_size(len(numbers), most)
    # NumPy's strings take half the memory of Python's, which exist for one chunk at a time.
    cells: np.ndarray = np.empty((len(numbers), most), np.dtypes.StringDType())
    count = 0
    try:
        for chunk in pd.read_csv(
            body.text,
            sep=r"\s+" if separator == SPACES else separator,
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
        raise InputError('a quotation mark (") in it is not closed; is it cut short?') from None
    body.text.close()
    cells = cells[:count]
    if len(cells) < len(numbers):  # some quoted cell runs over several lines
        heights = np.array([1 + "".join(row).count("\n") for row in cells])
        numbers = numbers[np.cumsum(heights) - heights]
    cells = without_side_notes(cells, width)
    _require_width(numbers, cells, separator, width)
    kept = (cells != "").any(axis=1) | (width == 1)
    require_size(kept.sum(), width)
    return numbers[kept], (cells if kept.all() else cells[kept])[:, :width]


def _require_width(numbers: np.ndarray, cells: np.ndarray, separator: str, width: int) -> None:
    """Refuses a row with more cells than the header.

    Between spaces it may not have fewer either, since a missing cell leaves no trace there, and
    would shift the rest of its row.
    """
    filled = cells != ""
    suspect = filled[:, width:].any(axis=1)
    if separator == SPACES:
        suspect |= filled.sum(axis=1) != width
    for row in np.flatnonzero(suspect):
        count = filled_width([cell.strip() for cell in cells[row]])
        if count <= width and separator != SPACES:
            continue
        hint = "; is a cell empty, or the file cut short?" if count < width else ""
        if separator == ",":
            hint = '; decimal commas need semicolons between the cells, or decimal = ","'
        raise InputError(
            f"line {numbers[row]} has {count} cell(s), and the header has {width}{hint}"
        )
