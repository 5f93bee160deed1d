"""The parts of a region that have networks of their own, and the part that holds each point."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int

from pinntk.geometry.indicators import Indicator, indicator, library_of
from pinntk.geometry.region import Region
from pinntk.geometry.shapes.base import Shape
from pinntk.util.precision import float_type
from pinntk.util.pytrees import pytree, static

_WHOLE = -1  # the part of a field that has one network
_ROUND_OFFS = {"float32": 4, "float64": 32}  # by which a point on a wall may be off it
_POINTS_AT_ONCE = 2**14


def wall_round_off(region: Region) -> Float[np.ndarray, " dim"]:
    """The distance along each axis within which a point may lie on either side of a wall."""
    largest = np.abs([region.box.low, region.box.high]).max(axis=0).astype(float_type())
    return _ROUND_OFFS[float_type().name] * np.spacing(largest).astype(np.float64)


@pytree
@dataclasses.dataclass(frozen=True)
class Pieces:
    """A function from points to the number of the part that gives each field there.

    It runs in NumPy or in JAX. A point on the region's boundary may lie a rounding error outside
    every part. So it is moved `within` the box, and if shapes cut the `region`, those of its
    neighbours at `offsets` that are inside vote.

    Attributes:
        parts: the indicator of each part.
        by_field: the parts among which each field is split, or none if it has one network.
        axes: the coordinates on which the parts depend.
    """

    parts: tuple[Indicator, ...]
    region: Indicator | None
    within: Float[ArrayLike, "2 dim"]
    offsets: Float[ArrayLike, "offsets dim"]
    by_field: tuple[tuple[int, ...], ...] = static()
    axes: tuple[int, ...] = static()

    @classmethod
    def of(
        cls, parts: Sequence[Shape], by_field: Sequence[Sequence[int]], region: Region
    ) -> "Pieces":
        step, box = wall_round_off(region), region.box
        steps = np.diag(step)[list(region.axes)]
        return cls(
            tuple(map(indicator, parts)),
            indicator(region.shape) if region.axes else None,
            np.array([box.low + 2 * step, box.high - 2 * step]),
            np.vstack([0 * step, steps, -steps]),
            tuple(map(tuple, by_field)),
            _axes_of(parts, region),
        )

    @property
    def split_fields(self) -> list[int]:
        """The fields that several networks give."""
        return [field for field, parts in enumerate(self.by_field) if len(parts) > 1]

    def fields_on(self, part: int | None) -> tuple[int, ...]:
        """The fields that the network of a `part` gives, or with None, those that have no parts."""
        return tuple(f for f, parts in enumerate(self.by_field) if part in (parts or [None]))

    def __call__(self, points: Float[ArrayLike, "*points dim"]) -> Int[Any, "*points fields"]:
        xp, shape = library_of(points), np.shape(points)[:-1]
        if xp is np and len(shape) == 1 and shape[0] > _POINTS_AT_ONCE:
            some = np.array_split(np.asarray(points), shape[0] // _POINTS_AT_ONCE + 1)
            return np.concatenate([self(part) for part in some])
        points = points if xp is np else jax.lax.stop_gradient(points)
        around = xp.clip(points, *xp.asarray(self.within))[..., None, :] + self.offsets
        votes = 1 if self.region is None else 1 + around.shape[-2] * self.region(around)
        scores = [(votes * part(around)).sum(axis=-1) for part in self.parts]
        found = []
        for parts in self.by_field:
            if not parts:
                found.append(xp.full(shape, _WHOLE))
                continue
            best = xp.stack([scores[part] for part in parts], axis=-1).argmax(axis=-1)
            found.append(xp.asarray(parts)[best])
        return xp.stack(found, axis=-1)

    def differ(self, a: np.ndarray, b: np.ndarray) -> Bool[np.ndarray, "points fields"]:
        """Whether each field has another network at each point of `a` than at that of `b`."""
        return np.asarray(self(a) != self(b))


def _axes_of(parts: Sequence[Shape], region: Region) -> tuple[int, ...]:
    """The axes of the parts' surfaces, other than the faces of the box."""
    surfaces = (surface for part in parts for surface in part.surfaces)
    return tuple(sorted({a for s in surfaces if not region.is_a_face(s) for a in s.axes}))
