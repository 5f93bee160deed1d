"""The nodes and the weights of each kind of sum: the sides of a joint, integrals and weak forms."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy
from jaxtyping import Float
from scipy.spatial import KDTree
from scipy.stats import qmc

from pinntk.errors import InputError
from pinntk.geometry.pieces import Pieces
from pinntk.geometry.quadrature import OUTSIDE, BoxRule, Label
from pinntk.geometry.region import Region
from pinntk.geometry.sampling import Points
from pinntk.operators import integrals
from pinntk.operators.expressions import evaluate, symbols_of
from pinntk.operators.formulas import Scope
from pinntk.operators.integrals import Integral, Nodes, Sides
from pinntk.operators.interpolation import ROUNDING
from pinntk.operators.jumps import steps_in
from pinntk.operators.pointwise import Columns, tabulate
from pinntk.problem.statement import Statement
from pinntk.util import limits

Known = dict[sympy.Symbol, np.ndarray]

# The nodes along each axis, by the number of axes: of an integral that all rows share, of one that
# each row has for itself, and over the support of a test function.
_SHARED, _OWN, _TESTED = {1: 64, 2: 32, 3: 12}, {1: 24, 2: 16, 3: 8}, {1: 16, 2: 5, 3: 3}
_SCATTERED = 4096  # nodes in all, along more than three axes
_SCANNED = {1: 2049, 2: 513, 3: 49}  # points on a line, for a rule that all rows share
_GROWTH = 1.6  # of a row's own nodes along an axis that is cut
_REACH = 1 / 8  # of the largest test functions to either side, in sides of the region
_WALL_POINTS = 4096


class Placed(NamedTuple):
    """The `nodes` and the `weights` of a sum, and the symbols that are `known` at each node."""

    nodes: Float[np.ndarray, "points nodes dim"]
    weights: Float[np.ndarray, "points nodes"]
    known: Known


def refinement(axes: int) -> float:
    """The factor by which a step of fineness raises the nodes along each of so many `axes`."""
    return 2 if axes == 1 else 1.5


def beside(coordinate: sympy.Symbol) -> sympy.Symbol:
    """The symbol of a coordinate a little off a joint, where a coefficient has surely stepped."""
    return sympy.Symbol(f"beside {coordinate}")


@dataclasses.dataclass(frozen=True)
class NodePlacer:
    """Places the nodes of a `statement` for its rows at `points`.

    Each step of `fineness` doubles the nodes of a quadrature, or a little more.
    """

    scope: Scope
    region: Region
    pieces: Pieces | None
    statement: Statement
    points: Points
    normals: Points | None
    columns: Columns
    fineness: int

    def __call__(self, kind: Nodes, summands: Sequence[sympy.Expr]) -> Placed:
        if isinstance(kind, Sides):
            return self._sides()
        if isinstance(kind, Integral):
            return self._integral(kind, summands)
        return self._tested(list(kind.axes), summands)

    def _sides(self) -> Placed:
        joint, box = self.statement.joint, self.region.box
        if joint is None or self.normals is None:
            raise InputError(
                "jump(...), inside(...) and outside(...) need a wall at which two networks meet; "
                "name it in the term's `on`"
            )
        nodes, sides = joint.sides(self.points, self.normals), np.array([-1.0, 1.0])
        steps = ROUNDING * (box.high - box.low) * self.normals
        off = self.points[:, None] + sides[:, None] * steps[:, None]
        known = {beside(x): off[..., k] for k, x in enumerate(self.scope.coordinates.values())}
        return Placed(nodes, np.ones(nodes.shape[:2]), known | {integrals.SIDE: sides[None]})

    def _integral(self, kind: Integral, summands: Sequence[sympy.Expr]) -> Placed:
        axes, steps = list(kind.axes), steps_in(summands, self.scope)
        of_the_row = {*self._of_rows}
        moves = any(symbols_of(end) for end in kind.limits)
        moves |= any(symbols_of(step) & of_the_row for step in steps)
        is_shared = len(axes) == self.points.shape[1] and not moves
        rows = self.points[:1] if is_shared else self.points
        low, high = rows.copy(), rows.copy()
        low[:, axes], high[:, axes] = self.region.bounds[:, None, axes]
        if kind.limits:
            low[:, axes[0]], high[:, axes[0]] = self._limits(kind)[: len(rows)].T
        label = self._label(axes, steps)
        if len(axes) > 3:
            return self._scattered(low, high, axes, label)
        rule = BoxRule(
            low,
            high,
            axes,
            self._count(_SHARED if is_shared else _OWN, len(axes)),
            growth=math.inf if is_shared else _GROWTH,
            label=label,
            scanned=_SCANNED[len(axes)] if is_shared else 65 // len(axes),
            is_singular=_has_a_root(summands, self.scope, axes),
        )
        return self._placed(rule)

    def _limits(self, kind: Integral) -> Float[np.ndarray, "points 2"]:
        box, (axis,) = self.region.box, kind.axes
        ends = tabulate(self.scope, list(kind.limits), self.points, None, self.columns)
        within = np.clip(ends, box.low[axis], box.high[axis])
        is_beyond = ~(np.abs(ends - within) <= ROUNDING * (box.high - box.low)[axis])
        if is_beyond.any():
            name, low, high = box.names[axis], box.low[axis], box.high[axis]
            raise InputError(
                f"an integral reaches {name} = {ends[is_beyond][0]:g}, where there is no field: "
                f"{name} runs from {low:g} to {high:g}; bound its limits with max and min"
            )
        return within

    def _scattered(self, low: Points, high: Points, axes: list[int], label: Label | None) -> Placed:
        """A Sobol sequence, where a product of rules would have too many nodes."""
        count = (self.statement.nodes or _SCATTERED) * 2**self.fineness
        self._require_room(len(low) * count)
        unit = np.zeros((count, low.shape[1]))
        unit[:, axes] = qmc.Sobol(len(axes), rng=0).random_base2((count - 1).bit_length())[:count]
        nodes = low[:, None] + unit * (high - low)[:, None]
        weights = np.repeat((high - low)[:, axes].prod(axis=1, keepdims=True) / count, count, 1)
        if label is not None:
            labels = label(nodes.reshape(-1, low.shape[1]), np.repeat(np.arange(len(low)), count))
            weights *= labels.reshape(weights.shape) != OUTSIDE
        return Placed(*_without_idle_nodes(nodes, weights), {})

    def _tested(self, axes: list[int], summands: Sequence[sympy.Expr]) -> Placed:
        """The test function of a row is a product of parabolas on a box.

        The boxes have all sizes, and a function's integral is in proportion to its size. So the
        loss is near the residual's H⁻¹ norm, as a multilevel preconditioner makes it (Bramble,
        Pasciak and Xu, Math. Comp. 55:1, 1990). With one size, a rounded kink would cost far more.
        """
        low, high, sizes = self._supports(axes)
        label = self._label(axes, steps_in(summands, self.scope), in_region=True)
        count = self._count(_TESTED, len(axes))
        scanned = 65 if len(axes) == 1 else 27 // len(axes)
        nodes, weights, _ = self._placed(BoxRule(low, high, axes, count, _GROWTH, label, scanned))
        sides = (high - low)[:, None, axes]
        shares = (nodes - low[:, None])[:, :, axes] / sides
        factors, slopes = 6 * shares * (1 - shares) / sides, 6 * (1 - 2 * shares) / sides**2
        known = {integrals.tested_by(): factors.prod(axis=2)}
        for k, axis in enumerate(axes):
            known[integrals.tested_by(axis)] = slopes[..., k] * np.delete(factors, k, 2).prod(
                axis=2
            )
        return Placed(nodes, weights * sizes[:, None], known)

    def _supports(self, axes: list[int]) -> tuple[Points, Points, np.ndarray]:
        """The corners of a box about each point, within the region, and its relative size."""
        box, points = self.region.box, self.points
        sides = np.ptp(self.region.bounds, axis=0)
        unit = (points - box.low) / sides
        scatter = (unit @ np.sqrt(1e5 + np.arange(len(sides)))) % 1
        least, most = self._reaches
        shares = least * (most / least) ** scatter
        if self.region.has_cut_walls:
            walls = self.region.sample(["boundary"], _WALL_POINTS, None, np.random.default_rng(0))[
                0
            ]
            used = sorted({*axes, *self.region.axes})
            room = KDTree((walls / sides)[:, used]).query((points / sides)[:, used], p=np.inf)[0]
            shares = np.clip(shares, ROUNDING, np.maximum(0.9 * room, ROUNDING))
        reach = shares[:, None] * sides * np.isin(np.arange(len(sides)), axes)
        low, high = np.maximum(points - reach, box.low), np.minimum(points + reach, box.high)
        return low, high, shares / most

    @property
    def _reaches(self) -> tuple[float, float]:
        """The least and the most that a test function reaches to a side, against the region."""
        least = min(self.statement.spacing, 1 / 6)
        return least, max(3 * least, _REACH)

    def _count(self, usual: dict[int, int], axes: int) -> int:
        stated = self.statement.nodes or usual[axes]
        return math.ceil(stated * refinement(axes) ** self.fineness)

    def _placed(self, rule: BoxRule) -> Placed:
        self._require_room(len(rule.low) * rule.nodes ** len(rule.axes))
        return Placed(*_without_idle_nodes(*rule.nodes_and_weights()), {})

    def _require_room(self, nodes: int) -> None:
        if nodes > limits.POINTS:
            raise InputError(
                f"its integrals need {nodes:,} nodes, more than the limit of {limits.POINTS:,}; "
                "use fewer `points` or `nodes`"
            )

    @property
    def _of_rows(self) -> Known:
        """The values at each row's own point of the symbols that stand for it in a summand."""
        coordinates = self.scope.coordinates.values()
        known = {integrals.outer(x): self.points[:, k] for k, x in enumerate(coordinates)}
        columns = self.scope.columns.items()
        return known | {s: self.columns[name] for s, name in columns if name in self.columns}

    def _label(
        self, axes: list[int], steps: Sequence[sympy.Expr], in_region: bool = False
    ) -> Label | None:
        """Tells apart the points between which a summand may jump, and those outside the region."""
        coordinates, of_rows = list(self.scope.coordinates.values()), self._of_rows
        steps = [step for step in steps if symbols_of(step) & {coordinates[a] for a in axes}]
        pieces = self.pieces if self.pieces and set(self.pieces.axes) & set(axes) else None
        is_cut = bool(self.region.axes) and not in_region
        if not (steps or pieces or is_cut):
            return None

        def label(points: Points, rows: np.ndarray) -> np.ndarray:
            known = dict(zip(coordinates, points.T, strict=True))
            known |= {symbol: values[rows] for symbol, values in of_rows.items()}
            found = np.ones(len(points), np.uint64)
            for values in [
                *(evaluate(s, known) for s in steps),
                *(pieces(points).T if pieces else ()),
            ]:
                bits = (np.nan_to_num(values) + 0.0).astype(np.float64).view(np.uint64)
                found = found * np.uint64(1_000_003) + (bits ^ (bits >> np.uint64(40)))
            found = found * np.uint64(2) + np.uint64(1)  # which is never `OUTSIDE`
            return found * self.region.shape.contains(points) if is_cut else found

        return label


def _without_idle_nodes(nodes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moves a node of no weight onto the heaviest, since the summand may be undefined outside."""
    heaviest = nodes[np.arange(len(nodes)), np.abs(weights).argmax(axis=1)]
    return np.where(weights[..., None] == 0, heaviest[:, None], nodes), weights


def _has_a_root(summands: Sequence[sympy.Expr], scope: Scope, axes: list[int]) -> bool:
    """Whether a summand has a root or a logarithm of a coordinate, as a weakly singular one has."""
    along = {x for axis, x in enumerate(scope.coordinates.values()) if axis in axes}
    parts = (part for one in summands for part in one.atoms(sympy.Pow, sympy.log))
    roots = (part for part in parts if not (part.is_Pow and part.exp.is_Integer))
    return any(symbols_of(root) & along and not scope.is_live(root) for root in roots)
