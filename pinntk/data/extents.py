"""Whether a table's coordinates are in the units of the domain, as far as their extents tell.

A change of units scales a coordinate about zero. So a table is in other units if a usual factor
lays it over the domain, or if it is far nearer to zero than the domain reaches, or far further.
A table that merely covers a part of the domain, or more than it, is neither.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from pinntk.data.misnamed import is_time
from pinntk.errors import InputError

Bounds = Mapping[str, tuple[float, float]]

_SPACE_FACTORS = (1e3, 1e2, 1e4, 1e6, 1e9, 25.4, 1 / 0.0254, 180 / math.pi)
_TIME_FACTORS = (1e3, 1e6, 1e9, 60, 3600, 86400)
_CENTIMETRE = 10  # millimetres; also an everyday ratio of a part to the whole
_ROUNDING = 1e-5  # of a side's length
_NOISE = 1e-7  # of the domain's reach: float32's round-off about zero
_MARGIN = 1.05


@dataclasses.dataclass(frozen=True)
class Extent:
    """A table's distinct `values` of one coordinate, in order, and the domain's two ends."""

    name: str
    header: str
    values: np.ndarray
    low: float
    high: float

    @classmethod
    def of(cls, name: str, header: str, column: np.ndarray, bounds: Bounds) -> "Extent":
        return cls(name, header, np.unique(column), *bounds[name])

    def __str__(self) -> str:
        first, last = self.values[[0, -1]]
        own = f"from {first:.6g} to {last:.6g}" if self.values[1:].size else f"= {first:.6g}"
        return f"{self.header} {own}, where the domain's is from {self.low:.6g} to {self.high:.6g}"

    @property
    def reach(self) -> float:
        """How far the table gets from zero, over how far the domain does."""
        return np.abs(self.values).max() / max(abs(self.low), abs(self.high))

    @property
    def varies(self) -> bool:
        return len(self.values) > 1

    @property
    def covered(self) -> float:
        """The share of the domain's side that lies within the table."""
        first, last = np.clip(self.values[[0, -1]], self.low, self.high)
        return (last - first) / (self.high - self.low)

    @property
    def is_outside(self) -> bool:
        slack = _ROUNDING * (self.high - self.low)
        return bool(self.values[-1] < self.low - slack or self.values[0] > self.high + slack)

    def conversion(self, factors: Sequence[float]) -> float | None:
        """One of `factors`, or its inverse, that takes the table's ends to the domain's."""
        if not self.varies:
            return None
        # Cell centres and scattered points stop short of the ends.
        tolerance = min(0.02 + 2 / len(self.values), 0.15) * (self.high - self.low)
        ends = self.values[[0, -1]]
        misses = {
            factor: np.abs(factor * ends - [self.low, self.high]).max()
            for usual in factors
            for factor in (usual, 1 / usual)
        }
        best = min(misses, key=lambda factor: misses[factor])
        return best if misses[best] <= tolerance else None

    @property
    def usual_conversion(self) -> float | None:
        return self.conversion(_TIME_FACTORS if is_time(self.name) else _SPACE_FACTORS)

    @property
    def is_huddled(self) -> bool:
        """Whether it would still fit in the domain after the smallest usual change of prefix."""
        return self.reach * (1e3 if is_time(self.name) else 1e2) <= _MARGIN

    @property
    def is_sprawling(self) -> bool:
        """Whether it dwarfs the domain, or is ten times as large and does not resolve it."""
        if self.reach >= (500 if is_time(self.name) else 50) and len(self.values) > 2:
            return True
        inside = len(self.values[(self.low <= self.values) & (self.values <= self.high)])
        return self.reach * _MARGIN >= _CENTIMETRE and inside <= 2 and len(self.values) > 4


def require_same_units(extents: Sequence[Extent]) -> None:
    """Refuses a table in other units than the domain's, with the two extents."""
    space = [extent for extent in extents if not is_time(extent.name)]
    time = [extent for extent in extents if is_time(extent.name)]
    suspects = [e for e in extents if e.is_outside or e.is_sprawling or e.usual_conversion]
    suspects = suspects or _huddled(space) or _huddled(time) or _in_centimetres(space)
    if suspects:
        raise InputError(
            f"it seems to be in other units than the domain: it has {described(suspects)}. "
            f"To convert it, {_conversion_remedy(suspects)}; a factor of 1 says that the "
            "units are right"
        )


def is_miniature(extents: Sequence[Extent]) -> bool:
    """Whether points fill a copy of the domain's space that is at least 1,000 times smaller."""
    factors = [extent.usual_conversion for extent in extents if not is_time(extent.name)]
    return bool(factors) and all(factor is not None and factor >= 1e3 for factor in factors)


def _huddled(extents: list[Extent]) -> list[Extent]:
    """All coordinates of space share a unit, so a probe across a thin layer is no suspect."""
    if all(extent.is_huddled for extent in extents):
        return [extent for extent in extents if extent.varies and extent.reach > _NOISE]
    return []


def _in_centimetres(space: list[Extent]) -> list[Extent]:
    """A factor of ten needs a second sign: a second coordinate, or a unit in the header."""
    tenfold = [extent for extent in space if extent.conversion([_CENTIMETRE])]
    if len(tenfold) > 1:
        return tenfold
    return [e for e in tenfold if ("cm" if e.reach < 1 else "mm") in e.header.removeprefix(e.name)]


def excess_of(extents: Sequence[Extent]) -> str:
    """For the message about a point outside the domain: the extents that pass the domain's."""
    beyond = [e for e in extents if e.values[0] < e.low or e.values[-1] > e.high]
    if not beyond:
        return ""
    converted = [extent for extent in beyond if extent.usual_conversion]
    remedy = f". If its units differ, {_conversion_remedy(converted)}" if converted else ""
    return f"; the table has {described(beyond)}{remedy}"


def described(extents: Sequence[Extent]) -> str:
    return ", and ".join(map(str, extents))


def _conversion_remedy(extents: Sequence[Extent]) -> str:
    """The key `scale`, with the factors that fit, or else with the nearest power of a thousand."""
    factors = []
    for extent in extents:
        nearest = 1e3 ** -round(math.log(extent.reach or 1, 1e3))
        factor = extent.usual_conversion or extent.conversion([_CENTIMETRE]) or nearest
        factors.append(f"{extent.name} = {factor:.10g}")
    return f'give factors such as scale = {{{", ".join(factors)}}} beside file = "..."'
