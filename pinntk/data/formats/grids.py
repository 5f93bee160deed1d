"""Named arrays as columns: lists of one length, or axes and a grid of values over them.

Coordinates of one shape vary together, as columns or meshgrids do, and make one `Axis`. The grid
is the product of the axes, and an array of values has their shapes one after another.
"""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinntk.data import misnamed
from pinntk.data.cells import as_numbers
from pinntk.data.columns import NO_ARRAY, Columns, listed, require_size
from pinntk.data.formats.npy import from_array
from pinntk.data.formats.source import Content, Gaps, Source, with_gaps
from pinntk.data.totals import require_no_summary_rows, require_no_unlabelled_total
from pinntk.errors import InputError
from pinntk.operators.columns import matched_beside

Variables = dict[str, np.ndarray | str]
"""For each name its array, or the reason why it has none."""
Arrays = Mapping[str, np.ndarray]
Shape = tuple[int, ...]


class Axis(NamedTuple):
    """One direction of a grid: the coordinates that vary together along it, and their shape."""

    coordinates: tuple[str, ...]
    shape: Shape


def from_variables(variables: Variables, source: Source) -> Content:
    """The columns that a file's named arrays make, with a row for each point of the grid."""
    source.refuse("decimal", "sheet", "parameters")
    if source.names is not None:
        return from_array(_only_array(variables), source)
    variables = dict(zip(source.renamed([*variables]), variables.values(), strict=True))
    columns: Columns = {name: NO_ARRAY for name, v in variables.items() if not _is_text(v)}
    arrays = {
        name: v.squeeze()
        for name, v in variables.items()
        if not isinstance(v, str) and v.dtype.kind in "biufc" and v.size
    }
    own = _coordinate_names(arrays, source)
    if not own:
        raise InputError(
            f"no variable is a coordinate ({', '.join(source.coordinates)}); it has "
            f"{_described(arrays) or 'no arrays of numbers'}. Give rename = "
            f'{{NAME = "{source.coordinates[0]}"}} beside file = "...", or names = [...] for the '
            "columns of its only array"
        )
    coordinates = {x: arrays[own[x]] for x in source.coordinates if x in own}
    values = {name: array for name, array in arrays.items() if name not in own.values()}
    if any(x.ndim for x in coordinates.values()):
        # A single number is then no column, unless it may be a coordinate under another name.
        lacking = [x for x in source.coordinates if x not in own]
        for name in [name for name, array in values.items() if not array.ndim]:
            if not misnamed.by_name([name], lacking):
                del columns[name], values[name]
    axes = _stated(source.axes, coordinates) if source.axes else _found(coordinates, values)
    shape = _joined(axes)
    orders = {
        name: axes if source.axes else next(_orders(array.shape, axes), axes)
        for name, array in values.items()
    }
    orders |= {name: [] for name, array in values.items() if not array.ndim}
    placed = {name: order for name, order in orders.items() if _joined(order) == values[name].shape}
    for name in values.keys() - placed.keys():
        columns[name] = _misfit(values[name].shape, coordinates, values, source)
    for x in coordinates:
        placed[own[x]] = [axis for axis in axes if x in axis.coordinates]
    require_size(math.prod(shape), len(placed))
    gaps: Gaps = {}
    for name, order in placed.items():
        array = arrays[name]
        index = _spread(np.arange(array.size), order, axes)
        columns[name] = _numbers(array, index)
        if name in values and array.ndim > 1 and isinstance(columns[name], str):
            missing = np.isnan(array.ravel()[index])
            if found := with_gaps(_numbers(array, index[~missing]), missing):
                gaps[name] = found
    if len(shape) == 1:
        _require_no_totals(variables, columns, shape[0])
    return Content(columns, gaps=gaps or None)


def _require_no_totals(variables: Variables, columns: Columns, rows: int) -> None:
    """Refuses a row of totals among arrays that are the columns of a table."""

    def place(row: int) -> str:
        return f"entry {row + 1}, counted from 1,"

    arrays = [v.ravel() for v in variables.values() if not isinstance(v, str) and v.size == rows]
    labels = [array.astype(str) for array in arrays if array.dtype.kind == "U"]
    numbers = [np.array(column) for column in columns.values() if not isinstance(column, str)]
    require_no_summary_rows(labels, numbers, place)
    require_no_unlabelled_total(columns.values(), place)


def _coordinate_names(arrays: Arrays, source: Source) -> dict[str, str]:
    """The variable of each coordinate that has one, chosen as a table's column is.

    So `T` is not `t` if the study asks for `T`. Nor is it if it has more axes than the coordinates.
    """
    names = [*source.coordinates, *source.use.names, *filter(None, [source.column])]
    found = matched_beside(source.use.fields, names, list(arrays))
    own = {x: found[x] for x in source.coordinates if x in found}
    most = max((arrays[name].ndim for x, name in own.items() if name == x), default=math.inf)
    return {x: name for x, name in own.items() if arrays[name].ndim <= max(most, 1)}


def _is_text(variable: np.ndarray | str) -> bool:
    return not isinstance(variable, str) and variable.dtype.kind in "SU" and variable.size == 1


def _only_array(variables: Variables) -> np.ndarray:
    arrays = {n: v for n, v in variables.items() if not isinstance(v, str) and v.size > 1}
    if len(arrays) != 1:
        raise InputError(
            f"`names` are for the columns of a file's only array, and this has "
            f'{_described(arrays) or "none"}; variables get other names by rename = {{usol = "u"}}'
        )
    return next(iter(arrays.values()))


