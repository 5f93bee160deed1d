"""Puts a problem's terms at the collocation points that suit a space of splines."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from pinntk.error.face_constraints import FaceConstraint, values_of
from pinntk.error.hard_constraints import HardConstraint, HardConstraints
from pinntk.error.norm import ErrorNorm
from pinntk.error.splines.assembly import CollocatedTerm, in_chunks
from pinntk.error.splines.space import SplineSpace
from pinntk.error.units import Units
from pinntk.geometry.box import Face
from pinntk.geometry.sampling import covered
from pinntk.networks.model import Model
from pinntk.operators import indices as multi
from pinntk.operators.pointwise import Pointwise, Rule, Unknowns, affine_rule
from pinntk.problem.problem import Problem
from pinntk.problem.roles import Roles
from pinntk.problem.terms import LossTerm

_ON_WALLS = 12  # points for each cell that a wall is likely to cross


@dataclasses.dataclass(frozen=True)
class SplineProblem:
    """A problem in the form that the splines solve, with fields that are measured in `units`.

    The conditions that `model` has built in stand in for the `met_terms`. They are its
    `face_constraints`, and the other `constraints` that `search` has found. `norm` is that of the
    error.
    """

    problem: Problem
    model: Model
    face_constraints: Sequence[FaceConstraint]
    search: HardConstraints
    constraints: Sequence[HardConstraint]
    met_terms: frozenset[str]
    units: Units
    norm: ErrorNorm

    @functools.cached_property
    def roles(self) -> Roles:
        return Roles(self.problem)

    @functools.cached_property
    def evolves(self) -> bool:
        """Whether each time follows from the earlier ones alone."""
        problem, roles = self.problem, self.roles
        if (
            problem.box.time in (None, *self.periodic)
            or problem.unknowns
            or roles.at_end(high=True)
        ):
            return False
        spread = [name for name in roles.interior if len(problem.bare(name).points) > 1]
        built = [
            one for one in self.face_constraints if (one.axis, one.end) == (problem.box.time, 0)
        ]
        return not set(spread) & set(roles.data) and bool(roles.at_end(high=False) or built)

    @property
    def order(self) -> int:
        return max(multi.order(term.pointwise.indices) for term in self.problem.terms)

    @property
    def periodic(self) -> frozenset[int]:
        """The axes along which a term or the model makes the fields periodic."""
        stated = (term.periodic for term in self.problem.stated.values() if term.periodic)
        built = (one.axis for one in self.face_constraints if one.end is None)
        return frozenset([*map(self.problem.box.axis, stated), *built])

    def rows(self, space: SplineSpace) -> list[CollocatedTerm]:
        """All terms and constraints on `space`. Raises `InputError` if one is undefined there."""
        names = [name for name in self.problem.stated if name not in self.met_terms]
        found = [self._term(name, space) for name in names]
        found += [rows for one in self.face_constraints if (rows := self._built_in(one, space))]
        found += [rows for one in self.constraints if (rows := self._constrained(one, space))]
        time = self.problem.box.time if self.evolves else None
        return self._gauges(space) + [
            dataclasses.replace(rows, rule=_in_units(rows.rule, self.units.network), time=time)
            for rows in found
        ]

    def outputs(self, space: SplineSpace) -> CollocatedTerm:
        """The rows that give each dimensionless field at the points where it is judged."""
        points, slopes, offsets = self._outputs
        index = ((0,) * points.shape[1],)
        rule = Pointwise((slopes, offsets), affine_rule, index, space.fields, 1)
        return CollocatedTerm("", space, points, np.ones(len(points)), rule)

    @functools.cached_property
    def _outputs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        places = self.norm.support.points
        points = places.reshape(-1, places.shape[2])
        own = np.repeat(np.eye(len(places)), places.shape[1], axis=0)
        gains, offsets = self.ansatz(points)
        return points, (own * gains)[:, None, :, None], (own * offsets).sum(axis=1, keepdims=True)

    def ansatz(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pair (B, A) for which the dimensionless fields at `points` are A + B · splines."""
        slopes, offsets = self.problem.solution_term(points).pointwise.data
        gains = np.asarray(slopes, np.float64)[..., 0].diagonal(axis1=1, axis2=2)
        units = self.units
        return gains * units.network / units.fields, np.asarray(offsets, np.float64) / units.fields

    def network(self, points: np.ndarray, model: Model) -> np.ndarray:
        """The dimensionless outputs of `model`, as [points, fields]."""
        values = in_chunks(lambda some: values_of(model, points[some]), len(points))
        return values / self.units.network

    def _term(self, name: str, space: SplineSpace) -> CollocatedTerm:
        problem, stated = self.problem, self.problem.stated[name]
        own = problem.terms[list(problem.stated).index(name)]
        if name in problem.held_out.fixed or (stated.has_own_points and stated.periodic):
            points, rule = _at_both_ends(own)
            volumes = np.ones(len(points))
            return CollocatedTerm(
                name, space, points, volumes, rule, bool(own.sums), soft=True, measured=True
            )
        parts, normals = problem.statements[name].parts, None
        if stated.periodic:
            points, volumes = self._pairs(space, problem.box.axis(stated.periodic))
        elif parts:
            each = [self._on(part, space) for part in parts]
            points, volumes, normals = map(np.concatenate, zip(*each, strict=True))
        else:
            points, volumes = self._inside(space)
            if stated.has_own_points:
                kept = covered(problem.box, points, np.asarray(own.points, np.float64))
                points, volumes = points[kept], volumes[kept]
        rule = _at_both_ends(problem.term_at(name, points, normals, {}))[1]
        soft = name in self.roles.data and self.order > 0
        return CollocatedTerm(name, space, points, volumes, rule, bool(own.sums), soft)

    def _inside(self, space: SplineSpace) -> tuple[np.ndarray, np.ndarray]:
        """Quadrature points, and more just inside curved walls, where a cut cell may have none."""
        region = self.problem.region
        points, volumes = space.quadrature({})
        if not region.axes:
            return points, volumes
        kept = region.holds(points)
        if not region.has_cut_walls:
            return points[kept], volumes[kept]
        wall, _, normals = self._on("boundary", space)
        step = min(np.diff(edges).min() for edges in space.breaks) / 20
        near = (wall - step * normals)[::3]
        box = self.problem.box
        near = near[((near > box.low) & (near < box.high)).all(axis=1) & region.holds(near)]
        return np.vstack([points[kept], near]), np.append(volumes[kept], np.zeros(len(near)))

    def _on(
        self, part: Face | str, space: SplineSpace
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        region, box = self.problem.region, self.problem.box
        if isinstance(part, Face):
            points, volumes = space.quadrature({part.axis: box.position(part)})
            kept = region.holds(points)
            if kept.any():
                return points[kept], volumes[kept], np.tile(box.normal(part), (kept.sum(), 1))
        across = space.size / space.fields / min(space.shape)
        if part == "boundary":
            across *= 2
        count = 2 ** math.ceil(math.log2(_ON_WALLS * across))
        points, normals = region.sample([part], count, "sobol", np.random.default_rng(0))
        assert normals is not None
        area = np.prod(box.high - box.low) / (box.high - box.low).mean()
        return points, np.full(len(points), area / len(points)), normals

    def _pairs(self, space: SplineSpace, axis: int) -> tuple[np.ndarray, np.ndarray]:
        (low, volumes), (high, _) = (
            space.quadrature({axis: x}) for x in space.breaks[axis][[0, -1]]
        )
        kept = self.problem.region.holds(low) & self.problem.region.holds(high)
        return np.vstack([low[kept], high[kept]]), np.tile(volumes[kept], 2)

    def _built_in(self, one: FaceConstraint, space: SplineSpace) -> CollocatedTerm | None:
        paired = one.end is None
        if one.end is None:
            points, volumes = self._pairs(space, one.axis)
        else:
            points, volumes = space.quadrature({one.axis: space.breaks[one.axis][-one.end]})
            kept = self.problem.region.holds(points)
            points, volumes = points[kept], volumes[kept]
        if not len(points):
            return None
        count = max(self.order, 1) if paired else 1
        dimension = points.shape[1]
        indices = tuple(multi.from_axes((one.axis,) * n, dimension) for n in range(count))
        slopes = np.zeros((len(points), count, space.fields, count))
        slopes[:, :, one.field] = np.eye(count)
        offsets = np.zeros((len(points), count))
        if not paired:
            offsets -= (self.network(points, self.model) * self.units.network)[:, [one.field]]
        rule = Pointwise((slopes, offsets), affine_rule, indices, space.fields, count)
        return CollocatedTerm("", space, points, volumes, rule, paired)

    def _constrained(self, one: HardConstraint, space: SplineSpace) -> CollocatedTerm | None:
        points, volumes = self._inside(space) if one.wall is None else self._on(one.wall, space)[:2]
        held, rule = self.search.rule(one, points)
        return CollocatedTerm("", space, points[held], volumes[held], rule) if held.any() else None

    def _gauges(self, space: SplineSpace) -> list[CollocatedTerm]:
        """Rows that fix each free additive constant, by the field's value at one place.

        A free function of the time or the parameters is chosen so that the field is constant there.
        """
        levels, support = self.norm.levels, self.norm.support
        dimension, time = len(space.shape), self.problem.box.time

        def gauge(points: np.ndarray, weights: np.ndarray, axes: list[int]) -> CollocatedTerm:
            slopes = np.tile(weights[:, None], (len(points), 1, 1, 1))
            data = slopes, np.zeros((len(points), 1))
            rule = Pointwise(
                data, affine_rule, (multi.from_axes(axes, dimension),), len(weights), 1
            )
            return CollocatedTerm("", space, points, np.ones(len(points)), rule, gauge=True)

        def anchor(field: int) -> np.ndarray:
            points = support.points[field, support.counts[field]]
            distances = (points - points.mean(axis=0)) / np.ptp(self.problem.region.bounds, axis=0)
            return points[np.linalg.norm(distances, axis=1).argmin()].copy()

        found = []
        moved = levels.constants != 0
        for own in moved & (moved.sum(axis=0) == 1):  # the fields that this shift alone moves
            field = int(own.argmax())
            point = anchor(field)
            if time is not None and levels.drifts[field, time]:
                point[time] = self.problem.box.low[time]  # so that marching meets it from the start
            found.append(gauge(point[None], np.eye(space.fields)[field], []))
        for field, along in np.argwhere(levels.drifts).tolist():
            fixed = {a: x for a, x in enumerate(anchor(field)) if not levels.drifts[field, a]}
            found.append(gauge(space.quadrature(fixed)[0], np.eye(space.fields)[field], [along]))
        return found


def _at_both_ends(term: LossTerm) -> tuple[np.ndarray, Pointwise]:
    """A term's points and its rule at them, which for a periodic one include the partners."""
    points, rule = term.points, term.pointwise
    for sums in term.sums:
        partners = sums.places, sums.summands
        points, rule = jax.tree.map(lambda *both: np.concatenate(both), (points, rule), partners)
    return np.asarray(points, np.float64), rule


@dataclasses.dataclass(frozen=True)
class _RescaledRule:
    inner: Rule

    def __call__(self, data: Any, values: Array, unknowns: Unknowns) -> Array:
        inner, units = data
        return self.inner(inner, units[:, None] * values, unknowns)


def _in_units(rule: Pointwise, units: np.ndarray) -> Pointwise:
    """`rule`, as a function of fields that are measured in `units`."""
    if rule.linear:
        slopes, offsets = rule.data
        return dataclasses.replace(rule, data=(np.asarray(slopes) * units[:, None], offsets))
    by_point = np.tile(units, (len(jax.tree.leaves(rule)[0]), 1))
    return dataclasses.replace(rule, data=(rule.data, by_point), rule=_RescaledRule(rule.rule))
