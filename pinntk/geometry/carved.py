"""A region that is cut out of the domain's box by shapes, such as a plate with a hole."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from pinntk.errors import InputError, suggestion
from pinntk.geometry import sampling
from pinntk.geometry.box import Box, Face
from pinntk.geometry.interior import Interior
from pinntk.geometry.region import Parts, Region, faces_in
from pinntk.geometry.sampling import Count
from pinntk.geometry.seams import Levels, Seam, find_seam
from pinntk.geometry.shapes import plane
from pinntk.geometry.shapes.base import Bounds, Mask, Points, Shape, common_normals
from pinntk.geometry.shapes.combined import Intersection
from pinntk.geometry.solid import Solid
from pinntk.geometry.walls import Wall, end_points, measured, on_walls, spatial_normals
from pinntk.operators.formulas import Scope
from pinntk.operators.syntax import parse

_TEST_POINTS = {1: 400, 2: 2304}  # and 1,024 in more coordinates


class Carved(Region):
    """The region in which `shape` and the box overlap.

    `shapes` holds every named shape, and `used` names those that `shape` is made of. `levels` are
    the coordinates of their corners, onto which a plane in a term's `on` is moved.
    """

    def __init__(
        self,
        box: Box,
        shape: Shape,
        shapes: Mapping[str, Shape],
        used: Sequence[str],
        levels: Levels,
    ) -> None:
        super().__init__(box, shapes)
        whole = self.shape
        self._whole = whole
        self.axes = sorted({axis for name in used for axis in shapes[name].axes})
        self.shape = Intersection(whole, shape)
        self._solid = Solid(self.shape, super().bounds, box.outside_space)
        self.encloses = self._solid.encloses
        self.shape_names = list(used)
        self._levels = levels
        self._names = [*shapes, "domain", "boundary"]
        # The shapes whose surfaces make up each part of the boundary that a term can name.
        self._owners: dict[Face | str, list[Shape]] = {n: [s] for n, s in shapes.items()}
        self._owners |= {Face(k // 2, bool(k % 2)): [face] for k, face in enumerate(whole.parts)}
        self._owners["domain"] = [face for face in whole.parts if box.in_space(face.axes)]
        self._owners["boundary"] = self._owners["domain"] + [
            shapes[name] for name in used if not _only_limits_parameters(shapes[name], box)
        ]
        self._measured: dict[tuple[Face | str, ...] | int, list[Wall]] = {}
        self._interior = Interior(self._solid, lambda: self.walls(["boundary"]))

    @property
    def empty(self) -> bool:
        return self._interior.empty

    def has_a_wall(self, name: str, off_faces: bool = False) -> bool:
        """Whether the shape `name` bounds the region, and with `off_faces`, inside the box."""
        shape = self.shapes[name]
        earlier = [self._whole] if off_faces else []
        surfaces = [s for s in shape.surfaces if not (off_faces and self.is_a_face(s))]
        return bool(measured([Wall(self._solid, s, shape, earlier) for s in surfaces]))

    def seam(self) -> Seam | None:
        """Find a crack or a sliver between the walls of two shapes, or of a shape and the box."""
        used = {name: self.shapes[name] for name in self.shape_names}
        return find_seam(self._solid, self.walls(["boundary"]), used) if used else None

    @property
    def bounds(self) -> Bounds:
        return self._solid.shape.bounds

    def contains(self, points: Points) -> Mask:
        return self._solid.shape.contains(points)

    def parts(self, descriptions: Sequence[str], scope: Scope) -> Parts:
        if not descriptions:
            raise InputError("it names no face, so the term has no points")
        parts = {text: self._part(text.strip(), scope) for text in descriptions}
        for text, part in parts.items():
            if not self._is_end_of_time([part]) and not self.walls([part]):
                raise InputError(
                    f"{text!r} bounds nothing: no part of the region's boundary lies on it"
                )
        return list(dict.fromkeys(parts.values()))

    def _part(self, text: str, scope: Scope) -> Face | str:
        if text in self._names:
            return text
        tree = parse(text)
        if tree.text != "=" or tree.operands[0].kind != "name":
            raise InputError(
                f'expected a face such as "x = 0", or one of {", ".join(self._names[-20:])}, not '
                f"{text!r}{suggestion(text, self._names)}"
            )
        axis = self.box.axis(tree.operands[0].text)
        stated = np.array([scope.constant(text.partition("=")[2])])
        position = float(self._levels.nearest(axis, stated)[0])
        for face in (Face(axis, False), Face(axis, True)):
            if abs(position - self.box.position(face)) <= self._solid.gaps[axis]:
                return face
        if axis in self.box.space:
            self._owners[text] = [plane.Plane(axis, position, True, len(self.box.names))]
        return text if text in self._owners else self.box.faces([text], scope)[0]

    def require_periodic(self, axis: int) -> None:
        if not self._periodic_walls(axis):
            name = self.box.names[axis]
            raise InputError(f"the region does not reach both ends of {name} at any one place")

    def sample_pairs(
        self, axis: int, count: Count, method: str | None, random: np.random.Generator
    ) -> Points:
        if isinstance(count, int) and method != "grid" and len(self.box.names) > 1:
            return on_walls(self._periodic_walls(axis), count, method or "sobol", random)[0]
        points = super().sample_pairs(axis, count, method, random)
        kept = self.holds(points + self._shift(axis))
        if not kept.any():
            raise InputError('no point of this grid is in the region; use sampling = "sobol"')
        return points[kept]

    def _shift(self, axis: int) -> np.ndarray:
        return np.eye(len(self.box.names))[axis] * self._solid.sides

    def _periodic_walls(self, axis: int) -> list[Wall]:
        """The walls at the low end of `axis` whose points have a partner at the high end."""
        if axis not in self._measured:
            (face,) = self._owners[Face(axis, high=False)]
            wall = Wall(self._solid, face.surfaces[0], face, shift=self._shift(axis))
            self._measured[axis] = measured([wall])
        return self._measured[axis]

    def walls(self, parts: Sequence[Face | str]) -> list[Wall]:
        """The walls that make up these `parts` of the boundary, with their areas measured."""
        key = tuple(parts)
        if key not in self._measured:
            self._measured[key] = measured(self._unmeasured(parts))
        return self._measured[key]

    def _unmeasured(self, parts: Sequence[Face | str]) -> list[Wall]:
        owners = list(dict.fromkeys(owner for part in parts for owner in self._owners[part]))
        walls = [
            Wall(self._solid, surface, owner, owners[:k])
            for k, owner in enumerate(owners)
            for surface in owner.surfaces
            if surface is owner or self.box.in_space(surface.axes)
        ]
        return [wall for wall in walls if wall.possible]

    def sample(
        self, parts: Parts, count: Count, method: str | None, random: np.random.Generator
    ) -> tuple[Points, Points | None]:
        method = method or ("grid" if isinstance(count, Mapping) else "sobol")
        faces = faces_in(parts)
        dimension = len(self.box.names)
        if parts and dimension == 1:
            return end_points(self.walls(parts), random)
        curve = bool(parts) and dimension == 2 and isinstance(count, int)
        if method == "grid" and faces == parts and not curve:
            return self._grid(parts, count)
        if count is None:
            raise InputError("the term has no points; give a count or a list of points")
        if faces != parts and (isinstance(count, Mapping) or (method == "grid" and not curve)):
            raise InputError(
                "a shape's surface has no axes to lay a grid along; give a count, such as 256, "
                'with sampling = "sobol"'
            )
        count = sampling.total(self.box, faces, count)
        if not parts:
            return self._interior.draw(count, method, random), None
        if self._is_end_of_time(parts) and method != "grid":  # this also serves a thin region
            points = self._interior.draw(count, method, random)
            (face,) = faces or []
            points[:, face.axis] = self.box.position(face)
            return points, np.tile(self.box.normal(face), (count, 1))
        points, normals = on_walls(self.walls(parts), count, method, random)
        return points, self._spatial_normals(normals)

    def _is_end_of_time(self, parts: Sequence[Face | str]) -> bool:
        """Whether `parts` is just the first or the last time, of a region that does not move."""
        first, *others = parts
        still = self.box.time not in self.axes
        return still and not others and isinstance(first, Face) and first.axis == self.box.time

    def _grid(self, parts: Parts, count: Count) -> tuple[Points, Points | None]:
        points, normals = super().sample(parts, count, "grid", np.random.default_rng(0))
        kept = self.holds(points)
        if not kept.any():
            raise InputError('no point of this grid is in the region; use sampling = "sobol"')
        return points[kept], None if normals is None else normals[kept]

    def _spatial_normals(self, normals: Points) -> Points:
        """The unit normals within space, of a wall that moves with the time or a parameter."""
        if self.box.in_space(self.axes) == list(self.axes):
            return normals
        return spatial_normals(normals, self.box.space)

    def test_points(self, cloud: Points | None = None) -> Points:
        points = self._test_points
        return points if cloud is None else sampling.among(self.box, points, cloud)

    @functools.cached_property
    def _test_points(self) -> Points:
        count = _TEST_POINTS.get(len(self.box.names), 1024)
        points = self._interior.draw(count, "sobol", np.random.default_rng(1))
        return np.sort(points, axis=0) if points.shape[1] == 1 else points

    def holds(self, points: Points) -> Mask:
        near = self._solid.reaches(points)
        near[~near] = self._on(points[~near], ["boundary"])[0]
        return near

    def on_edge(self, points: Points) -> Mask:
        edge = super().on_edge(points)
        edge[~edge] = self._on(points[~edge], ["boundary"])[0]
        return edge

    def snapped(self, points: Points, parts: Parts) -> Points:
        points = super().snapped(points, parts)
        return self._on(points, parts)[1] if parts else points

    def require_inside(self, points: Points) -> None:
        super().require_inside(points)
        inside = self.holds(points)
        if not inside.all():
            number = inside.argmin()
            raise InputError(
                f"point {number + 1}, {points[number].tolist()}, is outside the region "
                f"({(~inside).sum():,} of {len(points):,} points are)"
            )

    def normals(self, points: Points, parts: Parts) -> Points | None:
        on, _, normals = self._on(points, parts or ["boundary"])
        if parts and not on.all():
            raise InputError(
                f"the point {points[on.argmin()].tolist()} is not on the part of the boundary that "
                "`on` names; leave `on` out if your points need not lie on it"
            )
        return None if np.isnan(normals).any() else self._spatial_normals(normals)

    def _on(self, points: Points, parts: Sequence[Face | str]) -> tuple[Mask, Points, Points]:
        """Whether each point lies on `parts`, its projection onto them, and its normal or NaN."""
        projections = points.copy()
        owners, normals = [np.arange(0)], [points[:0]]
        for wall in self._unmeasured(parts) if len(points) else ():
            some, moved, found = wall.near(projections)
            projections[some] = moved
            owners.append(some)
            normals.append(found)
        every = np.concatenate(owners)
        on = np.bincount(every, minlength=len(points)) > 0
        projections = np.clip(projections, self.box.low, self.box.high)
        return on, projections, common_normals(every, np.concatenate(normals), len(points))


def _only_limits_parameters(shape: Shape, box: Box) -> bool:
    """Whether a shape says which values the parameters take, and so has no wall in space."""
    has_a_parameter = any(box.names[axis] in box.parameters for axis in shape.axes)
    return has_a_parameter and not box.in_space(shape.axes)
