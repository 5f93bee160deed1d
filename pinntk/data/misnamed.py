"""Columns that hold a coordinate under another name, as `time` may hold `t`.

A table is a function of the coordinates that it has columns for, so such a column would silently
make it a function of too few. The column is known by its name, or by its numbers.
"""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pinntk.operators.columns import as_name, loosely
from pinntk.util.sampling import sample

_AXES = {"x": "0", "y": "1", "z": "2"}  # as ParaView numbers them
_SUFFIX = r"(?:[_.-]?(?:star|vec|grid|span|axis|values?|data|\*))?"
_POSITION = r"(?:pos|position|coords?|coordinates?|loc|location|cent(?:re|er|roid)|node|grid)"
_LENGTH_UNIT = r"(?:[_/,]+(?:in_)?(?:[kcmμun]?m|in|ft|met(?:re|er)s?))?"
_TIME_UNITS = r"(?:[mμun]?s|m?sec|seconds|min|minutes|h|hr|hours|days?|years?)"
_TIME = re.compile(
    rf"(?:(?:elapsed|sim|flow|physical)[_-]?)?(?:tt?|times?|zeit|tiempo){_SUFFIX}"
    rf"(?:[_/,]+(?:in_)?{_TIME_UNITS})?|seconds|minutes|hours|days"
)

_LETTERS_OF_TIME = ("tau", "τ")
_LETTERS_OF_SPACE = ("x", "y", "z", "r", "xi", "ξ")

_LEAST_ROWS = 16  # below which any column can seem to explain the values
_MOST_ROWS = 4096
_INDEPENDENT = 0.3  # the least share of a coordinate's variance that the others leave unexplained
_NEGLIGIBLE = 1e-5  # of the values' variance
_BETTER, _FAR_BETTER = 2.5, 6
_CORRELATED = 0.9


def is_time(coordinate: str) -> bool:
    """Whether a coordinate's name means time."""
    return coordinate.casefold() in ("t", "time")


def spells(header: str, coordinate: str) -> bool:
    """Whether a header is another name for a coordinate, as `y_pos` and `Points:1` are for `y`."""
    name, coordinate = loosely(header), coordinate.casefold()
    if name == coordinate:  # which names match by themselves, unless the column is a field's
        return False
    if is_time(coordinate):
        is_temperature = re.match(r"T(?![A-Za-z])", header)
        return not is_temperature and bool(_TIME.fullmatch(name))
    if coordinate in _AXES and name == f"points:{_AXES[coordinate]}":
        return True
    own = f"(?:{re.escape(coordinate)}){{1,2}}"
    spelling = rf"(?:{_POSITION}[_.-]?)?{own}(?:[_.-]?{_POSITION})?{_SUFFIX}{_LENGTH_UNIT}"
    return bool(re.fullmatch(spelling, name))


def stands_in(header: str, column: np.ndarray, coordinate: str, ends: tuple[float, float]) -> bool:
    """Whether a column has another usual letter for a coordinate, and lies between its `ends`."""
    letters = _LETTERS_OF_TIME if is_time(coordinate) else _LETTERS_OF_SPACE
    return as_name(header) in letters and _lies_within(column, ends)


def explains(
    column: np.ndarray, points: np.ndarray, values: np.ndarray, ends: tuple[float, float]
) -> bool:
    """Whether `column` varies apart from the `points`, and the `values` are smooth only with it.

    Noisy values do the same for a column that is computed from them. So one that follows the
    values counts only if it also spans the `ends` of the missing coordinate.
    """
    rows = sample(len(values), _MOST_ROWS)
    column, points, values = column[rows], points[rows], values[rows]
    if len(values) < _LEAST_ROWS or not np.ptp(column) or not np.ptp(values):
        return False
    if _unexplained(points, column) < _INDEPENDENT:
        return False
    without = _unexplained(points, values)
    with_column = _unexplained(np.column_stack([points, column]), values)
    if without < _NEGLIGIBLE:
        return False
    if _lies_within(column, ends) and np.ptp(column) >= np.ptp(ends) / 2:
        return without > _BETTER * with_column
    is_correlated = abs(np.corrcoef(column, values)[0, 1]) > _CORRELATED
    return without > _FAR_BETTER * with_column and not is_correlated


def _lies_within(column: np.ndarray, ends: tuple[float, float]) -> bool:
    low, high = ends
    slack = 0.05 * (high - low)
    return bool(low - slack <= column.min() and column.max() <= high + slack)


def _unexplained(points: np.ndarray, values: np.ndarray) -> float:
    """The share of the variance of `values` that local linear fits over `points` leave."""
    from scipy.spatial import KDTree  # a study is read without it

    extent = np.ptp(points, axis=0)
    unit = points / np.where(extent > 0, extent, 1)
    count = min(3 * (points.shape[1] + 1), len(points) - 1)
    neighbours = KDTree(unit).query(unit, k=count + 1)[1][:, 1:]
    offsets = unit[neighbours] - unit[:, None]
    design = np.concatenate([np.ones((len(unit), count, 1)), offsets], axis=2)
    differences = values[neighbours] - values[:, None]
    errors = np.einsum("rn,rn->r", np.linalg.pinv(design)[:, 0], differences)
    return float(np.mean(np.abs(errors)) ** 2 / np.var(values))


def remedy(header: str, coordinate: str, file: str | None) -> str:
    """The advice for a column `header` that may hold the `coordinate`."""
    if file is None:
        return f"if that is {coordinate}, rename the column"
    key = header if re.fullmatch(r"[\w-]+", header, re.ASCII) else f'"{header}"'
    return f'if that is {coordinate}, give rename = {{{key} = "{coordinate}"}} beside file = "..."'


def by_name(headers: Collection[str], lacking: Sequence[str]) -> tuple[str, str] | None:
    """The first of `headers` that spells one of the `lacking` coordinates, and that coordinate."""
    pairs = ((header, x) for x in lacking for header in headers if spells(header, x))
    return next(pairs, None)


def by_repeats(
    points: np.ndarray, spare: Mapping[str, np.ndarray | None], lacking: Sequence[str]
) -> tuple[str, str] | None:
    """The `spare` column that holds a `lacking` coordinate, and that coordinate.

    It is known by its name, or else as the one that best completes repeated `points` to a grid.
    """
    if found := by_name(spare, lacking):
        return found
    if not lacking or _count(points) == len(points):
        return None
    levels = {
        header: _count(column)
        for header, column in spare.items()
        if column is not None and _count(np.column_stack([points, column])) > _count(points)
    }
    return (min(levels, key=lambda header: levels[header]), lacking[0]) if levels else None


def _count(rows: np.ndarray) -> int:
    return len(np.unique(rows, axis=0))
