"""A sheet of an Excel workbook, .xlsx or .xlsm. Its macros are never run."""

import contextlib
import functools
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl

from pinntk.data.cells import is_value
from pinntk.data.columns import listed, require_size
from pinntk.data.formats.sheet import Sheet, find_layout, from_sheet
from pinntk.data.formats.source import Content, Source, read_as, require_bytes, require_unpacked
from pinntk.data.layout import HEAD, SIGN, Row, filled_width, without_side_notes
from pinntk.errors import InputError

Values = dict[str, Any]
"""The values of a sheet's formulas, by the name of the cell, such as B7."""

_SEPARATOR = "\t"  # between the cells in a row's text
_OF_A_COLUMN = re.compile(
    r"=(?:SUM|SUBTOTAL|AVERAGE|MEDIAN|STDEV[.A-Z]*)\((?:\d+,)?\$?([A-Z]+)\$?\d+:\$?\1\$?(\d+)\)"
)


def read(source: Source) -> Content:
    """The columns of the workbook's sheet that holds the table."""
    source.refuse("axes")
    with read_as("an .xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        require_unpacked(source.path)
        with _opened(source.path, values=False) as book:
            title = _title(book, source)
            stored = functools.cache(lambda: _stored_values(source.path, book[title]))
            rows = _padded(list(_rows(book[title], stored)))
    if not rows:
        raise InputError("it is empty")
    layout, is_export = find_layout({_SEPARATOR: rows[:HEAD]}, source)
    below = rows[layout.start :]
    body = [row for row in below if not row.is_remark]
    width = len(layout.headers)
    require_size(len(body), width)
    cells = np.array([row.text.split(_SEPARATOR) for row in body], np.dtypes.StringDType())
    if source.names is not None and (cells[:, width:] != "").any():
        raise InputError(f"it has {cells.shape[1]} columns, and `names` has {width}")
    cells = np.pad(cells, [(0, 0), (0, max(width - cells.shape[1], 0))], constant_values="")
    lines = np.array([row.number for row in body])
    table = without_side_notes(cells, filled_width(layout.headers))
    if table is not cells:
        is_row = (table != "").any(axis=1)
        lines, cells, width = lines[is_row], table[is_row], table.shape[1]
        require_size(len(cells), width)
    remarks = [row for row in below if row.is_remark]
    sheet = Sheet(layout.headers[:width], lines, cells[:, :width], rows[: layout.start], remarks)
    return from_sheet(sheet, source, is_export)


def _opened(path: Path, values: bool) -> Any:
    """The workbook with its formulas, or with the `values` that are stored for them."""
    return contextlib.closing(openpyxl.load_workbook(path, read_only=True, data_only=values))


def _stored_values(path: Path, formulas: Any) -> Values:
    """The values that the file holds for the formulas of a sheet."""
    values = {}
    with _opened(path, values=True) as book:
        sheet = book[formulas.title]
        sheet.reset_dimensions()
        for rows in zip(formulas.iter_rows(), sheet.iter_rows(), strict=True):
            for formula, cell in zip(*rows, strict=True):
                is_stored = cell.value is not None or cell.data_type != "n"  # as the text "" is
                if formula.data_type == "f" and is_stored:
                    values[formula.coordinate] = cell.value
    # A library that cannot compute formulas stores 0 for each, and asks Excel to on opening.
    if all(value == 0 for value in values.values()):
        with zipfile.ZipFile(path) as archive:
            books = [name for name in archive.namelist() if name.endswith("/workbook.xml")]
            if any(b'fullCalcOnLoad="1"' in archive.read(name) for name in books):
                return {}
    return values


def _title(book: Any, source: Source) -> str:
    """The sheet that the study names, or else the only one that holds a table."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if source.sheet is not None:
        if source.sheet not in sheets:
            raise InputError(f"there is no sheet {source.sheet!r}; it has {listed(sheets)}")
        return source.sheet
    heads = {title: list(itertools.islice(_rows(sheet), HEAD)) for title, sheet in sheets.items()}
    filled = [title for title, head in heads.items() if head]
    if len(filled) <= 1:
        return (filled or list(sheets))[0]
    tables = [title for title in filled if _holds_a_table(_padded(heads[title]), source)]
    # With none, the sheet that has numbers gives the message that says what it lacks.
    tables = tables or [title for title in filled if _has_rows_of_numbers(heads[title])] or filled
    if len(tables) > 1:
        raise InputError(
            f'it has the sheets {listed(tables)}; choose one, with sheet = "{tables[0]}" beside '
            'file = "..."'
        )
    return tables[0]


def _holds_a_table(head: list[Row], source: Source) -> bool:
    if source.names is not None:
        return _has_rows_of_numbers(head)
    try:
        layout, _ = find_layout({_SEPARATOR: head}, source)
    except InputError:
        return False
    return layout.fits


def _has_rows_of_numbers(head: list[Row]) -> bool:
    """Whether a sheet has rows of numbers. One of notes has at most a number beside a name."""
    counts = [(sum(map(is_value, row.cells)), sum(map(bool, row.cells))) for row in head]
    return any(numbers > 1 or numbers == filled for numbers, filled in counts)


def _rows(sheet: Any, stored: Callable[[], Values] = dict) -> Iterator[Row]:
    """The rows that are not blank. The `stored` values are asked for only if there is a formula."""
    sheet.reset_dimensions()  # some programs state them wrongly
    size = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        require_size(number, 1)
        found = [_result(cell, stored()) if cell.data_type == "f" else cell.value for cell in row]
        cells = ["" if value is None else " ".join(str(value).split()) for value in found]
        if any(cells):
            cells = cells[: filled_width(cells)]
            size += sum(map(len, cells))
            require_bytes(size)  # many cells may share one long text
            yield Row(number, _SEPARATOR.join(cells), [SIGN.sub("", cells[0]), *cells[1:]])


def _result(cell: Any, stored: Values) -> Any:
    """What a formula's cell holds: its value, or else text that no column of numbers takes."""
    formula = str(getattr(cell.value, "text", cell.value))
    total = _OF_A_COLUMN.fullmatch(formula)
    if total and total[1] == cell.column_letter and int(total[2]) < cell.row:
        return f"a total of the rows above, {formula}"
    return stored.get(cell.coordinate, formula)


def _padded(rows: list[Row]) -> list[Row]:
    """The rows at one width, since a sheet's cells cannot slip as those of a text file can."""
    width = max((len(row.cells) for row in rows), default=1)
    require_size(max(len(rows), 1), width)
    gaps = ((row, width - len(row.cells)) for row in rows)
    return [Row(r.number, r.text + _SEPARATOR * gap, r.cells + [""] * gap) for r, gap in gaps]
