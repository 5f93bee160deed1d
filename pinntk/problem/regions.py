"""From the stated domain, shapes and `region` to the region itself."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.stats import qmc

from pinntk.data.table import DataTable
from pinntk.errors import InputError, located, suggestion
from pinntk.geometry.box import Box
from pinntk.geometry.carved import Carved
from pinntk.geometry.region import Region
from pinntk.geometry.seams import Levels
from pinntk.geometry.shapes import plane
from pinntk.geometry.shapes.ball import Ball
from pinntk.geometry.shapes.base import Points, Shape, overlap
from pinntk.geometry.shapes.combined import Intersection, Outside, Union
from pinntk.geometry.shapes.implicit import Implicit
from pinntk.operators.formulas import Formula, Scope
from pinntk.operators.syntax import Node, is_name, parse
from pinntk.problem.shapes import ShapeTable

_STORED = 1e-6  # of a coordinate: how far single precision or seven digits can move a vertex
_SAMPLES, _MOST_SURFACES = 256, 8


def read_box(domain: Mapping[str, tuple[Formula, Formula]], scope: Scope) -> Box:
    """The box of `[domain]`, whose ends are also entered in `scope`."""
    for name, ends in domain.items():
        with located(f"domain.{name}"):
            scope.box[scope.coordinates[name]] = _interval(ends, scope)
    low, high = np.array(list(scope.box.values())).T
    return Box(tuple(domain), low, high, scope.parameters)


def read_region(
    text: str | None, stated: Mapping[str, ShapeTable], box: Box, scope: Scope
) -> Region:
    """The region that the expression `text` makes of the shapes, or else the whole box."""
    if text is None:
        return Region(box, _shapes(stated, box, scope, Levels(box)))
    # Joining closes a region that is itself no thicker than a rounding error.
    for joins in (True, False):
        region = _carved(text, stated, box, scope, Levels(box, joins))
        if not region.empty:
            return region
    raise InputError(
        f"region: {text!r}: it is empty: no point of the domain lies in it; check that the shapes "
        "and [domain] are in the same units"
    )


def shape_of(text: str, shapes: Mapping[str, Shape], box: Box) -> Shape:
    """The shape that an expression such as "domain - hole" makes of the named `shapes`."""
    whole = plane.box(dict(enumerate(box.bounds.values())), len(box.names))
    return _combined(parse(text), {**shapes, "domain": whole})


def samples_of(shape: Shape, box: Box) -> Points:
    """Some points of the box that a shape holds. They are sought near its surfaces too."""
    unit = qmc.Sobol(len(box.names), rng=0).random(_SAMPLES)
    whole, found = np.array([box.low, box.high]), []
    for near in [shape, *shape.surfaces[:_MOST_SURFACES]]:
        low, high = overlap(whole, shape.bounds, near.bounds)
        points = low + unit * np.maximum(high - low, 0)
        found.append(points[shape.contains(points) & (low <= high).all()])
    return np.random.default_rng(0).permutation(np.vstack(found))[:_SAMPLES]


def _carved(
    text: str, stated: Mapping[str, ShapeTable], box: Box, scope: Scope, levels: Levels
) -> Carved:
    shapes = _shapes(stated, box, scope, levels)
    with located("region"):
        shape = shape_of(text, shapes, box)
        named = {node.text for node in parse(text).walk()}
        used = [name for name in shapes if name in named]
        return Carved(box, shape, shapes, used, levels)


def _shapes(
    stated: Mapping[str, ShapeTable], box: Box, scope: Scope, levels: Levels
) -> dict[str, Shape]:
    shapes = {}
    for name, table in stated.items():
        if name in ("domain", "boundary") or not is_name(name):
            raise InputError(
                f"shapes: {name!r} cannot be a shape's name; use letters, digits and _, and "
                'neither "domain" nor "boundary"'
            )
        with located(f"shapes.{name}.{table.kind}"):
            shapes[name] = _KINDS[table.kind](table, box, scope, levels)
    return shapes


def _combined(node: Node, shapes: Mapping[str, Shape]) -> Shape:
    if node.kind == "name":
        if node.text not in shapes:
            hint = suggestion(node.text, shapes) or f"; there are {', '.join(list(shapes)[-20:])}"
            raise InputError(f"there is no shape {node.text!r}{hint}")
        return shapes[node.text]
    if not (node.text in ("|", "&") or (node.kind == "sum" and set(node.signs) == {"-"})):
        raise InputError(
            "expected names from [shapes] and domain, joined by - (difference), & (intersection) "
            'and | (union), as in "domain - hole"'
        )
    first, *others = (_combined(operand, shapes) for operand in node.operands)
    if node.kind == "sum":
        return Intersection(first, Outside(Union(*others)))
    return Union(first, *others) if node.text == "|" else Intersection(first, *others)


def _interval(ends: tuple[Formula, Formula], scope: Scope) -> tuple[float, float]:
    low, high = map(scope.constant, ends)
    if not low < high:
        raise InputError(f"the low end, {low:g}, must be below the high end, {high:g}")
    return low, high


def _ball(table: ShapeTable, box: Box, scope: Scope, levels: Levels) -> Shape:
    centre = dict(sorted((box.axis(x), scope.constant(c)) for x, c in (table.ball or {}).items()))
    radius = scope.constant(table.radius or 0.0)
    if not radius > 0:
        raise InputError(f"its radius must be positive, not {radius:g}")
    return Ball(list(centre), np.array(list(centre.values())), radius, len(box.names))


def _box(table: ShapeTable, box: Box, scope: Scope, levels: Levels) -> Shape:
    ends = {box.axis(name): _interval(pair, scope) for name, pair in (table.box or {}).items()}
    corners = levels.joined(list(ends), np.array(list(ends.values())).T)
    return plane.box(dict(zip(ends, corners.T.tolist(), strict=True)), len(box.names))


def _polygon(table: ShapeTable, box: Box, scope: Scope, levels: Levels) -> Shape:
    from pinntk.geometry.shapes.polygon import Polygon  # only a polygon pays for its library

    given = table.polygon
    if isinstance(given, DataTable):
        columns = given.take([], box.names, scope.fields)
    else:
        columns = {
            x: np.array([v if isinstance(v, float) else scope.constant(v) for v in given[x]])
            for x in given
        }
    if len(columns) != 2 or len(set(map(len, columns.values()))) != 1:
        counts = ", ".join(f"{len(column)} of {x}" for x, column in columns.items())
        raise InputError(
            f"expected as many values of each of two coordinates, but it has {counts or 'none'}"
        )
    axes = sorted(map(box.axis, columns))
    vertices = np.column_stack([columns[box.names[axis]] for axis in axes])
    return Polygon(axes, levels.joined(axes, _onto_faces(vertices, axes, box)), len(box.names))


def _inside(table: ShapeTable, box: Box, scope: Scope, levels: Levels) -> Shape:
    condition = scope.scalar(table.inside or "")
    return Implicit(condition, list(scope.coordinates.values()), np.array([box.low, box.high]))


def _mesh(table: ShapeTable, box: Box, scope: Scope, levels: Levels) -> Shape:
    from pinntk.geometry.shapes.mesh import Mesh  # which needs an extra

    assert table.mesh is not None
    stated = list(map(box.axis, table.mesh.axes_among(scope.space_names)))
    axes = sorted(stated)
    vertices = np.array(table.mesh.vertices, float)[:, np.argsort(stated)]
    vertices = levels.joined(axes, _onto_faces(vertices, axes, box))
    return Mesh(axes, vertices, np.array(table.mesh.faces, int), len(box.names))


def _onto_faces(vertices: Points, axes: list[int], box: Box) -> Points:
    """Moves vertices that rounding has left just off a face of the domain onto that face."""
    for ends in (box.low[axes], box.high[axes]):
        slack = np.minimum(_STORED * np.abs(vertices).max(axis=0), 1e-4 * np.ptp(vertices, axis=0))
        vertices = np.where(np.abs(vertices - ends) <= slack, ends, vertices)
    return vertices


_KINDS: dict[str, Callable[[ShapeTable, Box, Scope, Levels], Shape]] = {
    "ball": _ball,
    "box": _box,
    "polygon": _polygon,
    "inside": _inside,
    "mesh": _mesh,
}
