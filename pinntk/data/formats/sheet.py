"""From the cells of a text file or of a workbook's sheet to named columns of numbers."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinntk.data import misnamed, units
from pinntk.data.cells import as_numbers, has_decimal_commas, is_number, is_value, unit_after
from pinntk.data.columns import named_columns
from pinntk.data.formats import comsol
from pinntk.data.formats.source import Content, Source, with_gaps
from pinntk.data.layout import Layout, Readings, Row, filled_width, with_header, with_names
from pinntk.data.totals import require_no_summary_rows, require_no_unlabelled_total
from pinntk.errors import InputError
from pinntk.operators.columns import loosely, matched_beside

_NUMBER = r"[+-]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][+-]?\d+)?"
_SERIAL_NUMBER = re.compile(r"\d+[A-Za-z]?")


class Sheet(NamedTuple):
    """A table of text cells, with the line number of each row and the lines around them.

    `above` are the lines down to the header, and `remarks` those that stand among the rows.
    """

    headers: list[str]
    lines: np.ndarray
    cells: np.ndarray
    above: Sequence[Row]
    remarks: Sequence[Row]


def find_layout(readings: Readings, source: Source) -> tuple[Layout, bool]:
    """A table's layout, and whether it is an export of COMSOL's."""
    if export := comsol.layout(readings, source):
        return export, True
    source.refuse("parameters")
    if source.names is None:
        return with_header(readings, source.marks), False
    return with_names(readings, source.names, source.marks), False


def from_sheet(sheet: Sheet, source: Source, is_export: bool) -> Content:
    """The columns of a sheet, under the study's names for them."""
    comsol.require_whole(sheet.above, sheet.cells)
    if is_export:
        content = _from_export(sheet, source)
        return content._replace(units=comsol.renamed_units(sheet.headers, source) or None)
    _require_no_hidden_rows(sheet, source)
    headers = source.renamed(sheet.headers)
    cells = sheet.cells
    if source.use.all_coordinates:
        for name, value in _stated_coordinates(sheet, headers, source).items():
            headers = [*headers, name]
            cells = np.column_stack([cells, np.full(len(cells), value, cells.dtype)])
    content = _content(headers, sheet.lines, cells, source.decimal)
    return content._replace(units=_units(sheet, headers) or None)


def _units(sheet: Sheet, headers: Sequence[str]) -> dict[str, str]:
    """The units that `headers` do not show: after the numbers, or in a row above them.

    That row is one of units, or is the file's own header, which `names` or `rename` has replaced.
    """
    width = len(sheet.headers)
    labels = [row.cells for row in sheet.above[-4:] if filled_width(row.cells) <= width]
    labels = [cells for cells in labels if len(cells) >= width]
    unit_rows = [cells for cells in labels if cells[:width] != sheet.headers and _has_units(cells)]
    found = {}
    for column, header in enumerate(headers[:width]):
        stated = [
            unit_after(sheet.cells[0, column]),
            *(units.in_cell(cells[column]) for cells in reversed(unit_rows)),
            units.in_header(sheet.headers[column]),
            *(units.in_header(cells[column]) for cells in reversed(labels)),
        ]
        unit = next(filter(None, stated), None)
        if unit and not units.in_header(header):
            found[header] = unit
    return found


def _has_units(cells: Sequence[str]) -> bool:
    """Whether a line is a row of units. One letter, such as the y of x,y,u, may be a name."""
    known = [cell for cell in cells if cell and units.states_a_unit(cell)]
    return len(known) == sum(map(bool, cells)) or any(len(cell) > 1 for cell in known)


def _from_export(sheet: Sheet, source: Source) -> Content:
    headers, lines, cells, faults = comsol.rows(sheet.headers, sheet.lines, sheet.cells, source)
    content = _content(headers, lines, cells, source.decimal)
    gaps = {}
    for header, column in zip(headers, cells.T, strict=True):
        if isinstance(content.columns.get(header), str) and headers.count(header) == 1:
            missing = column == comsol.OUTSIDE
            if found := with_gaps(as_numbers(column[~missing], str, source.decimal), missing):
                gaps[header] = found
    return Content(content.columns | faults, content.commas, gaps or None)


