"""What a cloud of points shows: whether it lies on a face or a surface, or fills a region."""

import numpy as np
from scipy.spatial import KDTree

from pinntk.geometry import sampling
from pinntk.geometry.box import Box, Face
from pinntk.geometry.region import Parts, Region
from pinntk.geometry.sampling import Points

MOST_COMPARED = 2048  # points of a cloud
FEWEST_POINTS = 8  # that can fill anything, or be a wall
_NEIGHBOURHOODS = 256  # that are looked at, to tell a surface
# The most by which a gap may exceed that of uniform random points: in volume, or else in width.
_BY_CHANCE = 2.5, 1.25
_FLAT = 0.2  # the ratio of their least spread to their largest, under which points lie on a surface
_LEAST_HOLE = 0.005  # of the region
_WIDEST_GAP = 0.3  # of a side, along any one coordinate


def faces(box: Box) -> list[Face]:
    """The faces of the box, less those across a parameter."""
    axes = [axis for axis, name in enumerate(box.names) if name not in box.parameters]
    return [Face(axis, high) for axis in axes for high in (False, True)]


def on_face(face: Face, points: Points, box: Box) -> np.ndarray:
    return points[:, face.axis] == box.position(face)


def on_a_face(points: Points, box: Box) -> np.ndarray:
    """Whether each point lies on any face of the box."""
    return np.any([on_face(face, points, box) for face in faces(box)], axis=0)


def are_enough_for_a_wall(points: Points, box: Box) -> bool:
    fewest = max(FEWEST_POINTS, 2 * len(box.space))
    return len(box.space) > 1 and len(np.unique(points[:, box.space], axis=0)) >= fewest


def lie_on_a_surface(points: Points, box: Box) -> bool:
    """Whether each point's nearest neighbours lie flat in space. Scattered data do not."""
    unit = np.unique(points[:, box.space], axis=0) / (box.high - box.low)[box.space]
    near = KDTree(unit).query(unit[:_NEIGHBOURHOODS], min(2 * len(box.space) + 1, len(unit)))[1]
    groups = unit[near] - unit[near].mean(axis=1, keepdims=True)
    spreads = np.linalg.svd(groups, compute_uv=False)
    return bool(np.median(spreads[:, -1] / spreads[:, 0]) < _FLAT)


def fills(points: Points, region: Region, parts: Parts) -> bool:
    """Whether points leave no larger gaps than random ones do, inside or on these `parts`."""
    box, random = region.box, np.random.default_rng(0)

    def drawn(count: int) -> Points:
        return (region.sample(parts, count, "random", random)[0] - box.low) / (box.high - box.low)

    unit = np.unique((points - box.low) / (box.high - box.low), axis=0)
    if len(unit) < FEWEST_POINTS:
        return False
    unit = random.permutation(unit)[:MOST_COMPARED]
    probes = drawn(2 * MOST_COMPARED // len(box.names))
    marks = np.sort(np.vstack([probes.min(axis=0), unit, probes.max(axis=0)]), axis=0)
    if np.diff(marks, axis=0).max() > _WIDEST_GAP:
        return False
    # Only in a box are the points as dense at every value of a coordinate.
    for line, probed in zip(marks.T, probes.T, strict=True) if not region.axes else ():
        pairs = zip(*sampling.holes(line), strict=True)
        if any(np.mean((start < probed) & (probed < end)) > _LEAST_HOLE for start, end in pairs):
            return False
    # A ball leaves only small gaps in the corners of a box, so it is looked for by itself.
    radii = [np.linalg.norm(each[:, box.space] - 0.5, axis=1) for each in (unit, probes)]
    if len(box.space) > 1 and radii[0].max() <= 0.5 + 1e-6 < radii[1].max() - 0.1:
        return False

    def widest_gap(cloud: Points) -> float:
        return float(KDTree(cloud).query(probes)[0].max())

    by_chance = np.median([widest_gap(drawn(len(unit))) for _ in range(5)])
    factor = max(_BY_CHANCE[0] ** (1 / (len(box.names) - bool(parts))), _BY_CHANCE[1])
    return bool(widest_gap(unit) <= factor * by_chance)
