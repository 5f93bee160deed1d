"""DeepXDE's geometries as the domain, the shapes and the region of a study."""

from typing import Any

import numpy as np
from deepxde import geometry

from pinntk.errors import InputError

_OPERATIONS = {"CSGUnion": "|", "CSGDifference": "-", "CSGIntersection": "&"}


def tables_of(geom: Any) -> dict[str, Any]:
    """The `domain`, `shapes` and `region` of a study for one of DeepXDE's geometries."""
    time = {"t": _ends(geom.timedomain.bbox)[0]} if isinstance(geom, geometry.GeometryXTime) else {}
    space = geom.geometry if time else geom
    if isinstance(space, geometry.TimeDomain) and not time:
        return {"domain": {"t": _ends(space.bbox)[0]}}
    names = list("xyz"[: space.dim]) if space.dim <= 3 else [f"x{k + 1}" for k in range(space.dim)]
    domain = {"domain": dict(zip(names, _ends(_bounds(space)), strict=True)) | time}
    if isinstance(space, geometry.Interval | geometry.Hypercube | geometry.PointCloud):
        return domain
    shapes: dict[str, Any] = {}
    return domain | {"region": _region(space, names, shapes), "shapes": shapes}


def _bounds(geom: Any) -> np.ndarray:
    """The lowest and the highest corner of a box that holds the geometry.

    DeepXDE's own `bbox` does not hold an ellipse, nor a combination that has one as a part.
    """
    if isinstance(geom, geometry.Ellipse):
        cosine, sine = np.cos(geom.angle), np.sin(geom.angle)
        reach = np.hypot(
            geom.semimajor * np.array([cosine, sine]), geom.semiminor * np.array([sine, cosine])
        )
        return np.array([geom.center - reach, geom.center + reach])
    sign = _OPERATIONS.get(type(geom).__name__)
    if sign is None:
        return np.array(geom.bbox, float)
    first, second = _bounds(geom.geom1), _bounds(geom.geom2)
    if sign == "|":
        return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])
    if sign == "&":
        return np.array([np.maximum(first[0], second[0]), np.minimum(first[1], second[1])])
    return first


def _ends(box: Any) -> list[list[float]]:
    return np.array(box, float).reshape(2, -1).T.tolist()  # type: ignore[no-any-return]


def _region(geom: Any, names: list[str], shapes: dict[str, Any]) -> str:
    if sign := _OPERATIONS.get(type(geom).__name__):
        left, right = (_region(part, names, shapes) for part in (geom.geom1, geom.geom2))
        return f"({left} {sign} {right})"
    name = f"{type(geom).__name__.lower()}{len(shapes) + 1}"
    shapes[name] = _shape(geom, names)
    return name


def _shape(geom: Any, names: list[str]) -> dict[str, Any]:
    def named(values: Any) -> dict[str, Any]:
        return dict(zip(names, np.array(values, float).tolist(), strict=True))

    if isinstance(geom, geometry.Interval | geometry.Hypercube):
        return {"box": named(_ends(geom.bbox))}
    if isinstance(geom, geometry.Hypersphere):
        return {"ball": named(geom.center), "radius": float(geom.radius)}
    if isinstance(geom, geometry.Triangle):
        return {"polygon": named(np.transpose([geom.x1, geom.x2, geom.x3]))}
    if isinstance(geom, geometry.Polygon):
        return {"polygon": named(geom.vertices.T)}
    if isinstance(geom, geometry.Ellipse):
        foci = (named(focus) for focus in (geom.focus1, geom.focus2))
        distances = (f"sqrt((x - ({f['x']}))^2 + (y - ({f['y']}))^2)" for f in foci)
        return {"inside": f"{' + '.join(distances)} < {2 * geom.semimajor}"}
    raise InputError(f"model: the geometry {type(geom).__name__} is not supported")
