"""Columns that hold a coordinate under another name, as `time` may hold `t`.

A table is a function of the coordinates that it has columns for, so such a column would silently
make it a function of too few. The column is known by its name, or by its numbers.
"""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pinntk.operators.columns import loosely
from pinntk.problems.units import is_unit
from pinntk.thinning import sample

_TIME = {"t", "time", "times", "tau", "tspan", "elapsed", "zeit", "temps", "tiempo", "tempo"}
_TIME_UNITS = {"seconds", "sec", "minutes", "hours", "days"}
_AXES = {"x": "0", "y": "1", "z": "2"}  # as ParaView numbers them
_FILLERS = re.compile(
    r"pos|position|coord|coords|coordinates?|axis|loc|location|centre|center|centroid"
    r"|grid|node|star|vec|in"
)

_LEAST_ROWS = 12  # below which any column can seem to explain the values
_MOST_ROWS = 20_000
_ROUGH = 0.02  # of the mean square difference between unrelated rows
_SMOOTHER = 4
_CORRELATED = 0.9


def is_time(coordinate: str) -> bool:
    return coordinate.casefold() in ("t", "time")


def spells(header: str, coordinate: str) -> bool:
    """Whether a header is another name for a coordinate, as `y_pos` and `Points:1` are for `y`."""
    name, coordinate = loosely(header), coordinate.casefold()
    if name == coordinate:  # which names match by themselves, unless the column is a field's
        return False
    spellings = {coordinate, coordinate * 2}
    if is_time(coordinate):
        spellings |= _TIME
        if name in _TIME_UNITS:
            return True
    if coordinate in _AXES and name == f"points:{_AXES[coordinate]}":
        return True
    words = [word for word in re.split(r"[\W_]+", _FILLERS.sub(" ", name)) if word]
    if words[1:] and is_unit(words[-1]) and words[-1] not in ("a", "d", "y"):
        words.pop()
    return bool(words) and set(words) <= spellings


def explains(
    column: np.ndarray, points: np.ndarray, values: np.ndarray, ends: tuple[float, float]
) -> bool:
    """Whether `values` jump about between neighbouring `points`, and are smooth along `column` too.

    Noise does the same to a column that is computed from the values. So one that follows them
    counts only if it also spans the `ends` of the missing coordinate.
    """
    if len(values) < _LEAST_ROWS or not np.ptp(column) or not np.ptp(values):
        return False
    rows = sample(len(values), _MOST_ROWS)
    column, points, values = column[rows], points[rows], values[rows]
    rough = _roughness(points, values)
    if rough < _ROUGH or rough < _SMOOTHER * _roughness(np.column_stack([points, column]), values):
        return False
    return _spans(column, ends) or abs(np.corrcoef(column, values)[0, 1]) < _CORRELATED


def _spans(column: np.ndarray, ends: tuple[float, float]) -> bool:
    low, high = ends
    slack = 0.05 * (high - low)
    inside = low - slack <= column.min() and column.max() <= high + slack
    return bool(inside and np.ptp(column) >= (high - low) / 2)


def _roughness(points: np.ndarray, values: np.ndarray) -> float:
    """The mean square difference between nearest neighbours, over that between any two rows."""
    from scipy.spatial import KDTree  # a study is read without it

    extent = np.ptp(points, axis=0)
    unit = points / np.where(extent > 0, extent, 1)
    _, nearest = KDTree(unit).query(unit, k=2)
    differences = values[nearest[:, 0]] - values[nearest[:, 1]]
    return float(np.mean(differences**2) / (2 * np.var(values)))


def remedy(header: str, coordinate: str, file: str | None) -> str:
    """What to do if the column `header` is the coordinate."""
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
    """The same, or else the `spare` column that best completes repeated `points` to a grid."""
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
