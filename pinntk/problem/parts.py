"""The parts of the region that have networks of their own: reading them, and checking them."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinntk.errors import InputError, located
from pinntk.geometry.joints import crossings
from pinntk.geometry.pieces import Pieces
from pinntk.geometry.region import Region
from pinntk.geometry.shapes.base import Mask, Points, Shape
from pinntk.operators.interpolation import ROUNDING
from pinntk.problem.regions import samples_of, shape_of
from pinntk.util.sampling import sample

_SAMPLES = 4096
_FEWEST_IN_A_PART = 48
_OFF_A_WALL = 1e-8  # of the domain's sides


class Part(NamedTuple):
    """The part of the region `on` which a network gives its `fields`, by their numbers."""

    on: str
    fields: tuple[int, ...]


def read_pieces(parts: Mapping[str, Part], fields: Sequence[str], region: Region) -> Pieces | None:
    """The pieces of networks by their keys. Each field must have one network at every point."""
    if not parts:
        return None
    shapes = {}
    for place, part in parts.items():
        with located(f"{place}.on"):
            shapes[place] = shape_of(part.on, region.shapes, region.box)
    by_field = [[place for place in parts if f in parts[place].fields] for f in range(len(fields))]
    points = spread_points(region)
    for field, places in zip(fields, by_field, strict=True):
        if places:
            _require_one_network(field, {place: shapes[place] for place in places}, region, points)
    numbers = [list(map(list(parts).index, places)) for places in by_field]
    return Pieces.of(list(shapes.values()), numbers, region)


def spread_points(region: Region) -> Points:
    """Points all over the region, with some in each shape, however small that is."""
    inside = region.sample(None, _SAMPLES, "sobol", np.random.default_rng(0))[0]
    points = np.vstack([inside, *(samples_of(one, region.box) for one in region.shapes.values())])
    return points[region.shape.contains(points)]


def with_small_parts(points: Points, pieces: Pieces, region: Region) -> Points:
    """The `points`, with more in each part that has too few to show whether an equation holds."""
    samples, found = spread_points(region), [points]
    ours, theirs = pieces(points), pieces(samples)
    for part in np.unique(theirs, axis=0):
        lacking = _FEWEST_IN_A_PART - (ours == part).all(axis=1).sum()
        own = samples[(theirs == part).all(axis=1)]
        found.append(own[sample(len(own), max(lacking, 0))])
    return np.vstack(found)


def across(walls: Points, ways: Points, region: Region) -> tuple[Points, Points]:
    """Points that are clearly to either side of some `crossings`."""
    step = (
        _OFF_A_WALL * ways / np.linalg.norm(ways / np.ptp(region.bounds, axis=0), axis=1)[:, None]
    )
    return walls - step, walls + step


def _require_one_network(
    field: str, shapes: Mapping[str, Shape], region: Region, points: Points
) -> None:
    def holders(points: Points) -> np.ndarray:
        return np.column_stack([shape.contains(points) for shape in shapes.values()])

    # A thin gap or overlap shows beside the walls.
    points = np.vstack([points, *across(*crossings(holders, points), region)])
    points = points[region.shape.contains(points)]
    held, places = holders(points), list(shapes)
    for place, holds in zip(places, held.T, strict=True):
        if not holds.any():
            raise InputError(f"{place}.on: no part of the region lies in it")
    counts = held.sum(axis=1)
    if not counts.all():
        raise InputError(
            f"networks: no network gives {field} at {region.box.place(points[counts.argmin()])}, "
            f"which is outside {' and '.join(f'{place}.on' for place in places)}; add a network "
            'for the rest of the region, as with on = "domain - NAME"'
        )
    if counts.max() > 1:
        first, second, *_ = np.array(places)[held[counts.argmax()]]
        raise InputError(
            f"{second}.on: it overlaps {first}.on at {region.box.place(points[counts.argmax()])}, "
            f"and only one network can give {field} there"
        )


def is_joint(pieces: Pieces, region: Region, fields: Collection[int], points: Points) -> Mask:
    """Whether each point is a rounding error from a joint of one of these `fields`, or of any."""
    box, own = region.box, sorted(fields) or slice(None)
    steps = np.diag(ROUNDING * (box.high - box.low))[list(pieces.axes)]
    found = [pieces.differ(points - step, points + step)[:, own].any(axis=1) for step in steps]
    return np.any([np.zeros(len(points), bool), *found], axis=0)
