"""Whether a table's coordinates are in the units of the domain, as far as their extents tell.

A change of units scales a coordinate about zero. So a table is in other units if a usual factor
lays it over the domain, or if it is far nearer to zero than the domain reaches, or far further. A
table that merely covers a part of the domain, or more than it, is neither. Measurements often cover
only a small part, so they need more evidence than a function's table does.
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
_ODD_FACTORS = (1 / 0.3048, 2.54, 304.8, 30.48)  # of feet and inches; only a close fit counts
_CENTIMETRE = 10  # millimetres; also an everyday ratio of a part to the whole
_PREFIXES = (10, 1e2, 1e3, 1e6, 1e9)
_METRES = {"km": 1e3, "m": 1, "cm": 1e-2, "mm": 1e-3, "ft": 0.3048, "in": 0.0254}
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "yr": 365 * 86400}
_OTHER_SPELLINGS = {"sec": "s", "hr": "h", "hour": "h", "day": "d", "year": "yr", "inch": "in"}
_CLOSE_FIT = 0.002  # of a side's length
_ROUNDING = 1e-5  # of a side's length
_NOISE = 1e-7  # of the domain's reach: float32's round-off about zero
_MARGIN = 1.05


@dataclasses.dataclass(frozen=True)
class Extent:
    """The range that a table covers in one coordinate, beside the range of the domain.

    `values` are the column's distinct values in order, and `unit` is the one that it states.
    """

    name: str
    header: str
    values: np.ndarray
    low: float
    high: float
    unit: str | None = None

    def __str__(self) -> str:
        first, last = self.values[[0, -1]]
        own = f"from {first:.6g} to {last:.6g}" if self.varies else f"= {first:.6g}"
        return f"{self.header} {own}, where the domain's is from {self.low:.6g} to {self.high:.6g}"

    @property
    def reach(self) -> float:
        """The table's greatest distance from zero, as a multiple of the domain's."""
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
        """Whether no part of the table lies in the domain."""
        slack = _ROUNDING * (self.high - self.low)
        return bool(self.values[-1] < self.low - slack or self.values[0] > self.high + slack)

    def scaled(self, factor: float) -> "Extent":
        return dataclasses.replace(self, values=factor * self.values)

    def conversion(self, factors: Sequence[float], tolerance: float | None = None) -> float | None:
        """The one of `factors` that takes the table's ends to the domain's, if any does."""
        if not (self.varies and factors):
            return None
        if tolerance is None:  # cell centres and scattered points stop short of the ends
            tolerance = min(0.02 + 2 / len(self.values), 0.15)
        ends = self.values[[0, -1]]
        misses = {factor: np.abs(factor * ends - [self.low, self.high]).max() for factor in factors}
        best = min(misses, key=lambda factor: misses[factor])
        return best if misses[best] <= tolerance * (self.high - self.low) else None

    @property
    def stated_factors(self) -> list[float]:
        """The factors from the unit that the column states to the other usual ones."""
        sizes = _SECONDS if is_time(self.name) else _METRES
        unit = self.unit or ""
        unit = _OTHER_SPELLINGS.get(unit.lower().removesuffix("s"), unit)
        if unit not in sizes:
            return []
        return [sizes[unit] / size for other, size in sizes.items() if other != unit]

    @property
    def usual_conversion(self) -> float | None:
        """The factor of a usual change of units that lays the table over the domain, if any."""
        if is_time(self.name):
            return self.conversion([*self.stated_factors, *_both_ways(_TIME_FACTORS)])
        usual = self.conversion([*self.stated_factors, *_both_ways(_SPACE_FACTORS)])
        return usual or self.conversion(_both_ways(_ODD_FACTORS), _CLOSE_FIT)

    @property
    def is_converted_by_its_unit(self) -> bool:
        """Whether it covers little of the domain, and would cover most in another usual unit."""
        converted = map(self.scaled, self.stated_factors)
        return self.covered < 0.05 and any(e.covered > 0.75 and e.reach <= 1 for e in converted)

    @property
    def is_huddled(self) -> bool:
        """Whether the table would still fit in the domain after a change of prefix."""
        return self.reach * (1e3 if is_time(self.name) else 1e2) <= _MARGIN

    @property
    def is_sprawling(self) -> bool:
        """Whether the table dwarfs the domain, or is tenfold and too coarse to resolve it."""
        if self.reach >= (500 if is_time(self.name) else 50) and len(self.values) > 2:
            return True
        inside = len(self.values[(self.low <= self.values) & (self.values <= self.high)])
        return self.reach * _MARGIN >= _CENTIMETRE and inside <= 2 and len(self.values) > 4


def require_same_units(extents: Sequence[Extent], is_measured: bool = False) -> None:
    """Refuses a table in other units than the domain's. One that `is_measured` is a term's data."""
    space = [extent for extent in extents if not is_time(extent.name)]
    time = [extent for extent in extents if is_time(extent.name)]
    suspects = [extent for extent in extents if extent.is_outside or extent.is_sprawling]
    if is_measured:
        suspects += _clearly_converted(space) + _clearly_converted(time)
    else:
        converted = (e for e in extents if e.usual_conversion or e.is_converted_by_its_unit)
        suspects += [e for e in converted if not (e.is_outside or e.is_sprawling)]
    suspects = suspects or _huddled(space) or _huddled(time)
    if not (suspects or is_measured):
        suspects = _in_centimetres(space)
    if suspects:
        raise InputError(
            f"it seems to be in other units than the domain: it has {described(suspects)}. "
            f"To convert it, {_conversion_remedy(suspects)}; a factor of 1 says that the "
            "units are right"
        )


def possibly_converted(extents: Sequence[Extent]) -> list[Extent]:
    """The extents that some change of units would lay over the domain, though none is certain."""
    return [e for e in extents if e.usual_conversion or e.conversion(_both_ways([_CENTIMETRE]))]


def _clearly_converted(extents: list[Extent]) -> list[Extent]:
    """The coordinates of space, or of time, of measurements that cannot be in the right units.

    A small factor fits a part of the domain by chance. So it counts only if the column states a
    unit that it converts, or if it fits several coordinates.
    """
    varying = [extent for extent in extents if extent.varies]
    factors = [extent.usual_conversion for extent in varying]
    for extent, factor in zip(varying, factors, strict=True):
        if factor is None:  # all coordinates of space share one unit
            return []
        is_stated = extent.conversion(extent.stated_factors, 0.02) is not None
        is_large = factor >= (1e3 if is_time(extent.name) else 1e2)
        if not (is_stated or is_large or factors.count(factor) > 1):
            return []
    return varying


def _both_ways(factors: Sequence[float]) -> list[float]:
    return [each for factor in factors for each in (factor, 1 / factor)]


def is_miniature(extents: Sequence[Extent]) -> bool:
    """Whether points fill a copy of the domain's space that is at least 1,000 times smaller."""
    factors = [extent.usual_conversion for extent in extents if not is_time(extent.name)]
    return bool(factors) and all(factor is not None and factor >= 1e3 for factor in factors)


