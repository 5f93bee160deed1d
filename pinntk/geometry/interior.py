"""Points inside a region.

Most regions keep those points of a Sobol sequence that fall inside. A thin one is reached from its
boundary instead: chords that start evenly on it, in all directions alike, cover the inside evenly
once each is weighted by its length and by the cosine of its angle to the normal.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from pinntk.errors import InputError
from pinntk.geometry import spreading
from pinntk.geometry.shapes.base import Points, unit_length
from pinntk.geometry.solid import Solid
from pinntk.geometry.walls import Wall, on_walls

_LOOK = 2**14
_THIN = 1 / 200  # the share of candidates inside, below which chords are faster
_POOL = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Interior:
    solid: Solid
    boundary: Callable[[], Sequence[Wall]]

    @functools.cached_property
    def _envelope(self) -> tuple[Callable[[np.ndarray], Points], float, int]:
        solid = self.solid
        return spreading.envelope(solid.shape.bounds, list(range(len(solid.sides))), solid.ball)

    @functools.cached_property
    def _rate(self) -> float:
        if (np.diff(self.solid.shape.bounds, axis=0) <= 0).any():
            return 0.0
        fill, _, columns = self._envelope
        unit = next(spreading.unit_rows(columns, _LOOK, "sobol", np.random.default_rng(0)))
        return float(self.solid.shape.contains(fill(unit)).mean())

    @property
    def empty(self) -> bool:
        return not (self._rate or self.boundary())

    def draw(self, count: int, method: str, random: np.random.Generator) -> Points:
        if self._rate < _THIN and self.boundary():
            return self._on_chords(count, method, random)
        (fill, _, columns), found, have = self._envelope, [], 0
        rows = spreading.unit_rows(columns, 1.1 * count / self._rate, method, random)
        while have < count:
            points = fill(next(rows))
            found.append(points[self.solid.shape.contains(points)])
            have += len(found[-1])
        return np.concatenate(found)[:count]

    def _on_chords(self, count: int, method: str, random: np.random.Generator) -> Points:
        solid, many = self.solid, max(min(_POOL * count, 2 * count + 2**16), 1024)
        starts, normals = on_walls(self.boundary(), many, method, random)
        ways = random.standard_normal(starts.shape)
        ways[:, [solid.time] if solid.time is not None else []] = 0
        ways = unit_length(ways)
        cosines = (ways * normals).sum(axis=1)
        ways *= -np.sign(cosines)[:, None]
        lengths = self._lengths(starts, ways)
        points = starts + (random.random(many) * lengths)[:, None] * ways
        weights = np.abs(cosines) * lengths * solid.shape.contains(points)
        if not weights.any():
            raise InputError("the region is too thin to hold points; widen it, or give your own")
        if method == "random":
            kept = random.choice(many, count, p=weights / weights.sum())
        else:
            kept = spreading.stratified(points / solid.sides, weights, count)
        # A chord with much weight is taken several times, each at a place of its own.
        anew = starts[kept] + (random.random(count) * lengths[kept])[:, None] * ways[kept]
        again = solid.shape.contains(anew)
        again[np.unique(kept, return_index=True)[1]] = False
        return np.where(again[:, None], anew, points[kept])

    def _lengths(self, starts: Points, ways: Points) -> np.ndarray:
        """To where each chord first leaves the region."""
        contains = self.solid.shape.contains
        high = np.linalg.norm(self.solid.steps(ways), axis=1)
        low, going = 0 * high, np.arange(len(starts))
        while len(going := going[contains(starts[going] + high[going, None] * ways[going])]):
            low[going], high[going] = high[going], 2 * high[going]
        for _ in range(8):
            inside = contains(starts + (middle := (low + high) / 2)[:, None] * ways)
            low, high = np.where(inside, middle, low), np.where(inside, high, middle)
        return low
