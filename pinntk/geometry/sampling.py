"""Collocation points in a box or on its faces."""

import contextlib
import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import ConvexHull, KDTree, QhullError
from scipy.stats import qmc

from pinntk.errors import InputError
from pinntk.geometry.box import Box, Face
from pinntk.geometry.candidates import shares
from pinntk.geometry.shapes.base import Mask, Points

Count = int | Mapping[str, int] | None

_FEWEST_GAPS = 6
_HOLE_IN_A_GRID = 3.5  # spacings


def sample(
    box: Box,
    faces: Sequence[Face] | None,
    count: Count,
    method: str | None,
    random: np.random.Generator,
) -> tuple[Points, Points | None]:
    """Draw points on `faces`, with their outward normals, or inside the box if it is None.

    With no `method`, counts by axis make a grid, and a single count makes a Sobol sequence.
    """
    method = method or ("grid" if isinstance(count, Mapping) else "sobol")
    every = list(range(len(box.names)))
    if faces is None:
        return _fill(box, every, count, method, random), None
    free = [[axis for axis in every if axis != face.axis] for face in faces]
    counts = [count] * len(faces)
    if isinstance(count, int) and len(every) > 1:
        if count < len(faces):
            raise InputError(f"{count} point(s) cannot cover {len(faces)} faces")
        counts = list(shares(count, [np.prod((box.high - box.low)[axes]) for axes in free]))
    points, normals = [], []
    for face, axes, share in zip(faces, free, counts, strict=True):
        points.append(_fill(box, axes, share, method, random))
        points[-1][:, face.axis] = box.position(face)
        normals.append(np.tile(box.normal(face), (len(points[-1]), 1)))
    return np.concatenate(points), np.concatenate(normals)


def total(box: Box, faces: Sequence[Face] | None, count: Count) -> int:
    """How many points `sample` gives, without drawing them."""
    if not isinstance(count, Mapping):
        return len(faces) if faces and len(box.names) == 1 else count or 0
    fixed = [box.names[face.axis] for face in faces] if faces else [None]
    return sum(math.prod(count.get(x, 1) for x in box.names if x != name) for name in fixed)


def test_points(box: Box, cloud: Points | None = None) -> Points:
    """Points at which to measure errors, in the box or the part that a user's `cloud` fills."""
    dimension = len(box.names)
    if dimension > 2:
        unit = qmc.Sobol(dimension, rng=1).random(1024)
    else:
        # A little off the cells' centres, which a training grid could hit.
        cells = 400 if dimension == 1 else 48
        lines = [(np.arange(cells) + math.pi / 6) / cells] * dimension
        unit = np.stack([line.ravel() for line in np.meshgrid(*lines, indexing="ij")], axis=1)
    points = box.low + unit * (box.high - box.low)
    return points if cloud is None else among(box, points, cloud)


def among(box: Box, points: Points, cloud: Points) -> Points:
    """The `points` that a `cloud` covers, less those beyond its outermost ones in space."""
    kept = covered(box, points, cloud)
    if len(box.space) in (2, 3):
        with contextlib.suppress(QhullError):  # if the cloud is flat
            sides = (box.high - box.low)[box.space]
            planes = ConvexHull(cloud[:, box.space] / sides).equations
            heights = points[:, box.space] / sides @ planes[:, :-1].T + planes[:, -1]
            inside = kept & (heights <= 1e-9).all(axis=1)
            kept = inside if inside.any() else kept
    return points[kept]


def covered(box: Box, points: Points, cloud: Points) -> Mask:
    """Which `points` lie among those of `cloud`. All do, if none would or it cannot be told."""
    everywhere = np.ones(len(points), bool)
    if len(box.names) == 1:
        starts, ends = holes(cloud[:, 0])
        return ((starts < points) & (points < ends)).sum(axis=1) == 0
    cloud = np.unique(cloud, axis=0)
    if len(cloud) <= 2:
        return everywhere
    scaled, unit = ((each - box.low) / (box.high - box.low) for each in (cloud, points))
    tree = KDTree(scaled)
    distance, nearest = tree.query(unit)
    near = distance <= tree.query(scaled, k=3)[0][nearest, 2]  # the local spacing
    return near if near.any() else everywhere


