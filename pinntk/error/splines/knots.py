"""Places the knots of the next mesh where the last solution is rough.

Along each axis, every cell gets an equal share of ∫ |u⁽ᵖ⁺¹⁾|^(1/p) dx for splines of degree p. This
is equidistribution, after `newnot` in de Boor's A Practical Guide to Splines.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from pinntk.error.splines.space import SplineSpace, grid
from pinntk.operators.indices import from_axes

Focus = tuple[int, float, float]
"""An axis, a place on it, and the length of the cell that is wanted there."""

_EVEN = 0.35  # the share of the cells that are spread evenly
_GROWTH = 0.35  # of a cell's length, from one to the next
_FEWEST = 3  # cells along an axis


def refined(
    space: SplineSpace,
    weights: np.ndarray | None,
    cells: float,
    inside: Callable[[np.ndarray], np.ndarray],
    foci: Sequence[Focus],
) -> SplineSpace:
    """A space of about so many `cells` for the spline with these `weights`, graded at `foci`."""
    densities = [np.ones(len(edges)) / np.ptp(edges) for edges in space.breaks]
    if weights is not None:
        densities = _roughness(space, weights, inside)
    pairs = list(zip(space.breaks, densities, strict=True))
    needs = np.array([np.trapezoid(density, edges) for edges, density in pairs])
    needs = np.maximum(needs / (needs.max() or 1), 1e-3)
    scales = np.geomspace(1, 1e3 * cells, 400)[:, None]
    options = np.maximum(np.round(scales * needs), _FEWEST)
    counts = options[np.abs(np.log(options.prod(axis=1) / cells)).argmin()]
    breaks = [
        _edges(edges, density, count, [(x, size) for a, x, size in foci if a == axis])
        for axis, ((edges, density), count) in enumerate(zip(pairs, counts, strict=True))
    ]
    return dataclasses.replace(space, breaks=tuple(breaks))


def _roughness(
    space: SplineSpace, weights: np.ndarray, inside: Callable[[np.ndarray], np.ndarray]
) -> list[np.ndarray]:
    """The wanted density of cells at each axis's edges, from the highest derivative's jumps."""
    dimension = len(space.breaks)
    shape = [len(edges) - 1 for edges in space.breaks]
    middles = [(edges[1:] + edges[:-1]) / 2 for edges in space.breaks]
    highest = [from_axes([axis] * space.degree, dimension) for axis in range(dimension)]
    indices = (*highest, (0,) * dimension)
    centres = grid(middles)
    volumes = grid([np.diff(edges) for edges in space.breaks]).prod(axis=1) * inside(centres)
    values = space.at(centres, indices).values(weights, indices)
    sizes = np.sqrt(volumes @ values[:, :, -1] ** 2)
    values /= np.maximum(sizes, 1e-2 * sizes.max() or 1)[:, None]
    found = []
    for axis, middle in enumerate(middles):
        top = np.moveaxis(values[:, :, axis].reshape(*shape, -1), axis, 0)
        held = np.moveaxis(volumes.reshape(shape), axis, 0).reshape(len(middle), -1)
        held = held / np.diff(space.breaks[axis])[:, None] * np.ptp(space.breaks[axis])
        jumps = (np.diff(top, axis=0) ** 2).sum(axis=-1).reshape(len(middle) - 1, -1)
        rough = np.sqrt((jumps * np.minimum(held[1:], held[:-1])).sum(axis=1)) / np.diff(middle)
        found.append(np.pad(rough ** (1 / space.degree), 1, "edge"))
    return found


def _edges(
    old: np.ndarray, density: np.ndarray, count: float, foci: list[tuple[float, float]]
) -> np.ndarray:
    """The edges of about `count` cells that follow `density`, and change their size slowly."""
    side = np.ptp(old)
    steps = np.geomspace(1, 1e7, 80)
    near = [x + sign * size * (steps - 1) / 4 for x, size in foci for sign in (1, -1)]
    finer = np.interp(np.linspace(0, len(old) - 1, 4 * len(old) - 3), np.arange(len(old)), old)
    x = np.unique(np.clip(np.concatenate([finer, *near]), old[0], old[-1]))
    density = np.interp(x, old, density)
    density = (1 - _EVEN) * density / (np.trapezoid(density, x) or 1) + _EVEN / side
    lengths = np.maximum(1 / (count * density), 1e-7 * side)
    for place, size in foci:
        lengths = np.minimum(lengths, size + _GROWTH * np.abs(x - place))
    ramp = 2 * _GROWTH * (x - x[0])
    lengths = np.minimum.accumulate(lengths - ramp) + ramp
    lengths = np.minimum.accumulate((lengths + ramp)[::-1])[::-1] - ramp
    passed = np.append(0, np.cumsum(np.diff(x) * (1 / lengths[1:] + 1 / lengths[:-1]) / 2))
    return np.interp(np.linspace(0, passed[-1], max(round(passed[-1]), _FEWEST) + 1), passed, x)
