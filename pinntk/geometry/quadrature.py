"""Gauss–Legendre rules on boxes, cut wherever the integrand jumps or the region ends.

A box is integrated along one axis after another. Each line is cut where a *label* of its points
changes, and its panels share the nodes. An outer axis is cut where the labels across it change
their pattern, as at the tip of a disc (Saye, SIAM J. Sci. Comput. 37:A993, 2015). So every panel's
integrand is smooth, and the rule converges fast for any shape with a smooth wall.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int

from pinntk.errors import InputError
from pinntk.geometry.shapes.base import Points
from pinntk.util.gauss_rule import gauss_rule

Label = Callable[[Points, Int[np.ndarray, " points"]], Int[np.ndarray, " points"]]
"""From points and the numbers of their boxes to labels, of which `OUTSIDE` is given no weight."""

OUTSIDE = 0

_HALVINGS = 44
_CUTS_IN_A_CELL = 3  # of the scan along a line
_MOST_PANELS = 64
_POINTS_AT_ONCE = 2**18
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclasses.dataclass(frozen=True)
class BoxRule:
    """The rule for the boxes between `low` and `high`, which are integrated along `axes`.

    Attributes:
        nodes: the number of nodes on a line that is not cut.
        growth: the largest factor by which cuts may raise that number.
        label: where to cut, or None if the integrand is smooth.
        scanned: the number of points on a line at which its labels are compared.
        is_singular: whether the integrand may have a root's singularity at the end of a panel.
    """

    low: Float[np.ndarray, "boxes dim"]
    high: Float[np.ndarray, "boxes dim"]
    axes: Sequence[int]
    nodes: int
    growth: float = math.inf
    label: Label | None = None
    scanned: int = 17
    is_singular: bool = False

    def nodes_and_weights(
        self,
    ) -> tuple[Float[np.ndarray, "boxes nodes dim"], Float[np.ndarray, "boxes nodes"]]:
        """The rule of each box. All have as many nodes, and one outside has no weight."""
        points, weights, boxes = self.low.copy(), np.ones(len(self.low)), np.arange(len(self.low))
        for level, axis in enumerate(self.axes):
            edges, is_inside = self._panels(points, boxes, level)
            # The chord of a curved wall grows as a root from the wall's tip.
            has_a_tip = level + 1 < len(self.axes) and self.label and self.growth == math.inf
            shares, lengths = self._on_panels(edges, is_inside, bool(self.is_singular or has_a_tip))
            sides = (self.high - self.low)[boxes, axis, None]
            points = np.repeat(points, shares.shape[1], axis=0)
            points[:, axis] += (shares * sides).ravel()
            weights = (weights[:, None] * lengths * sides).ravel()
            boxes = np.repeat(boxes, shares.shape[1])
        return points.reshape(len(self.low), -1, points.shape[1]), weights.reshape(
            len(self.low), -1
        )

    def _panels(
        self, starts: Points, boxes: np.ndarray, level: int
    ) -> tuple[Float[np.ndarray, "lines edges"], np.ndarray]:
        """The edges of each line's panels, as shares of the line, and which panels are inside."""
        count = len(starts)
        if self.label is None:
            return np.tile([0.0, 1.0], (count, 1)), np.ones((count, 1), bool)

        def pattern(lines: np.ndarray, shares: np.ndarray) -> np.ndarray:
            return self._pattern(starts[lines], boxes[lines], level, shares)

        def along_all(shares: np.ndarray) -> np.ndarray:
            return pattern(np.repeat(np.arange(count), shares.shape[1]), shares.ravel())

        scan = self._scan
        seen = along_all(np.tile(scan, (count, 1))).reshape(count, -1)
        lines, cells = np.nonzero(seen[:, 1:] != seen[:, :-1])
        lines, cuts = _cuts(pattern, lines, scan[cells], scan[cells + 1])
        counts = np.bincount(lines, minlength=count)
        if counts.max() >= _MOST_PANELS:
            raise InputError(f"its integrand jumps over {_MOST_PANELS} times along one line")
        order = np.lexsort((cuts, lines))
        edges = np.ones((count, counts.max() + 2))
        edges[:, 0] = 0
        places = np.arange(len(lines)) - np.repeat(np.cumsum(counts) - counts, counts)
        edges[lines[order], 1 + places] = cuts[order]
        middles = along_all((edges[:, 1:] + edges[:, :-1]) / 2).reshape(count, -1)
        return edges, (middles != OUTSIDE) & (np.diff(edges) > 0)

    @property
    def _scan(self) -> np.ndarray:
        """Shares of a line. Its ends are a hair inside, since a wall may lie exactly on them."""
        return np.linspace(1e-9, 1 - 1e-9, self.scanned)

    def _pattern(
        self, starts: Points, boxes: np.ndarray, level: int, shares: np.ndarray
    ) -> np.ndarray:
        """A number for the labels on the section of a box at each of these `shares` of an axis."""
        assert self.label is not None
        axis, *inner = self.axes[level:]
        lattice = np.array(list(itertools.product(self._scan, repeat=len(inner))))
        found = [np.zeros(0, np.uint64)]
        step = max(_POINTS_AT_ONCE // len(lattice), 1)
        for some in (slice(start, start + step) for start in range(0, len(starts), step)):
            sides = (self.high - self.low)[boxes[some]]
            points = np.repeat(starts[some, None], len(lattice), axis=1)
            points[:, :, axis] += (shares[some] * sides[:, axis])[:, None]
            points[:, :, inner] += lattice * sides[:, None, inner]
            labels = self.label(
                points.reshape(-1, points.shape[2]), np.repeat(boxes[some], len(lattice))
            )
            found.append(_summary(labels.astype(np.uint64).reshape(len(points), -1), lattice))
        return np.concatenate(found)

    def _on_panels(
        self, edges: np.ndarray, is_inside: np.ndarray, is_graded: bool
    ) -> tuple[Float[np.ndarray, "lines nodes"], Float[np.ndarray, "lines nodes"]]:
        """The nodes and the weights on each line. Panels share half by length, half alike."""
        is_empty = ~is_inside.any(axis=1, keepdims=True)
        used = is_inside | (is_empty & (np.arange(is_inside.shape[1]) == 0))
        lengths, panels = np.diff(edges) * used, used.sum(axis=1, keepdims=True)
        counts = np.maximum(np.ceil(self.nodes * np.minimum(panels, self.growth)), 2 * panels)
        shares = (used / panels + lengths / lengths.sum(axis=1, keepdims=True)) / 2
        ends = np.cumsum(used, 1) + np.rint(np.cumsum(shares, 1) * (counts - panels)).astype(int)
        # A line with fewer nodes than another repeats its last, with no weight.
        sizes, slots = np.diff(ends, prepend=0), np.arange(int(counts.max()))
        numbers = np.minimum(slots, ends[:, -1:] - 1)
        panel = (numbers[:, :, None] >= ends[:, None]).sum(axis=2)
        size, end, start, length = (
            np.take_along_axis(table, panel, axis=1) for table in (sizes, ends, edges, lengths)
        )
        nodes, weights = np.zeros((2, *panel.shape))
        for own in np.unique(size).tolist():
            where = size == own
            place = (numbers - end + size)[where]
            nodes[where], weights[where] = gauss_rule(own, is_graded)[:, place]
        return start + length * nodes, length * weights * ~is_empty * (slots == numbers)


def _cuts(
    pattern: Callable[[np.ndarray, np.ndarray], np.ndarray],
    lines: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The places at which the pattern of these `lines` changes between `low` and `high`."""
    found = [(lines[:0], low[:0])]
    for _ in range(_CUTS_IN_A_CELL):
        if not len(lines):
            break
        first, end = pattern(lines, low), high
        for _ in range(_HALVINGS):
            middle = (low + end) / 2
            same = pattern(lines, middle) == first
            low, end = np.where(same, middle, low), np.where(same, end, middle)
        found.append((lines, end))
        beyond = np.minimum(end + 1e-9, high)  # two labels may change a rounding error apart
        more = pattern(lines, beyond) != pattern(lines, high)
        lines, low, high = lines[more], beyond[more], high[more]
    lines, cuts = map(np.concatenate, zip(*found, strict=True))
    return lines, cuts


def _summary(labels: np.ndarray, lattice: np.ndarray) -> np.ndarray:
    """One number for each section's `labels` on a `lattice`, which is `OUTSIDE` if they all are.

    On a line it tells their sequence. Otherwise it tells those at the corners, and which occur.
    """
    if lattice.shape[1] > 1:
        is_corner = (np.abs(lattice - 0.5) > 0.5 - 1e-6).all(axis=1)
        corners = labels[:, is_corner]
        return _summary(np.hstack([corners, np.sort(labels, axis=1)]), lattice[:, :1]) + (
            corners * (2 * np.arange(corners.shape[1], dtype=np.uint64) + 1)
        ).sum(axis=1)
    is_new = np.ones(labels.shape, bool)
    is_new[:, 1:] = labels[:, 1:] != labels[:, :-1]
    runs = np.cumsum(is_new, axis=1, dtype=np.uint64)
    return (is_new * labels * (runs * _MIXER | np.uint64(1))).sum(axis=1) * runs[:, -1]
