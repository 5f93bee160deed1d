"""Solids in three coordinates, bounded by a closed mesh of triangles."""

from collections.abc import Sequence

import numpy as np
import shapely
import trimesh
from scipy.spatial.transform import Rotation

from pinntk.errors import InputError
from pinntk.geometry.shapes.base import Mask, Points
from pinntk.geometry.shapes.facets import Faceted
from pinntk.util.sampling import sample

# Rays run along an odd direction, so that none meets an edge. trimesh's own rays cannot tell the
# two sides of a wall within 1e-6 of it.
_ROTATION = Rotation.from_rotvec([0.0137, 0.0291, 0.0173]).as_matrix()
_AT_ONCE = 2**15


class Mesh(Faceted):
    """The inside of a closed mesh: the points whose rays cross it an odd number of times."""

    cost = 16

    def __init__(
        self, axes: Sequence[int], vertices: Points, triangles: np.ndarray, dimension: int
    ) -> None:
        mesh = trimesh.Trimesh(vertices, triangles, process=False)
        edges, uses = np.unique(mesh.edges_sorted, axis=0, return_counts=True)
        loose = edges[(uses % 2 == 1) & (edges[:, 0] != edges[:, 1])]
        if len(loose):
            start, end = (_place(vertices[k]) for k in loose[0])
            raise InputError(
                f"the mesh is not closed: {len(loose):,} of its edges lack a triangle on one side, "
                f"such as that from {start} to {end}; repair it, or export it as a solid"
            )
        if not mesh.area > 0:
            raise InputError("the mesh has no triangle with an area")
        super().__init__(axes, mesh.triangles, mesh.triangles_cross / 2, dimension)
        self._turned = self.corners @ _ROTATION
        self._shadows = shapely.STRtree(shapely.polygons(self._turned[:, :, :2]))
        if mesh.is_winding_consistent:
            self._require_one_body_at_a_place(1e-6 * mesh.scale)
        else:
            self._normals = self._normals * self._sides(1e-9 * mesh.scale)[:, None]

    def contains(self, points: Points) -> Mask:
        return self._windings(points[:, self.axes]) % 2 == 1

    def _windings(self, points: Points) -> np.ndarray:
        """Count the crossings of a ray from each point, each with the sign of its facet."""
        counts = np.zeros(len(points), int)
        turned = points @ _ROTATION
        normals = self._normals @ _ROTATION
        for start in range(0, len(points), _AT_ONCE):
            some = turned[start : start + _AT_ONCE]
            owners, facets = self._shadows.query(shapely.points(some[:, :2]), "intersects")
            ahead = ((self._turned[facets, 0] - some[owners]) * normals[facets]).sum(axis=1)
            signs = np.sign(normals[facets, 2]).astype(int)
            np.add.at(counts, start + owners, signs * (ahead * signs > 0))
        return counts

    def _sides(self, step: float) -> np.ndarray:
        """Give 1 for each facet whose normal points out of the solid, and -1 for the others."""
        return 1 - 2 * (self._windings(self.corners.mean(axis=1) + step * self._normals) % 2)

    def _require_one_body_at_a_place(self, step: float) -> None:
        some = sample(len(self.corners), 4096)
        centres, steps = self.corners[some].mean(axis=1), step * self._normals[some]
        points = np.vstack([centres + steps, centres - steps])
        twice = np.abs(self._windings(points)) > 1
        if twice.any():
            raise InputError(
                f"the mesh encloses {_place(points[twice.argmax()])} twice: its bodies overlap, or "
                "a cavity's triangles face the solid. Give each as a shape, and join them in "
                "`region`"
            )

    def _projections(self, points: Points, reach: float) -> tuple[np.ndarray, np.ndarray, Points]:
        owners, near = self._shadows.query(
            shapely.points((points @ _ROTATION)[:, :2]), "dwithin", reach
        )
        # In units of each triangle, since trimesh's tolerances are absolute.
        origins = self.corners[near, :1]
        sizes = np.sqrt(self._sizes[near])[:, None, None]
        triangles = (self.corners[near] - origins) / sizes
        targets = (points[owners, None] - origins) / sizes
        projections = trimesh.triangles.closest_point(triangles, targets[:, 0])
        return owners, near, origins[:, 0] + sizes[:, 0] * projections


def _place(point: np.ndarray) -> str:
    return f"({', '.join(f'{x:.6g}' for x in point)})"
