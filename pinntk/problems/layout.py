"""Where the rows of a text file start, and what separates their cells."""

import csv
import re
from collections.abc import Sequence

from pinntk.errors import InputError
from pinntk.operators.columns import loosely
from pinntk.problems.cells import is_number

Line = tuple[int, str]

SPACES = " "
SEPARATORS = (",", ";", "\t", "|", SPACES)
# A remark's sign is followed by a space, unlike that of a spreadsheet's #N/A.
REMARK = re.compile(r"\s*[#%](?: |$)")


def _split(line: str, separator: str) -> list[str]:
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
        bare = re.sub(r"^\s*[#%]+ *", "", line)
        for rank, separator in enumerate(separators if bare.strip() else ()):
            headers = _split(bare, separator)
            if wanted.isdisjoint(map(loosely, headers)):
                continue
            row = _split(lines[below][1], separator) if below else []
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
        cells = _split(line, separator)
        if len(cells) == len(headers) and all(map(is_number, cells)):
            raise InputError(f"line {number} has numbers above the header")
    return index + 1, separator, headers


def with_names(lines: list[Line], width: int, separators: Sequence[str]) -> tuple[int, str]:
    """Where the rows start, and the separator, in a file whose own header is absent or unused."""
    for index, (_, line) in enumerate(lines):
        splits = {separator: _split(line, separator) for separator in separators}
        if not REMARK.match(line) and any(
            cells and is_number(cells[0]) for cells in splits.values()
        ):
            fitting = (s for s, cells in splits.items() if filled_width(cells) == width)
            return index, next(fitting, max(splits, key=lambda s: len(splits[s])))
    raise InputError("it has no rows of numbers")


def filled_width(cells: Sequence[str]) -> int:
    return max((n for n, cell in enumerate(cells, 1) if cell), default=0)
