"""The region that the points of a user's terms show, and the parts of its edge that each fills."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.errors import InputError
from pinntk.geometry.box import Box
from pinntk.geometry.region import Parts
from pinntk.geometry.sampling import Points
from pinntk.interop.clouds import (
    FEWEST_POINTS,
    MOST_COMPARED,
    are_enough_for_a_wall,
    faces,
    fills,
    lie_on_a_surface,
    on_a_face,
    on_face,
)
from pinntk.interop.walls import Wall, wall_through
from pinntk.problem.shapes import ShapeTable
from pinntk.problem.space import Space

_AVOIDED = 6  # points that would lie in a box by chance, from which none there show a hole


class Layout:
    """The `clouds` of points of all terms, in the region that is the `box` within its `walls`."""

    def __init__(self, clouds: Mapping[str, Points], box: Box, walls: list[Wall]) -> None:
        self._clouds, self._box = clouds, box
        named = {f"wall{number}": wall for number, wall in enumerate(walls, 1)}
        self.tables: dict[str, Any] = {}
        if named:
            outer = " & ".join(["domain", *(n for n, wall in named.items() if wall.is_outer)])
            holes = [name for name, wall in named.items() if not wall.is_outer]
            shapes = {name: ShapeTable(**wall.table) for name, wall in named.items()}
            self.tables = {"shapes": shapes, "region": " - ".join([f"({outer})", *holes])}
        self._space = Space(box.bounds, fields=(), parameters=box.parameters, **self.tables)
        # The test of each part of the edge, by its name in `on`.
        self._edges: dict[str, Any] = {name: wall.holds for name, wall in named.items()}
        for face in faces(box):
            name = f"{box.names[face.axis]} = {box.position(face)!r}"
            self._edges[name] = lambda points, face=face: on_face(face, points, box)

    @classmethod
    def of(cls, clouds: Mapping[str, Points], equations: list[str], box: Box) -> "Layout | None":
        """The layout, if every wall is known and the points of the `equations` fill the region."""
        if not equations:
            return None
        suspects = [x[~on_a_face(x, box)] for name, x in clouds.items() if name not in equations]
        suspects = [points for points in suspects if are_enough_for_a_wall(points, box)]
        everything = np.concatenate(list(clouds.values()))
        walls = [wall_through(points, everything, box) for points in suspects]
        pairs = zip(suspects, walls, strict=True)
        if unexplained := [x for x, wall in pairs if wall is None and lie_on_a_surface(x, box)]:
            walls.append(wall_through(np.concatenate(unexplained), everything, box))
            if walls[-1] is None:
                return None
        distinct = {repr(wall.table): wall for wall in walls if wall}
        with contextlib.suppress(InputError):  # if the walls leave no region
            layout = cls(clouds, box, list(distinct.values()))
            is_filled = all(layout.fills(clouds[name], None) for name in equations)
            if is_filled and not any(layout.is_avoided(points, equations) for points in suspects):
                return layout
        return None

    def drawn(self, on: list[str] | None, count: int, random: np.random.Generator) -> Points:
        """Random points on these parts of the edge, or inside."""
        return self._space.region.sample(self._parts(on), count, "random", random)[0]

    def fills(self, points: Points, on: list[str] | None) -> bool:
        try:
            return fills(points, self._space.region, self._parts(on))
        except InputError:  # a face that the region does not reach
            return False

    def is_avoided(self, points: Points, equations: list[str]) -> bool:
        """Whether the equations' points keep out of the box around these, as of an electrode."""
        low, high = (f(points[:, self._box.space], axis=0) for f in (np.min, np.max))

        def is_within(cloud: Points) -> np.ndarray:
            return ((low < cloud[:, self._box.space]) & (cloud[:, self._box.space] < high)).all(1)

        own = np.concatenate([self._clouds[name] for name in equations])
        share = is_within(self.drawn(None, MOST_COMPARED, np.random.default_rng(0))).mean()
        return bool(share * len(own) > _AVOIDED and not is_within(own).any())

    def filled_edges(self, name: str) -> list[str] | None:
        """The faces and walls that a term's points fill, if those have all of its points.

        One does not count if another term has only a part of it, since the two may share it out.
        """
        on = {
            term: {edge: holds(points) for edge, holds in self._edges.items()}
            for term, points in self._clouds.items()
        }
        counts = {term: np.sum(list(masks.values()), axis=0) for term, masks in on.items()}
        conditions = [term for term in on if counts[term].all()]
        if len(self._box.names) == 1 or name not in conditions:
            return None
        filled = []
        for edge in self._edges:
            # A corner is no part of either edge, and a single point only pins a level.
            sharing = [t for t in conditions if (on[t][edge] & (counts[t] == 1)).sum() > 1]
            shares = [self._clouds[term][on[term][edge]] for term in sharing]
            if name in sharing and self._is_covered(edge, shares):
                filled.append(edge)
        return filled if np.any([on[name][edge] for edge in filled], axis=0).all() else None

    def _is_covered(self, edge: str, shares: list[Points]) -> bool:
        """Whether the terms that have these points on an edge all hold on the whole of it.

        Points that are too few to show a gap stand for the whole, unless other points share it.
        """
        are_alone = all(np.array_equal(shares[0], points) for points in shares)
        if are_alone and len(shares[0]) < FEWEST_POINTS:
            return True
        return all(self.fills(points, [edge]) for points in shares)

    def _parts(self, on: list[str] | None) -> Parts:
        return on and self._space.region.parts(on, self._space.scope)
