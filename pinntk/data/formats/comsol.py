"""COMSOL's export in its spreadsheet layout: `%` lines, of which the last names the columns.

A header such as `u (m/s) @ t=0.1, Re=100` is an expression, its unit, and the values of parameters.
"""

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np

from pinntk.data import units
from pinntk.data.cells import is_number, number_in
from pinntk.data.columns import listed, require_size
from pinntk.data.formats.source import Source
from pinntk.data.layout import SPACES, Layout, Readings, Row, filled_width, split
from pinntk.data.misnamed import is_time
from pinntk.errors import InputError
from pinntk.operators.columns import loosely, matched

OUTSIDE = "NaN"  # an expression's value at a point outside its domain

_TIMES = ("t", "Time", "time")

Setting = dict[str, str]

_NAME = r"[^\s=,;:@]+"
_AT = re.compile(rf"\s+@\s+(?:\d+:\s*)?(?={_NAME}=)")
_NEXT = re.compile(rf"[,;]\s*(?={_NAME}=)")
_HEADER = re.compile(rf"\S+(?: \(\S*\))?(?:{_AT.pattern}\S+(?:(?<=[,;]) {_NAME}=\S+)*)?")
_TIME_UNIT = re.compile(r"(=\S*\d) ([mµμun]?s|min|h|d)\b")
_UNIT = re.compile(r"\S \(\S*\)")
_VERSION = re.compile(r"%\s*Version\W+COMSOL")
_NODES = re.compile(r"%\s*Nodes\W+(\d+)\W*$")
_SIGN = re.compile(r'^\s*("?)\s*%\s*')


def layout(readings: Readings, source: Source) -> Layout | None:
    """The layout of the table if it is an export of COMSOL's, and otherwise None."""
    found = _first_row(readings)
    if found is None:
        return None
    start, separator = found
    lines = readings[separator]
    own = [line for line in lines[:start] if _SIGN.match(line.text)]
    if not own:
        return None
    text = _SIGN.sub(r"\1", own[-1].text)
    signed = any(_VERSION.search(line.text) for line in own)
    if not (signed or _AT.search(text) or (separator == SPACES and _UNIT.search(text))):
        return None
    if signed and text.strip() in ("Grid", "Coordinates"):
        raise InputError('export it from COMSOL with the data format "Spreadsheet"')
    if source.names is not None:
        return Layout(start, separator, [name.strip() for name in source.names])
    width = filled_width(lines[start].cells)
    headers = _headers(text, separator, width)
    if len(headers) == width and {*map(loosely, source.marks)} & {*map(loosely, headers)}:
        return Layout(start, separator, headers)
    if not signed or own[-1] != lines[start - 1]:  # the header may be a line of the user's own
        return None
    cause = f'the rows have {width}; give names = [...] beside file = "..."'
    if len(headers) == width:
        cause = (
            f"none is a coordinate ({', '.join(source.coordinates)}); give rename = "
            f'{{{headers[0]} = "{source.coordinates[0]}"}} beside file = "..."'
        )
    raise InputError(f"line {own[-1].number} names the columns {listed(headers)}, and {cause}")


def _first_row(readings: Readings) -> tuple[int, str] | None:
    """The index of the first line that starts with numbers, and the separator between them."""
    # A comma may be decimal, so it separates only where nothing else makes a row of numbers.
    separators = sorted(readings, key=lambda separator: separator == ",")
    for index, splits in enumerate(zip(*(readings[s] for s in separators), strict=True)):
        if splits[0].text.lstrip()[:1] in "#%":
            continue
        by_separator = dict(zip(separators, splits, strict=True))
        counts = {
            s: len(list(itertools.takewhile(_is_cell, r.cells))) for s, r in by_separator.items()
        }
        several = [s for s in separators if counts[s] > 1]
        single = [s for s in separators if counts[s] == filled_width(by_separator[s].cells) == 1]
        if several or single:
            return index, (several or single)[0]
    return None


def require_whole(above: Sequence[Row], cells: np.ndarray) -> None:
    """Refuses an export that has fewer whole rows than its line `% Nodes` states."""
    whole = len(cells) if cells[-1, -1] else len(cells) - 1
    for row in above:
        nodes = _NODES.search(row.text)
        if nodes and whole < int(nodes[1]):
            raise InputError(
                f"it is cut short: line {row.number} states {int(nodes[1]):,} nodes (% Nodes), and "
                f"it has {whole:,} rows. Export or copy it again; if you removed rows yourself, "
                "correct that line"
            )


def _is_cell(cell: str) -> bool:
    return is_number(cell) or bool(re.fullmatch(r"[\d.E+-]+i", cell))


def _headers(text: str, separator: str, width: int) -> list[str]:
    if separator == SPACES:  # headers are padded to one width, and a long one gets a single space
        padded = re.split(r"\s{2,}", text.strip())
        if len(padded) == width:
            return padded
        found = _HEADER.findall(text)
        return found if len(found) == width else _HEADER.findall(_TIME_UNIT.sub(r"\1[\2]", text))
    headers: list[str] = []
    for cell in filter(None, split(text, separator)):
        if headers and _AT.search(headers[-1]) and re.match(rf"{_NAME}=", cell):
            headers[-1] += f", {cell}"
        else:
            headers.append(cell)
    return headers


