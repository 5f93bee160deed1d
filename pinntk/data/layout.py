"""Where the rows of a table start, what separates their cells, and what its columns are called."""

import csv
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinntk.data.cells import is_number, is_value
from pinntk.data.units import is_unit, states_a_unit
from pinntk.errors import InputError
from pinntk.operators.columns import loosely

SPACES = " "
SEPARATORS = (",", ";", "\t", "|", SPACES)
HEAD = 200  # lines among which the header is sought

# A remark's sign is followed by a space, unlike that of a spreadsheet's #N/A.
REMARK = re.compile(r"\s*[#%](?: |$)")
SIGN = re.compile(r"^\s*[#%]+ *")
_BRACKETS = re.compile(r"(?<!\S)[(\[][^()\[\]]*[)\]](?!\S)")
_PRINTED = re.compile(r"[.,](?:0$|\d{7})")  # as a program writes a float, unlike a person
_MOST_LABEL_ROWS = 3  # under a header, as for long names, units and comments


class Row(NamedTuple):
    """A line's number, its text, and its cells without any leading `#` or `%`."""

    number: int
    text: str
    cells: list[str]

    @classmethod
    def of(cls, number: int, text: str, separator: str) -> "Row":
        return cls(number, text, split(SIGN.sub("", text), separator))

    @property
    def is_remark(self) -> bool:
        return bool(REMARK.match(self.text))


Readings = Mapping[str, Sequence[Row]]
"""The first lines of a table, as each of the possible separators divides them."""


class Layout(NamedTuple):
    """Where a table's rows `start` among the lines, its separator, and its headers.

    It `fits` if a row of numbers follows the header.
    """

    start: int
    separator: str
    headers: list[str]
    fits: bool = True


def split(line: str, separator: str) -> list[str]:
    """A line's cells. Between spaces, a unit in brackets such as `(W m-2)` is one cell."""
    if separator == SPACES:
        line = " ".join(line.split())
        if '"' not in line:
            line = _BRACKETS.sub(r'"\g<0>"', line)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def without_side_notes(cells: np.ndarray, width: int) -> np.ndarray:
    """The `cells` of a table of this `width`, without what stands beyond an empty column."""
    if cells.shape[1] > width and (cells[:, width] == "").all():
        return cells[:, :width]
    return cells


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    return max((n for n, cell in enumerate(cells, 1) if cell), default=0)


def with_header(readings: Readings, coordinates: Sequence[str]) -> Layout:
    """The layout of a table whose header names one of the `coordinates`.

    The header has a row of its own width below it, perhaps after a row of units. Titles above it
    are passed over, and it may be a remark itself, as numpy.savetxt writes it.
    """
    wanted = set(map(loosely, coordinates))
    candidates = [
        _candidate(readings, separator, index, wanted)
        for separator, rows in readings.items()
        for index, row in enumerate(rows)
        if not wanted.isdisjoint(map(loosely, row.cells))
    ]
    if not candidates:
        first = next(iter(readings.values()))[0]
        raise InputError(
            f"no header names a coordinate ({', '.join(coordinates)}), and columns are matched by "
            f"name; line {first.number} is {first.text[:60]!r}. Add a header such as "
            f'{",".join(coordinates)}, or give names = [...] beside file = "..."'
        )
    _, index, layout = min(candidates, key=lambda candidate: candidate[0])
    for row in readings[layout.separator][:index]:
        is_whole = len(row.cells) == len(layout.headers) and all(map(is_number, row.cells))
        if is_whole and not SIGN.match(row.text):
            raise InputError(f"line {row.number} has numbers above the header")
    return layout


def _candidate(
    readings: Readings, separator: str, index: int, wanted: set[str]
) -> tuple[tuple[int, ...], int, Layout]:
    """A sort key, `index` and the layout, if that line is the header. The likeliest is least."""
    rows = readings[separator]
    headers = rows[index].cells
    if separator == SPACES:
        headers = _with_units_joined(headers)
    axes = [column for column, header in enumerate(headers) if loosely(header) in wanted]
    below = [i for i in range(index + 1, len(rows)) if not rows[i].is_remark]
    labels = _label_rows([rows[i].cells for i in below[: _MOST_LABEL_ROWS + 1]], axes)
    start = below[labels - 1] + 1 if labels else index + 1
    first = rows[below[labels]].cells if below else []
    is_signed = bool(SIGN.match(rows[index].text))
    # One column looks the same under every separator, so only the first is tried for it.
    is_single = len(headers) == 1
    is_repeat = is_single and separator != next(iter(readings))
    if is_repeat or not _is_row(first, len(headers), axes):
        # Among headers that do not fit, the one with the most telling message comes first.
        order: tuple[int, ...] = (1, separator == SPACES, is_signed, index, -len(headers))
        return order, index, Layout(start, separator, headers, fits=False)
    has_numbers = any(map(is_number, headers))
    are_units = all(map(states_a_unit, headers))
    order = (0, below[labels], has_numbers, is_signed, -len(axes), are_units, -index)
    return order, index, Layout(start, separator, headers)


