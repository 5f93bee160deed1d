"""Candidates for rejection sampling, and the choice of well-spread points among them."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import qmc

from pinntk.geometry.shapes.ball import Ball
from pinntk.geometry.shapes.base import Bounds, Points

_NUMBERS_AT_ONCE = 2**21


def unit_rows(
    columns: int, expected: float, method: str, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield one endless sequence in the unit cube, in batches of about the `expected` length."""
    most = math.floor(math.log2(_NUMBERS_AT_ONCE / columns))
    count = 2 ** min(math.ceil(math.log2(max(expected, 64))), most)
    sobol = qmc.Sobol(columns, bits=52, rng=random)
    while True:
        yield random.random((count, columns)) if method == "random" else sobol.random(count)


def envelope(
    bounds: Bounds, axes: list[int], ball: Ball | None
) -> tuple[Callable[[np.ndarray], Points], float, int]:
    """A uniform map from a unit cube onto `bounds` along `axes`, its volume, and its dimension.

    It fills only the `ball` where that is much less, as it is in many dimensions.
    """
    low, sides = bounds[0], bounds[1] - bounds[0]
    if ball and (set(ball.axes) - set(axes) or 4 * ball.volume > np.prod(sides[ball.axes])):
        ball = None
    flat = [axis for axis in axes if not ball or axis not in ball.axes]

    def fill(unit: np.ndarray) -> Points:
        points = np.tile(low, (len(unit), 1))
        points[:, flat] += unit[:, : len(flat)] * sides[flat]
        if ball:
            points[:, ball.axes] = ball.filled(unit[:, len(flat) :])
        return points

    volume = float(np.prod(sides[flat])) * (ball.volume if ball else 1)
    return fill, volume, len(flat) + (1 + ball.parameters if ball else 0)


def stratified(points: Points, weights: np.ndarray, count: int) -> np.ndarray:
    """Choose `count` points by number, one from each of as many compact cells of equal weight."""
    order = KDTree(points, leafsize=1).indices
    ends = np.cumsum(weights[order])
    return order[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]


def shares(count: int, areas: list[float]) -> list[int]:
    """Divide `count` in proportion to `areas`, with at least one for each if there are enough."""
    ideal = count * np.array(areas) / sum(areas)
    least = 1 if count >= len(areas) else 0
    found = np.maximum(np.floor(ideal), least).astype(int)
    while found.sum() < count:
        found[np.argmax(ideal - found)] += 1
    while found.sum() > count:
        found[np.argmax(np.where(found > least, found - ideal, -np.inf))] -= 1
    return found.tolist()