def rows(
    headers: Sequence[str], lines: np.ndarray, cells: np.ndarray, source: Source
) -> tuple[list[str], np.ndarray, np.ndarray, dict[str, str]]:
    """An export in long form: its headers, line numbers, cells, and the faults of columns.

    Each point gets a row at each time, or at each value of any parameter that is a coordinate. A
    study that asks for a column by its whole header gets the columns as they stand.
    """
    whole = bool(_AT.search(source.column or ""))
    parsed = [(header, {}) if whole else _parsed(header) for header in headers]
    own = [name for expression, setting in parsed for name in (expression, *setting)]
    new = dict(zip(own, source.renamed(own), strict=True))
    new |= _time_parameter(parsed, new, source)
    settings = [{new[name]: value for name, value in at.items()} for _, at in parsed]
    kept = _chosen(settings, source)
    timed = [x for x in source.coordinates if any(x in settings[column] for column in kept)]
    for x in timed:
        _require_one_unit(x, [settings[column][x] for column in kept if x in settings[column]])
    by_expression: dict[str, list[int]] = {}
    for column in kept:
        by_expression.setdefault(new[parsed[column][0]], []).append(column)

    def time(column: int) -> tuple[str, ...]:
        return tuple(settings[column].get(x, "") for x in timed)

    times = list(dict.fromkeys(filter(any, map(time, kept)))) or [()]
    places, faults = {}, {}
    for expression, columns in by_expression.items():
        at = {time(column): column for column in columns}
        if len(at) < len(columns):
            faults[expression] = _several([settings[column] for column in columns], timed)
        elif not any(map(any, at)):
            places[expression] = columns * len(times)
        elif set(at) == set(times):
            places[expression] = [at[each] for each in times]
        else:
            faults[expression] = f"the file has it at only some values of {', '.join(timed)}"
    require_size(len(cells) * len(times), len(places) + len(timed))
    parts = [cells[:, columns].ravel() for columns in places.values()]
    for values in zip(*times, strict=True):
        parts.append(np.tile(np.array([*map(_bare, values)], cells.dtype), len(cells)))
    names = [*places, *timed]
    table = np.column_stack(parts)
    marks = {*map(loosely, source.coordinates)}
    outside = table == OUTSIDE
    valued = [loosely(name) not in marks for name in names] | outside.any(axis=0)
    inside = ~(outside[:, valued].all(axis=1) & valued.any())
    if not inside.any():
        raise InputError(f"every value in it is {OUTSIDE}")
    return names, np.repeat(lines, len(times))[inside], table[inside], faults


def renamed_units(headers: Sequence[str], source: Source) -> dict[str, str]:
    """The unit of each expression whose header `rename` replaces, under its new name."""
    expressions = list(dict.fromkeys(_parsed(header)[0] for header in headers))
    rename = source.rename or {}
    found = {rename[old]: units.in_header(own) for old, own in matched(rename, expressions).items()}
    return {name: unit for name, unit in found.items() if unit}


def _time_parameter(
    parsed: Sequence[tuple[str, Setting]], new: dict[str, str], source: Source
) -> dict[str, str]:
    """The renaming of COMSOL's `t` or `Time` to the study's time, if nothing has that name.

    One time alone is left as a parameter where a function of space may be meant.
    """
    lacking = [x for x in source.coordinates if is_time(x) and x not in new.values()]
    times = {(name, at[name]) for _, at in parsed for name in at if new[name] in _TIMES}
    names = {name for name, _ in times} - set(source.parameters or ())
    if len(names) == 1 and lacking and (len(times) > 1 or source.use.all_coordinates):
        return {names.pop(): lacking[0]}
    return {}


def _require_one_unit(name: str, values: Sequence[str]) -> None:
    """Refuses a coordinate whose values are in several units. Zero is the same in all."""
    by_unit = {
        value.removeprefix(_bare(value)).strip(" []"): value
        for value in reversed(values)
        if number_in(_bare(value)) != 0
    }
    if len(by_unit) > 1:
        raise InputError(
            f"its values of {name} are in different units, as in {listed(by_unit.values())}, and "
            "units are not converted; export them in one unit"
        )


def _parsed(header: str) -> tuple[str, Setting]:
    """The expression in a header, and the values of the parameters after its `@`."""
    expression, *rest = _AT.split(header, maxsplit=1)
    pairs = (part.partition("=") for text in rest for part in _NEXT.split(text))
    return expression, {name: value.strip() for name, _, value in pairs}


def _bare(value: str) -> str:
    """A parameter's value without its unit."""
    return re.split(r"[\s\[]", value)[0]


def _chosen(settings: Sequence[Setting], source: Source) -> list[int]:
    """The columns that are at the values of `parameters`, or that do not depend on them."""
    kept = list(range(len(settings)))
    for name, wanted in (source.parameters or {}).items():
        values = [settings[c][name] for c in kept if name in settings[c]]
        if not values:
            known = dict.fromkeys(name for setting in settings for name in setting)
            raise InputError(f"parameters: it has no {name!r}; it has {listed(known) or 'none'}")
        fitting = {value for value in values if _same(value, wanted)}
        if not fitting:
            raise InputError(
                f"parameters: it has no {name} = {wanted}, only {listed(dict.fromkeys(values))}"
            )
        kept = [c for c in kept if name not in settings[c] or settings[c][name] in fitting]
    return kept


def _same(value: str, wanted: float | str) -> bool:
    number = _bare(value)
    if isinstance(wanted, str) or not is_number(number):
        return value == wanted
    try:
        return math.isclose(float(number), wanted, rel_tol=1e-9)
    except ValueError:
        return False


def _several(settings: Sequence[Setting], timed: Sequence[str]) -> str:
    """Why an expression has more than one column at one time."""
    for name in dict.fromkeys(name for setting in settings for name in setting):
        values = list(dict.fromkeys(setting[name] for setting in settings if name in setting))
        if values[1:] and name not in timed:
            first = _bare(values[0]) if is_number(_bare(values[0])) else f'"{values[0]}"'
            return (
                f"it is given at {len(values)} values of {name} ({listed(values)}); choose one, "
                f'with parameters = {{{name} = {first}}} beside file = "..."'
            )
    return "this header is a duplicate; rename or drop one"
