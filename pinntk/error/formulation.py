"""The problem that a network is judged on: its terms, together with what the model has built in."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from pinntk.error.approximation import Approximation
from pinntk.error.built_in import BuiltIn
from pinntk.error.consistency import has_a_thin_layer
from pinntk.error.copies.linearised import Refiner
from pinntk.error.free_levels import FreeLevels, free_levels
from pinntk.error.free_scale import rescaling_changes
from pinntk.error.hard_constraints import HardConstraint
from pinntk.error.identifiability import (
    NullSpace,
    find_null_space,
    find_smooth_null_space,
    weakest_change,
)
from pinntk.error.norm import ErrorNorm
from pinntk.error.reachability import forbidden
from pinntk.error.reference import Solutions
from pinntk.error.residuals import LinearisedSystem
from pinntk.error.singular_faces import is_singular
from pinntk.error.splines.discretisation import SplineProblem
from pinntk.error.splines.knots import Focus
from pinntk.error.splines.refinement import SplineSolver
from pinntk.error.thresholds import THRESHOLDS
from pinntk.error.units import Units, dimensionless, units_of
from pinntk.geometry.box import Face
from pinntk.operators.indices import from_axes
from pinntk.problem.conditions import (
    bare_faces,
    bare_share,
    fixed_by_ansatz,
    missing_at_start,
    too_few_in_time,
)
from pinntk.problem.directions import runs_backwards
from pinntk.problem.problem import Problem
from pinntk.problem.roles import Roles
from pinntk.problem.singularities import Feature
from pinntk.problem.support import Support
from pinntk.problem.terms import LossTerm
from pinntk.util.devices import placed


@dataclasses.dataclass(frozen=True)
class Formulation:
    """A problem as it is linearised about one `network`, in the form that the estimators take.

    Attributes:
        refiner: the source of refined copies of the network.
        of_this_run: what was solved for other networks of the same training, such as copies.
        spikes: the narrow sources of the problem, which held-out points can miss.
        target: the relative error that the verdict is about. A range near it is worth narrowing.
        stated: the study's terms at held-out points, with the network's fixed faces.
        met: the mask of the rows of `stated` that an ansatz makes vanish.
        fields: the network's values on the `support`.
        constraints: the other hard constraints of the model, which complete the terms.
    """

    network: Approximation
    refiner: Refiner
    of_this_run: Solutions
    spikes: Sequence[Feature]
    target: float
    stated: LinearisedSystem
    met: np.ndarray
    support: Support
    fields: np.ndarray
    constraints: tuple[HardConstraint, ...] = ()

    @property
    def problem(self) -> Problem:
        return self.network.problem

    @property
    def roles(self) -> Roles:
        return self.network.reference.roles

    @property
    def built_in(self) -> BuiltIn:
        return self.network.built_in

    @functools.cached_property
    def system(self) -> LinearisedSystem:
        """The terms and the hard constraints, in the study's own units."""
        system, search = self.stated, self.built_in.search
        for constraint in self.constraints:
            points = search.points(constraint.wall)
            held, rule = search.rule(constraint, points)
            term = LossTerm(placed(points[held]), jax.tree.map(placed, rule), placed(1.0), "")
            rows, targets = term.linearise()
            alive = np.flatnonzero(np.asarray(rows.atoms.coefficients).any(axis=(1, 2)))
            rows = rows.take(alive).with_unknowns(len(system.unknowns))
            system = system.with_constraints(rows, np.asarray(targets, np.float64)[alive])
        return system

    @functools.cached_property
    def levels(self) -> FreeLevels:
        """The additive constants of the fields that the terms leave free."""
        count = len(self.fields)
        plain = ErrorNorm(self.support, FreeLevels.none(count), np.ones(count))
        units = units_of(self.system, plain.sizes(self.fields))
        axes = self.problem.box.outside_space
        return free_levels(self._in(units), axes, units.fields, self._unstarted)

    @property
    def _unstarted(self) -> set[int]:
        """The fields that evolve in time and may lack an initial value, which is no free level."""
        if not self.missing_at_start:
            return set()
        rows = (row for name in self.roles.equations for row in self.roles.slopes(name))
        time = self.problem.box.axis("t")
        return {field for row in rows for field, index in row if sum(index) == index[time] > 0}

    @functools.cached_property
    def units(self) -> Units:
        """The sizes of the fields, which a free level must not enter."""
        each = self.levels._replace(constants=np.eye(len(self.fields))[self.levels.shifted])
        norm = ErrorNorm(self.support, each, np.ones(len(self.fields)))
        variations, sizes = norm.sizes(norm.visible(self.fields)), norm.sizes(self.fields)
        return units_of(self.system, np.where(variations > 1e-12 * sizes, variations, 0))

    @functools.cached_property
    def dimensionless(self) -> LinearisedSystem:
        """`system`, with every field and every equation scaled to a size of about 1."""
        return self._in(self.units)

    def _in(self, units: Units) -> LinearisedSystem:
        met = np.pad(self.met, (0, len(self.system.rows) - len(self.met)))
        return dimensionless(self.system, units, met)

    @functools.cached_property
    def spline_problem(self) -> SplineProblem:
        """The problem in the form that the spline solver takes."""
        return SplineProblem(
            self.problem,
            self.built_in.model,
            self.built_in.face_constraints,
            self.built_in.search,
            self.constraints,
            self.stated.met_terms - {""},
            self.units,
            self._whole_norm,
        )

    @functools.cached_property
    def spline_solver(self) -> SplineSolver:
        """The second solver. One that owes nothing to this network is shared with all others."""
        solutions = self.network.reference.solutions
        known = solutions.get(self.key)
        if known is not None and known.spline_problem.units.resembles(self.units):
            return known
        model, unknowns = self.network.model, dict(self.stated.unknowns)
        solver = SplineSolver(self.spline_problem, self.norm, self._foci, model, unknowns)
        if solver.ignores_the_network:
            solutions.keep(self.key, solver)
        return solver

    def share_splines(self) -> None:
        """Lets other networks be judged by the splines, if they have converged from this one."""
        if self.spline_solver.has_converged:
            self.network.reference.solutions.keep(self.key, self.spline_solver)

    @property
    def key(self) -> Hashable:
        """All that a second solver depends on beyond the problem."""
        built_in = self.built_in.face_constraints, self.constraints, self.stated.met_terms - {""}
        measured = self.norm.counts.any(axis=1).tobytes(), self.norm.forbidden is None
        return built_in, measured, self._foci, self.support.points.tobytes()

    @property
    def _foci(self) -> tuple[Focus, ...]:
        return tuple(
            (axis, float(spike.place[axis]), float(width) / 2)
            for spike in self.spikes
            for axis, width in enumerate(spike.widths)
        )

    @functools.cached_property
    def _whole_norm(self) -> ErrorNorm:
        return ErrorNorm(self.support, self.levels, self.units.fields)

    @functools.cached_property
    def norm(self) -> ErrorNorm:
        """The norm of the error. It leaves out the undetermined fields, unless all are."""
        free = self.undetermined[0]
        if free.any() and not free.all():
            return self._whole_norm.without(free)
        return dataclasses.replace(self._whole_norm, forbidden=self._forbidden)

    @functools.cached_property
    def bare_faces(self) -> list[Face]:
        """The faces across which an equation differentiates, and which have no condition."""
        if self.built_in.ansatz:
            return []
        built = [one.wall for one in self.constraints if isinstance(one.wall, Face)]
        for one in self.built_in.face_constraints:
            built += [Face(one.axis, high) for high in (False, True) if one.end in (None, high)]
        return bare_faces(self.roles, built)

    @functools.cached_property
    def has_a_bare_wall(self) -> bool:
        """Whether an equation of second order or more meets a wall that has no condition.

        Data may make up for that, and an equation with a thin boundary layer hardly needs one.
        Nor does one that is singular at the wall.
        """
        problem, roles, system = self.problem, self.roles, self.system
        rows = (row for name in roles.equations for row in roles.slopes(name))
        axes = {axis for row in rows for _, index in row for axis, n in enumerate(index) if n > 1}
        # A term at its own points inside the box may be the condition on a wall that is not stated.
        may_make_up = roles.data or set(problem.held_out.fixed) & set(roles.interior)
        if may_make_up or has_a_thin_layer(self.dimensionless):
            return False
        faces = [face for face in self.bare_faces if face.axis in axes]
        if not all(is_singular(face, system, roles.equations) for face in faces):
            return True
        if not axes & set(problem.region.axes):
            return False
        points = np.asarray(system.rows.atoms.points)
        held = [points[at] for name, at in system.blocks.items() if name not in roles.interior]
        bare = bare_share(problem, [points[len(system.rows) :], *held])
        return bare > THRESHOLDS.bare_wall

    @functools.cached_property
    def missing_at_start(self) -> list[str]:
        """The initial conditions that are neither stated nor built in, such as "u_t at t = 0"."""
        built = self._built_in_time
        return [] if built is None else missing_at_start(self.roles, built)

    @functools.cached_property
    def _built_in_time(self) -> set[tuple[int, int]] | None:
        """Each (field, order in time) that is built in at an end of time, or None if needless."""
        face_constraints, time = self.built_in.face_constraints, self.problem.box.time
        if time is None or any(one.axis == time and one.end is None for one in face_constraints):
            return None
        built = {(one.field, 0) for one in face_constraints if one.axis == time}
        for one in self.constraints:
            if isinstance(one.wall, Face) and one.wall.axis == time:
                index = from_axes([time] * one.order, len(self.problem.box.names))
                for field in range(len(self.fields)):
                    if self.built_in.search.fixes(one, field, index):
                        built.add((field, one.order))
        if self.built_in.ansatz:
            built |= fixed_by_ansatz(self.roles, self.network.reference.test_points)
        return built

    @property
    def has_an_unknown_field(self) -> bool:
        """Whether data stand in for an equation, since there are more fields than equations."""
        inside = self.roles.equations + self.roles.constraints
        equations = sum(t.pointwise.equations for t in self.problem.terms if t.name in inside)
        return bool(self.roles.data and self.roles.equations) and equations < len(self.fields)

    @property
    def rests_on_data(self) -> bool:
        """Whether data stand in for a whole function: a field, or the values along a face.

        No data fix the finest detail of a function. A few data do not count in place of a face.
        """
        data = sum(term.count for term in self.problem.terms if term.name in self.roles.data)
        if data < THRESHOLDS.fewest_noisy_data or len(self.problem.box.names) == 1:
            return self.has_an_unknown_field
        return self.has_an_unknown_field or bool(self.bare_faces or self.missing_at_start)

    @property
    def starts(self) -> bool:
        """Whether the problem evolves from initial conditions that are all there."""
        return self.spline_problem.evolves and not self.missing_at_start

    @property
    def ends(self) -> bool:
        """Whether the problem evolves backwards, from terminal conditions that are all there."""
        problem, roles = self.problem, self.roles
        if problem.box.time is None or problem.unknowns or roles.data or roles.at_end(high=False):
            return False
        return runs_backwards(roles) and not self.missing_at_start

    @property
    def may_have_branches(self) -> bool:
        """Whether it is nonlinear and no evolution, and so can have several isolated solutions."""
        return not (self.problem.linear or self.starts or self.ends)

    def shared(self, name: str, find: Callable[[], Any]) -> Any:
        """The value of `find`, which a linear problem keeps for all networks of one kind."""
        if not self.problem.linear or self.built_in.may_have_any or self.built_in.ansatz:
            return find()
        key = name, self.built_in.face_constraints, self.stated.met_terms
        return self.network.reference.solutions.once(key, find)

    @functools.cached_property
    def null_space_of_terms(self) -> NullSpace | None:
        """The changes that neither the terms nor the `constraints` notice, beyond free levels."""
        found = self.shared("null space", lambda: self._null_space(self._whole_norm, None))
        if found is None and self._surely_lacks_a_condition:
            return weakest_change(self.dimensionless, self._whole_norm)
        if found is None and self.stated.unknowns:
            shifts = rescaling_changes(self.problem.held_out.terms, list(self.stated.unknowns))
            no_change = np.zeros((self.fields.size, shifts.shape[1]))
            return NullSpace(0.0, no_change, shifts, exact=True) if shifts.size else None
        return found

    @property
    def _surely_lacks_a_condition(self) -> bool:
        """Whether the statement alone shows that a condition is missing.

        The search by polynomials can miss that in three or more coordinates, or around a hole.
        """
        if self.missing_at_start and too_few_in_time(self.roles, self._built_in_time):
            return True
        return self.has_a_bare_wall and not self.bare_faces

    def _null_space(self, norm: ErrorNorm, ignored: np.ndarray | None) -> NullSpace | None:
        """The null space, unless it is only a mode that grows from a tiny initial value."""
        norm = self._where_collocated(norm)
        if self.rests_on_data:  # so the band shows the fine detail that is left open
            return find_smooth_null_space(self.dimensionless, norm, ignored)
        found = find_null_space(self.dimensionless, norm, ignored, self.has_a_bare_wall)
        if found is None or not self.starts:
            return found
        steady = self.dimensionless.without_growth(self.problem.box.axis("t"))
        still = find_null_space(steady, norm, ignored, self.has_a_bare_wall)
        return found if still and (still.exact or self.bare_faces or self.has_a_bare_wall) else None

    def _where_collocated(self, norm: ErrorNorm) -> ErrorNorm:
        """`norm` without the gaps around a user's own points, where the equations go unseen."""
        equations, system = self.roles.equations, self.stated
        if self.roles.drawn(equations) == equations or norm.support.is_whole:
            return norm
        rows = np.concatenate([np.r_[system.blocks[name]] for name in equations])
        points = np.asarray(system.rows.atoms.points)[rows]
        used = system.rows.sizes()[rows].sum(axis=2) > 0
        return norm.on(norm.support.near([points[mask] for mask in used.T]))

    @functools.cached_property
    def _forbidden(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self.null_space_of_terms is None or not self.built_in.may_have_any:
            return None
        return forbidden(
            self.network.model, self.stated.outputs, self._whole_norm, self.null_space_of_terms
        )

    @property
    def null_space(self) -> NullSpace | None:
        """The changes that no term notices and that the model can make, if there are any."""
        return self.null_space_of_terms if self._forbidden is None else None

    @functools.cached_property
    def undetermined(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the fields and of the unknowns, in sorted order, that have many solutions."""
        fields = np.zeros(len(self.fields), bool)
        unknowns = np.zeros(len(self.stated.unknowns), bool)
        null_space = self.null_space
        while null_space is not None:
            more_fields, more_unknowns = null_space.involves(len(fields))
            if not (more_fields & ~fields).any() and not (more_unknowns & ~unknowns).any():
                break
            fields, unknowns = fields | more_fields, unknowns | more_unknowns
            if fields.all() and unknowns.all():
                break
            # A null direction of the others may hide behind the one that was found.
            null_space = self._null_space(self._whole_norm.without(fields), unknowns)
        return fields, unknowns

    @property
    def lacks_conditions(self) -> bool:
        """Whether the terms leave something open, which a hard constraint might settle."""
        if self.bare_faces or self.has_a_bare_wall or self.missing_at_start:
            return True
        return self.null_space_of_terms is not None

    def with_constraints(self, more: list[HardConstraint]) -> "Formulation":
        """This formulation with `more` of the model's hard constraints."""
        return dataclasses.replace(self, constraints=(*self.constraints, *more))


def completed(formulation: Formulation) -> Formulation:
    """`formulation`, with those of the model's hard constraints that its terms need.

    Fixed values on a curved wall always count, as those on a face do. The others are added from the
    lowest order up, for as long as the problem lacks a condition. So a slope that a model happens
    to fix does not contradict a problem that is complete without it.
    """
    if not formulation.built_in.may_have_any:
        return formulation
    search = formulation.built_in.search
    if formulation.problem.region.has_cut_walls:
        formulation = formulation.with_constraints(search.found(0, ["boundary"]))
    walls, start, end = _walls(formulation)
    for order in range(max(formulation.stated.rows.order, 1)):
        formulation = _with_needed(formulation, order, start + walls, formulation.lacks_conditions)
    # A model may fix anything at the last time or inside by chance, so only a free change counts.
    for order in range(max(formulation.stated.rows.order, 1)):
        formulation = _with_needed(
            formulation, order, end, formulation.null_space_of_terms is not None
        )
    return _with_needed(formulation, 1, [None], formulation.null_space_of_terms is not None)


def _with_needed(
    formulation: Formulation, order: int, walls: list[Face | str | None], lacking: bool
) -> Formulation:
    """Adds the constraints of this order on `walls`, if any are `lacking` or they fix a level."""
    levels = formulation.levels.shifted.sum()
    if not (lacking or (levels and None not in walls)):
        return formulation
    found = formulation.built_in.search.found(order, walls)
    more = [one for one in found if one not in formulation.constraints]
    if not more:
        return formulation
    tried = formulation.with_constraints(more)
    return tried if lacking or tried.levels.shifted.sum() < levels else formulation


def _walls(formulation: Formulation) -> tuple[list[Face | str | None], ...]:
    """The walls in space, the face at the first time, and the face at the last."""
    region, time = formulation.problem.region, formulation.problem.box.time
    walls: list[Face | str | None] = [*region.box.walls]
    if region.has_cut_walls:
        walls = ["boundary"]
    if time is None:
        return walls, [], []
    return walls, [Face(time, high=False)], [Face(time, high=True)]
