"""A sheet of an .xlsx workbook. Its rows are read as the lines of a text file are."""

import contextlib
import csv
import io
import warnings
from collections.abc import Iterator
from typing import Any

import openpyxl

from pinntk.errors import InputError
from pinntk.problems.formats.source import Content, Source, read_as, require_bytes, require_unpacked
from pinntk.problems.formats.text import from_text
from pinntk.problems.layout import filled_width
from pinntk.problems.reading import listed, require_size


def read(source: Source) -> Content:
    source.refuse("axes")
    with read_as("an .xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        require_unpacked(source.path)
        book = openpyxl.load_workbook(source.path, read_only=True, data_only=True)
        with contextlib.closing(book):
            text = _as_text(_sheet(book, source.sheet))
    return from_text(text, source, "\t")


def _sheet(book: Any, name: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is not None:
        if name not in sheets:
            raise InputError(f"there is no sheet {name!r}; it has {listed(sheets)}")
        return sheets[name]
    filled = [title for title, sheet in sheets.items() if next(_rows(sheet), None)]
    if not filled:
        raise InputError("it is empty")
    if filled[1:]:
        raise InputError(
            f'it has the sheets {listed(filled)}; choose one, with sheet = "{filled[0]}" beside '
            'file = "..."'
        )
    return sheets[filled[0]]


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """Those that are not blank, each with its number."""
    sheet.reset_dimensions()  # some programs state them wrongly
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        require_size(number, 1)
        cells = ["" if value is None else " ".join(str(value).split()) for value in row]
        if any(cells):
            yield number, cells[: filled_width(cells)]


def _as_text(sheet: Any) -> str:
    rows, width, size = {}, 0, 0
    for number, cells in _rows(sheet):
        rows[number], width = cells, max(width, len(cells))
        require_size(len(rows), width)
        require_bytes(size := size + sum(map(len, cells)))  # many cells may share one long text
    text = io.StringIO()
    lines = (rows.get(number, []) for number in range(1, max(rows, default=0) + 1))
    padded = (cells and cells + [""] * (width - len(cells)) for cells in lines)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(padded)
    return text.getvalue()