def _found(coordinates: Arrays, values: Arrays) -> list[Axis]:
    """The axes of the grid, as the arrays' shapes show them. An ambiguous order is refused."""
    shapes = dict.fromkeys(x.shape for x in coordinates.values() if x.ndim)
    axes = [Axis(tuple(x for x, a in coordinates.items() if a.shape == s), s) for s in shapes]
    shape = _joined(axes)
    require_size(math.prod(shape), 1)
    # Lists of one length may also be separate axes.
    apart = [*shape, *(a.shape[0] for a in axes if not a.shape[1:] for _ in a.coordinates[1:])]
    fitted = not axes[1:]
    for name, array in values.items():
        orders = list(itertools.islice(_orders(array.shape, axes), 2))
        fitted |= bool(orders)
        split = array.ndim > len(shape) and set(array.shape) == set(shape)
        if orders[1:] or (split and all(array.shape.count(n) <= apart.count(n) for n in shape)):
            raise InputError(
                f"the order of the axes of {name!r} is ambiguous, since its shape is {array.shape} "
                f"and the coordinates are {_described(coordinates)}; state it beside "
                f'file = "...", as in {_examples(orders or _splits(array.shape, axes))}'
            )
    if not fitted:
        others = f"; it has {_described(values)}" if values else ""
        raise InputError(
            f"no variable is a grid of values over {_described(coordinates)}{others}. For the "
            f'points of a grid alone, give {_examples([axes])} beside file = "..."'
        )
    return axes


def _stated(stated: Sequence[str | Sequence[str]], coordinates: Arrays) -> list[Axis]:
    """The axes of the grid, as the study's key `axes` states them."""
    groups = [(each,) if isinstance(each, str) else tuple(each) for each in stated]
    named = [x for group in groups for x in group]
    needed = {x for x, array in coordinates.items() if array.ndim}
    if not needed <= set(named) <= set(coordinates) or len(set(named)) < len(named):
        raise InputError(
            f"axes: name each of the file's coordinates once, which are {_described(coordinates)}, "
            f"not {listed(named)}"
        )
    axes = []
    for group in groups:
        shapes = {coordinates[x].shape for x in group}
        if len(shapes) != 1:
            raise InputError(
                "axes: coordinates in one list vary together, so they must have one shape, unlike "
                + (_described({x: coordinates[x] for x in group}) or "an empty list")
            )
        axes.append(Axis(group, shapes.pop()))
    return [axis for axis in axes if axis.shape]


def _orders(shape: Shape, axes: Sequence[Axis]) -> Iterator[list[Axis]]:
    """The orders of the axes that give this shape."""
    if not shape and not axes:
        yield []
    for axis in axes:
        if shape[: len(axis.shape)] == axis.shape:
            others = [other for other in axes if other != axis]
            yield from ([axis, *rest] for rest in _orders(shape[len(axis.shape) :], others))


def _splits(shape: Shape, axes: Sequence[Axis]) -> list[list[Axis]]:
    """Two of the orders that give this shape once the lists of one length are parted."""
    parted = []
    for axis in axes:
        count = shape.count(axis.shape[0]) if len(axis.shape) == 1 else 1
        parted += [Axis((x,), axis.shape) for x in axis.coordinates[: count - 1]]
        parted.append(Axis(axis.coordinates[count - 1 :], axis.shape))
    return list(itertools.islice(_orders(shape, parted), 2)) or [parted]


def _joined(axes: Sequence[Axis]) -> Shape:
    """The shape of an array over these axes."""
    return tuple(n for axis in axes for n in axis.shape)


def _spread(flat: np.ndarray, order: Sequence[Axis], axes: Sequence[Axis]) -> np.ndarray:
    """An array over the axes of `order`, at every point of the grid."""
    sizes = {axis: math.prod(axis.shape) for axis in axes}
    array = flat.reshape([sizes[axis] for axis in order])
    array = array.transpose([order.index(axis) for axis in axes if axis in order])
    array = array.reshape([size if axis in order else 1 for axis, size in sizes.items()])
    return np.broadcast_to(array, list(sizes.values())).ravel()


def _numbers(array: np.ndarray, index: np.ndarray) -> list[float] | str:
    def place(row: int) -> str:
        entry = np.unravel_index(index[row], array.shape or (1,))
        return f"entry ({', '.join(str(n + 1) for n in entry)}), counted from 1,"

    return as_numbers(array.ravel()[index], place)


def _misfit(shape: Shape, coordinates: Arrays, values: Arrays, source: Source) -> str:
    """The reason why an array of this shape is no column."""
    fault = f"its shape {shape} does not fit the coordinates {_described(coordinates)}"
    lacking = [x for x in source.coordinates if x not in coordinates]
    lists = [name for name, a in values.items() if a.ndim == 1 < len(shape) and len(a) in shape]
    if lacking and lists:
        return (
            f"{fault}; if {lists[0]} is a coordinate, give rename = "
            f'{{{lists[0]} = "{lacking[0]}"}} beside file = "..."'
        )
    return f"{fault} in the order of `axes`" if source.axes else fault


def _described(arrays: Arrays) -> str:
    shown = [f"{name[:40]} {array.shape}" for name, array in arrays.items()]
    return ", ".join([*shown[:12], "…"] if len(shown) > 12 else shown)


def _examples(orders: Sequence[Sequence[Axis]]) -> str:
    keys = ([a.coordinates if a.coordinates[1:] else a.coordinates[0] for a in o] for o in orders)
    return " or ".join(f"axes = {json.dumps(key, ensure_ascii=False)}" for key in keys)
