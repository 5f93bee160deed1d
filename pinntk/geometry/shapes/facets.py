"""Surfaces of flat pieces: a polygon's edges, and a mesh's triangles."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from pinntk.geometry.shapes.base import (
    Bounds,
    Points,
    Surface,
    SurfaceSample,
    bounds_along,
    common_normals,
    unit_length,
)


class Faceted(Surface):
    """A surface of flat facets. `areas` holds each facet's unit normal times its area."""

    def __init__(
        self,
        axes: Sequence[int],
        corners: Float[np.ndarray, "facets corners axes"],
        areas: Float[np.ndarray, "facets axes"],
        dimension: int,
    ) -> None:
        sizes = np.linalg.norm(areas, axis=1)
        self.axes = list(axes)
        self.corners = corners[sizes > 0]
        self._sizes = sizes[sizes > 0]
        self._normals = unit_length(areas[sizes > 0])
        self._ends = np.array([self.corners.min(axis=1), self.corners.max(axis=1)])
        ends = np.array([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])
        self.bounds = bounds_along(axes, ends, dimension)
        self.parameters = len(axes) - 1

    def draw(self, unit: np.ndarray, within: Bounds) -> SurfaceSample:
        low, high = within[:, self.axes]
        sizes = self._sizes * ((self._ends[0] <= high) & (self._ends[1] >= low)).all(axis=1)
        if not sizes.any():
            return SurfaceSample(self._normals[:0], self._normals[:0], np.arange(0), 0.0)
        ends = np.cumsum(sizes)
        along = unit[:, 0] * ends[-1]
        facets = np.minimum(np.searchsorted(ends, along, "right"), np.flatnonzero(sizes)[-1])
        share = np.clip(1 - (ends[facets] - along) / sizes[facets], 0, 1)[:, None]
        first, second, *others = self.corners[facets].swapaxes(0, 1)
        points = first + share * (second - first)
        for apex in others:
            points = apex + np.sqrt(unit[:, 1:2]) * (points - apex)
        return SurfaceSample(points, self._normals[facets], np.arange(len(unit)), float(ends[-1]))

    def nearest(self, points: Points, reach: float) -> tuple[Points, Points]:
        owners, facets, projections = self._projections(points, reach)
        distances = np.linalg.norm(projections - points[owners], axis=1)
        found = np.full_like(points, np.nan)
        least = np.full(len(points), np.inf)
        np.minimum.at(least, owners, distances)
        found[owners[distances == least[owners]]] = projections[distances == least[owners]]
        tied = distances <= least[owners] + 1e-6 * reach
        return found, common_normals(owners[tied], self._normals[facets[tied]], len(points))

    def _projections(self, points: Points, reach: float) -> tuple[np.ndarray, np.ndarray, Points]:
        """Pair points with the facets that may be within `reach`, and project them onto those."""
        raise NotImplementedError