def holes(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two ends of each gap among points on a line that is too wide for a grid or for chance.

    It must also be wide beside the gaps next to it, so that a coarser part of a grid is no hole.
    """
    marks = np.unique(marks)
    gaps = np.diff(marks)
    if len(gaps) < _FEWEST_GAPS:
        return marks[:0], marks[:0]
    usual = np.median(gaps)
    is_regular = np.mean(np.abs(gaps - usual) < usual / 100) > 0.8
    # Of n random gaps, the widest is about ln n times their mean.
    widest = (
        _HOLE_IN_A_GRID * usual if is_regular else (2 * np.log(len(gaps)) + 6) * usual / np.log(2)
    )
    beside = np.maximum(np.append(gaps[1:], 0), np.append(0, gaps[:-1]))
    is_hole = (gaps > widest) & (gaps > _HOLE_IN_A_GRID * beside)
    return marks[:-1][is_hole], marks[1:][is_hole]


def between(cloud: Points, count: int, box: Box) -> Points:
    """Draw new points, each on the segment from a point of `cloud` to a near neighbour."""
    dimension = cloud.shape[1]
    if dimension == 1:
        starts, ends = holes(cloud[:, 0])
        length = np.ptp(cloud) - np.sum(ends - starts)
        points = cloud.min() + length * (np.arange(count)[:, None] + math.pi / 6) / count
        for start, end in zip(starts, ends, strict=True):
            points[points > start] += end - start
        return points
    random = np.random.default_rng(0)
    scaled = cloud / (box.high - box.low)
    starts = random.integers(len(cloud), size=count)
    near = KDTree(scaled).query(scaled[starts], k=min(2 * dimension + 1, len(cloud)))[1]
    ends = near[np.arange(count), random.integers(1, near.shape[1], size=count)]
    return cloud[starts] + random.random((count, 1)) * (cloud[ends] - cloud[starts])


def _fill(
    box: Box, axes: list[int], count: Count, method: str, random: np.random.Generator
) -> Points:
    """Points spread over `axes`, with the other coordinates at their low ends."""
    if not axes:
        return box.low[None].copy()
    if count is None:
        raise InputError("the term has no points; give a count, counts by axis or a list of points")
    shape = None
    if isinstance(count, Mapping):
        for name in count:
            box.axis(name)
        missing = [box.names[axis] for axis in axes if box.names[axis] not in count]
        if missing:
            raise InputError(f"there is no count for {', '.join(missing)}")
        shape = [count[box.names[axis]] for axis in axes]
        count = math.prod(shape)
    if method == "grid":
        lines = [np.linspace(0, 1, n) if n > 1 else [0.5] for n in shape or _grid(count, len(axes))]
        unit = np.stack([line.ravel() for line in np.meshgrid(*lines, indexing="ij")], axis=1)
    elif method == "random":
        unit = random.random((count, len(axes)))
    else:
        unit = qmc.Sobol(len(axes), rng=random).random_base2(math.ceil(math.log2(count)))[:count]
    points = np.tile(box.low, (count, 1))
    points[:, axes] = box.low[axes] * (1 - unit) + box.high[axes] * unit
    return points


def _grid(count: int, dimension: int) -> list[int]:
    """The most even way to write `count` as a product, longest side first."""
    shape = []
    rest = count
    for left in range(dimension, 0, -1):
        even = int(rest ** (1 / left) + 1e-6)
        shape.append(next(n for n in range(even, 0, -1) if rest % n == 0))
        rest //= shape[-1]
    if max(shape) > 4 * min(shape):
        raise InputError(
            f"{count} points do not make an even grid in {dimension} dimensions; give counts by "
            "axis, such as {x = 32, t = 16}"
        )
    return sorted(shape, reverse=True)