def _is_row(cells: Sequence[str], width: int, axes: Sequence[int]) -> bool:
    """Whether `cells` are numbers under a header of this `width`, with coordinates at `axes`."""
    if not 0 < filled_width(cells) <= width <= len(cells):
        return False
    if not any(is_value(cells[column]) or not cells[column] for column in axes):
        return False
    return any(map(is_number, cells)) or (width > 1 and all(is_value(cells[c]) for c in axes))


def _with_units_joined(cells: Sequence[str]) -> list[str]:
    """The headers of a line that spaces divide, in which `x (m)` is one header."""
    headers: list[str] = []
    for cell in cells:
        if headers and re.fullmatch(r"\(.*\)|\[.*\]", cell):
            headers[-1] += f" {cell}"
        else:
            headers.append(cell)
    return headers


def _label_rows(rows: Sequence[Sequence[str]], axes: Sequence[int]) -> int:
    """How many of the `rows` under a header describe its columns. One of them must give units."""
    count = next((n for n, cells in enumerate(rows) if not _is_label_row(cells)), 0)
    return count if any(_gives_units(cells, axes) for cells in rows[:count]) else 0


def _is_label_row(cells: Sequence[str]) -> bool:
    """Whether a row has no numbers, other than 1 as a unit beside a proper unit."""
    others = [cell for cell in cells if not states_a_unit(cell)]
    if any(is_value(cell) or re.search(r"(?<![\w^])\d", cell) for cell in others):
        return False
    return "1" not in cells or any(is_unit(cell.strip("[]()")) for cell in cells[1:] or cells)


def _gives_units(cells: Sequence[str], axes: Sequence[int]) -> bool:
    of_axes = [cells[column] for column in axes if column < len(cells)]
    return all(map(states_a_unit, of_axes)) and any(map(states_a_unit, filter(None, cells)))


def with_names(readings: Readings, names: Sequence[str], coordinates: Sequence[str]) -> Layout:
    """The layout of a table whose own header is absent or unused.

    A line with a value in it is passed over only if it is no whole row, and lies above a header.
    """
    separator = _separator_of(readings, len(names))
    lines = readings[separator]
    rows = {index: row.cells for index, row in enumerate(lines) if not row.is_remark}
    wanted = set(map(loosely, coordinates))
    start = None
    headed = set()  # the numbers of the lines that have a header right above them
    for (index, cells), below in itertools.zip_longest(rows.items(), list(rows.values())[1:]):
        if _repeats(cells, below or [], names) or not any(map(is_value, cells)):
            if filled_width(cells) == len(names):
                start = None
                headed.add(lines[index].number + 1)
            continue
        start = index if start is None else start
        point = [c for c, name in zip(cells, names, strict=False) if c and loosely(name) in wanted]
        if is_number(cells[0]) or (filled_width(cells) == len(names) and all(map(is_value, point))):
            break
    if start is None:
        raise InputError("it has no rows of numbers")
    first = lines[start]
    above = lines[start - 1].cells if start else []
    labelled = first.number in headed or [*map(loosely, above)] == [*map(loosely, names)]
    if not labelled and _numbers_columns(first.cells, [rows[i] for i in rows if i > start]):
        raise InputError(
            f"line {first.number}, {first.text[:60]!r}, could be a row, or the column numbers that "
            "pandas writes as a header. If it is a header, delete it, or save with "
            "to_csv(header=False, index=False); if it is a row, write its numbers with a decimal "
            "mark, as in 0.0, or add a header above it"
        )
    return Layout(start, separator, [name.strip() for name in names])


def _separator_of(readings: Readings, width: int) -> str:
    """The separator that makes most rows of numbers. A comma, which may be decimal, loses ties."""

    def score(separator: str) -> tuple[int, int, int]:
        rows = [row.cells for row in readings[separator] if not row.is_remark]
        rows = [row for row in rows if not any(cell.endswith(",") for cell in row[:1])]
        rows = [row for row in rows if any(map(is_value, row))]
        numeric = sum(all(map(is_number, filter(None, row))) for row in rows)
        return numeric, sum(filled_width(row) <= width <= len(row) for row in rows), len(rows)

    return max(sorted(readings, key=lambda s: (s == SPACES, s == ",")), key=score)


def _repeats(cells: Sequence[str], below: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a line has a column's own name above a number, as the header `x,300` has."""
    columns = zip(cells, below, names, strict=False)
    return any(loosely(c) == loosely(name) and is_number(under) for c, under, name in columns)


def _numbers_columns(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a line counts 0, 1, 2, or has a few small integers above rows of printed floats."""
    labels = list(filter(is_number, cells))
    if labels in ([str(n) for n in range(len(labels) or 1)], [",0"]):
        return True
    values = [v for row in below for c, v in zip(cells, row, strict=False) if is_number(c)]
    small = len(set(labels)) == len(labels) and all(re.fullmatch(r"1?\d", c) for c in labels)
    return small and not any(map(str.isdigit, values)) and any(map(_PRINTED.search, values))
