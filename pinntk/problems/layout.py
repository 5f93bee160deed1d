"""Where the rows of a text file start, and what separates their cells."""

import csv
import itertools
import re
from collections.abc import Sequence

from pinntk.errors import InputError
from pinntk.operators.columns import loosely
from pinntk.problems.cells import is_number, is_value

Line = tuple[int, str]

SPACES = " "
SEPARATORS = (",", ";", "\t", "|", SPACES)
# A remark's sign is followed by a space, unlike that of a spreadsheet's #N/A.
REMARK = re.compile(r"\s*[#%](?: |$)")
_SIGN = re.compile(r"^\s*[#%]+ *")
_PRINTED = re.compile(r"[.,](?:0$|\d{7})")  # as a program writes a float, unlike a person


def split(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == SPACES else line
    return [c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def with_header(
    lines: list[Line], coordinates: Sequence[str], separators: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Where the rows start, the separator and the headers.

    The header names a coordinate, and has a row of its own width below it. Titles above it are
    passed over, and it may be a remark itself, as numpy.savetxt writes it.
    """
    wanted, candidates = set(map(loosely, coordinates)), []
    for index, (_, line) in enumerate(lines):
        below = next((i for i in range(index + 1, len(lines)) if not REMARK.match(lines[i][1])), 0)
        bare = _SIGN.sub("", line)
        for rank, separator in enumerate(separators if bare.strip() else ()):
            headers = split(bare, separator)
            if wanted.isdisjoint(map(loosely, headers)):
                continue
            row = split(lines[below][1], separator) if below else []
            fits = filled_width(row) <= len(headers) <= len(row) and any(map(is_number, row))
            fits &= len(headers) > 1 or rank == 0
            if fits:
                order = (0, below, bare != line, -index, rank)
            else:
                order = (1, separator == SPACES, bare != line, index, -len(headers))
            candidates.append((order, rank, index, separator, headers))
    if not candidates:
        number, first = lines[0]
        raise InputError(
            f"no header names a coordinate ({', '.join(coordinates)}), and columns are matched by "
            f"name; line {number} is {first[:60]!r}. Add a header such as "
            f'{",".join(coordinates)}, or give names = [...] beside file = "..."'
        )
    *_, index, separator, headers = min(candidates)
    for number, line in lines[:index]:
        cells = split(line, separator)
        if len(cells) == len(headers) and all(map(is_number, cells)):
            raise InputError(f"line {number} has numbers above the header")
    return index + 1, separator, headers


def with_names(
    lines: list[Line], names: Sequence[str], coordinates: Sequence[str], separators: Sequence[str]
) -> tuple[int, str]:
    """Where the rows start, and the separator, in a file whose own header is absent or unused.

    A line with a value in it is passed over only if it is no whole row, and lies above a header.
    """
    texts = {index: text for index, (_, text) in enumerate(lines) if not REMARK.match(text)}
    separator = separator_of(list(texts.values()), len(names), separators)
    rows = {index: split(text, separator) for index, text in texts.items()}
    wanted, start, headed = set(map(loosely, coordinates)), None, set()
    for (index, cells), below in itertools.zip_longest(rows.items(), list(rows.values())[1:]):
        if _repeats(cells, below or [], names) or not any(map(is_value, cells)):
            if filled_width(cells) == len(names):
                start = None
                headed.add(lines[index][0] + 1)
            continue
        start = index if start is None else start
        point = [c for c, name in zip(cells, names, strict=False) if c and loosely(name) in wanted]
        if is_number(cells[0]) or (filled_width(cells) == len(names) and all(map(is_value, point))):
            break
    if start is None:
        raise InputError("it has no rows of numbers")
    number, text = lines[start]
    remark = split(_SIGN.sub("", lines[start - 1][1]), separator) if start else []
    labelled = number in headed or [*map(loosely, remark)] == [*map(loosely, names)]
    if not labelled and _numbers_columns(rows[start], [rows[i] for i in rows if i > start]):
        raise InputError(
            f"line {number}, {text[:60]!r}, could be a row, or the column numbers that pandas "
            "writes as a header. If it is a header, delete it, or save with "
            "to_csv(header=False, index=False); if it is a row, write its numbers with a decimal "
            "mark, as in 0.0, or add a header above it"
        )
    return start, separator


def separator_of(texts: Sequence[str], width: int, separators: Sequence[str]) -> str:
    """The one that makes most rows of numbers. A comma, which may be decimal, loses a tie."""

    def score(separator: str) -> tuple[int, int, int]:
        rows = [split(text, separator) for text in texts]
        rows = [row for row in rows if not any(cell.endswith(",") for cell in row[:1])]
        rows = [row for row in rows if any(map(is_value, row))]
        numeric = sum(all(map(is_number, filter(None, row))) for row in rows)
        return numeric, sum(filled_width(row) <= width <= len(row) for row in rows), len(rows)

    return max(sorted(separators, key=lambda s: (s == SPACES, s == ",")), key=score)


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


def filled_width(cells: Sequence[str]) -> int:
    return max((n for n, cell in enumerate(cells, 1) if cell), default=0)
