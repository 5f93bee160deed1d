"""Uniform points inside a region that is made of shapes.

Most regions keep those points of a Sobol sequence that fall inside. A thin one is reached from its
boundary instead: chords that start evenly on it, in all directions alike, cover the inside evenly
once each is weighted by its length and by the cosine of its angle to the normal.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from pinntk.errors import InputError
from pinntk.geometry import candidates
from pinntk.geometry.shapes.base import Points, unit_length
from pinntk.geometry.solid import Solid
from pinntk.geometry.walls import Wall, on_walls

_PROBES = 2**14  # candidates from which the share inside is estimated
_THIN = 1 / 200  # the share of candidates inside, below which chords are faster
_POOL = 8  # chords for each point


@dataclasses.dataclass(frozen=True, eq=False)
class Interior:
    """A sampler of the inside of `solid`. `boundary` gives its walls, if chords need them."""

    solid: Solid
    boundary: Callable[[], Sequence[Wall]]

    @functools.cached_property
    def _envelope(self) -> tuple[Callable[[np.ndarray], Points], float, int]:
        solid = self.solid
        return candidates.envelope(solid.shape.bounds, list(range(len(solid.sides))), solid.ball)

    @functools.cached_property
    def _share_inside(self) -> float:
        if (np.diff(self.solid.shape.bounds, axis=0) <= 0).any():
            return 0.0
        fill, _, columns = self._envelope
        unit = next(candidates.unit_rows(columns, _PROBES, "sobol", np.random.default_rng(0)))
        return float(self.solid.shape.contains(fill(unit)).mean())

    @property
    def empty(self) -> bool:
        return not (self._share_inside or self.boundary())

    def draw(self, count: int, method: str, random: np.random.Generator) -> Points:
        if self._share_inside < _THIN and self.boundary():
            return self._on_chords(count, method, random)
        fill, _, columns = self._envelope
        found, have = [], 0
        rows = candidates.unit_rows(columns, 1.1 * count / self._share_inside, method, random)
        while have < count:
            points = fill(next(rows))
            found.append(points[self.solid.shape.contains(points)])
            have += len(found[-1])
        return np.concatenate(found)[:count]

    def _on_chords(self, count: int, method: str, random: np.random.Generator) -> Points:
        solid = self.solid
        chords = max(min(_POOL * count, 2 * count + 2**16), 1024)
        starts, normals = on_walls(self.boundary(), chords, method, random)
        directions = random.standard_normal(starts.shape)
        directions[:, solid.outside_space] = 0
        directions = unit_length(directions)
        cosines = (directions * normals).sum(axis=1)
        directions *= -np.sign(cosines)[:, None]
        lengths = self._lengths(starts, directions)
        points = starts + (random.random(chords) * lengths)[:, None] * directions
        weights = np.abs(cosines) * lengths * solid.shape.contains(points)
        if not weights.any():
            raise InputError("the region is too thin to hold points; widen it, or give your own")
        if method == "random":
            kept = random.choice(chords, count, p=weights / weights.sum())
        else:
            kept = candidates.stratified(points / solid.sides, weights, count)
        # A chord with much weight is taken several times, each at a place of its own.
        anew = starts[kept] + (random.random(count) * lengths[kept])[:, None] * directions[kept]
        again = solid.shape.contains(anew)
        again[np.unique(kept, return_index=True)[1]] = False
        return np.where(again[:, None], anew, points[kept])

    def _lengths(self, starts: Points, directions: Points) -> np.ndarray:
        """The length of each chord, from its start to where it first leaves the region."""
        contains = self.solid.shape.contains
        high = np.linalg.norm(self.solid.steps(directions), axis=1)
        low = np.zeros_like(high)
        going = np.arange(len(starts))
        while len(going):
            going = going[contains(starts[going] + high[going, None] * directions[going])]
            low[going], high[going] = high[going], 2 * high[going]
        for _ in range(8):
            middle = (low + high) / 2
            inside = contains(starts + middle[:, None] * directions)
            low, high = np.where(inside, middle, low), np.where(inside, high, middle)
        return low