def _huddled(extents: list[Extent]) -> list[Extent]:
    """The extents if all crowd near zero. A probe across a thin layer does so in only one."""
    if all(extent.is_huddled for extent in extents):
        return [extent for extent in extents if extent.varies and extent.reach > _NOISE]
    return []


def _in_centimetres(space: list[Extent]) -> list[Extent]:
    """The extents that a factor of ten fits, if a second coordinate or the header confirms it."""
    tenfold = [extent for extent in space if extent.conversion(_both_ways([_CENTIMETRE]))]
    if len(tenfold) > 1:
        return tenfold
    return [e for e in tenfold if ("cm" if e.reach < 1 else "mm") in e.header.removeprefix(e.name)]


def excess_of(extents: Sequence[Extent]) -> str:
    """A clause for a message, with the extents that pass the domain's."""
    beyond = [e for e in extents if e.values[0] < e.low or e.values[-1] > e.high]
    if not beyond:
        return ""
    converted = [extent for extent in beyond if extent.usual_conversion]
    remedy = f". If its units differ, {_conversion_remedy(converted)}" if converted else ""
    return f"; the table has {described(beyond)}{remedy}"


def described(extents: Sequence[Extent]) -> str:
    return ", and ".join(map(str, extents))


def _conversion_remedy(extents: Sequence[Extent]) -> str:
    """The key `scale` with the factors that fit. No factor is made up where none does."""
    factors = {extent.name: _likeliest_factor(extent) for extent in extents}
    if None in factors.values():
        names = ", ".join(f"{name} = ..." for name in factors)
        return f'shift it in the file, or give your own scale = {{{names}}} beside file = "..."'
    listed = ", ".join(f"{name} = {factor:.10g}" for name, factor in factors.items())
    return f'give factors such as scale = {{{listed}}} beside file = "..."'


def _likeliest_factor(extent: Extent) -> float | None:
    """The usual factor that brings a table into the domain, and nearest to filling it."""
    if fitting := extent.usual_conversion:
        return fitting
    usual = _both_ways(_TIME_FACTORS if is_time(extent.name) else _PREFIXES)
    reaches = {}
    for factor in extent.stated_factors or usual:
        scaled = extent.scaled(factor)
        overlaps = scaled.covered > 0 if extent.varies else not scaled.is_outside
        if overlaps and 0.1 <= scaled.reach <= _MARGIN:
            reaches[factor] = scaled.reach
    return max(reaches, key=lambda factor: reaches[factor], default=None)