def _content(
    headers: Sequence[str], lines: np.ndarray, cells: np.ndarray, decimal: str | None
) -> Content:
    """The columns of numbers. If some have decimal commas, the others are read both ways."""

    def place(row: int) -> str:
        return f"line {lines[row]}"

    alone = [as_numbers(column, place, decimal) for column in cells.T]
    is_text = [isinstance(column, str) for column in alone]
    require_no_summary_rows(list(itertools.compress(cells.T, is_text)), list(cells.T), place)
    shows_commas = [
        decimal is None and text and has_decimal_commas(column)
        for text, column in zip(is_text, cells.T, strict=True)
    ]
    own = named_columns(zip(headers, alone, strict=True))
    require_no_unlabelled_total(own.values(), place)
    shown_by = [header for header in itertools.compress(headers, shows_commas) if header in own]
    if not shown_by:
        return Content(own)
    columns = named_columns(zip(headers, (as_numbers(c, place, ",") for c in cells.T), strict=True))
    require_no_unlabelled_total(columns.values(), place)
    otherwise = {h: own[h] for h in own if h not in shown_by and own[h] != columns[h]}
    return Content(columns, {"shown_by": shown_by, "otherwise": otherwise} if otherwise else None)


def _stated_coordinates(sheet: Sheet, headers: Sequence[str], source: Source) -> dict[str, str]:
    """The coordinates that have no column, but one value above the header, as in `t = 0.5`."""
    names = [*source.coordinates, *source.use.names]
    try:
        found = matched_beside(source.use.fields, names, list(filter(None, headers)))
    except InputError:  # two columns fit one name, which is refused if it is used
        return {}
    stated = {}
    for name in source.coordinates:
        if name in found or misnamed.by_name(headers, [name]):
            continue
        spelling = f"(?:{name}|t|[Tt]ime)" if misnamed.is_time(name) else re.escape(name)
        statement = re.compile(
            rf'[#%\s"]*{spelling}(?: ?[(\[].*[)\]])?["\s]*[,;:=|\s]["\s]*({_NUMBER})'
            r'(?: ?[^\W\d]+)?[,;|"\s]*'
        )
        # Such as "# solution at t = 0.5" and "# t = 0.5, Re = 100".
        within = re.compile(rf"(?:^[#%\s]*|[,;] +|\bat ){spelling} ?= ?({_NUMBER})(?![\d.]|-\d)")
        above = _values_in(sheet.above, statement, within)
        between = _values_in(sheet.remarks, statement, within)
        if len(above | between) > 1 and between:
            raise InputError(
                f"there is no column {name!r}, and its rows come in blocks, each under its own "
                f"value of {name}; add a column with those values"
            )
        if len(above) == 1:
            stated[name] = above.pop()
    return stated


def _values_in(rows: Sequence[Row], whole: re.Pattern[str], within: re.Pattern[str]) -> set[str]:
    """The numbers that `rows` state, each as a `whole` line or else `within` one."""
    values: set[str] = set()
    for row in rows:
        found = whole.fullmatch(row.text)
        values.update([found[1]] if found else within.findall(row.text))
    return values


def _require_no_hidden_rows(sheet: Sheet, source: Source) -> None:
    """Refuses a remark that may be a row whose label begins with the remark's sign, as `# 1` does.

    A row that was commented out differs: it starts with a number, or with a label like the others.
    """
    marks = set(map(loosely, source.marks))
    axes = [column for column, header in enumerate(sheet.headers) if loosely(header) in marks]
    if 0 in axes or not axes:
        return
    forms = {_form(label) for label in sheet.cells[:1000, 0].tolist()}
    above = [row for row in sheet.above if row.is_remark and source.names is not None]
    for row in [*above, *sheet.remarks]:
        is_whole = max(axes) < filled_width(row.cells) <= len(sheet.headers) <= len(row.cells)
        if not (is_whole and all(is_number(row.cells[column]) for column in axes)):
            continue
        label = row.cells[0]
        is_unlike = not is_value(label) and _form(label) not in forms and row not in above
        if _SERIAL_NUMBER.fullmatch(label) or is_unlike:
            sign = row.text.strip()[0]
            raise InputError(
                f"line {row.number} starts with {f'{sign} {label}'.strip()[:40]!r}, so it could be "
                "a remark, or a row with that label. If it is a row, remove the space after the "
                f"{sign}, or the {sign} itself; if not, delete the line"
            )


def _form(label: str) -> str:
    """The pattern of a label, which labels of one kind share, as B7 and C12 do."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", label.strip()))
