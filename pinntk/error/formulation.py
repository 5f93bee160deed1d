"""The problem that a network is judged on: its terms, together with what the model has built in."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from pinntk.error.free_levels import FreeLevels, free_levels
from pinntk.error.hard_constraints import HardConstraint
from pinntk.error.identifiability import Freedom, undetermined
from pinntk.error.norm import ErrorNorm
from pinntk.error.reachability import forbidden
from pinntk.error.residuals import Probes
from pinntk.error.splines.discretisation import Posing
from pinntk.error.units import Units, dimensionless, units_of
from pinntk.geometry.box import Face
from pinntk.networks.model import Model
from pinntk.operators.indices import from_axes
from pinntk.problem.conditions import bare_faces, missing_at_start
from pinntk.problem.support import Support
from pinntk.problem.terms import LossTerm
from pinntk.study.experiment import Experiment
from pinntk.util.devices import placed


@dataclasses.dataclass(frozen=True)
class Formulation:
    """A problem as it is linearised about one `model`, in the form that the estimators take.

    `stated` has the study's terms at held-out points, and `constraints` are the model's hard
    constraints that complete them. `fields` are the model's values on the `support`. The rows of
    the mask `met` are those that an ansatz makes vanish.
    """

    experiment: Experiment
    model: Model
    stated: Probes
    met: np.ndarray
    support: Support
    fields: np.ndarray
    constraints: tuple[HardConstraint, ...] = ()

    @functools.cached_property
    def probes(self) -> Probes:
        """The terms and the hard constraints, in the study's own units."""
        probes, search = self.stated, self.experiment.hard_constraints
        for constraint in self.constraints:
            points = search.points(constraint.wall)
            held, rule = search.rule(constraint, points)
            term = LossTerm(placed(points[held]), jax.tree.map(placed, rule), placed(1.0), "")
            rows, targets = term.linearise()
            alive = np.flatnonzero(np.asarray(rows.atoms.coefficients).any(axis=(1, 2)))
            rows = rows.take(alive).with_unknowns(len(probes.unknowns))
            probes = probes.with_met(rows, np.asarray(targets, np.float64)[alive])
        return probes

    @functools.cached_property
    def levels(self) -> FreeLevels:
        count = len(self.fields)
        plain = ErrorNorm(self.support, FreeLevels.none(count), np.ones(count), None)
        units = units_of(self.probes, plain.sizes(self.fields))
        return free_levels(self._in(units), self.experiment.problem.box.time, units.fields)

    @functools.cached_property
    def units(self) -> Units:
        """The sizes of the fields, which a free level must not enter."""
        each = self.levels._replace(constants=np.eye(len(self.fields))[self.levels.shifted])
        norm = ErrorNorm(
            self.support, each, np.ones(len(self.fields)), self.experiment.problem.box.time
        )
        variations, sizes = norm.sizes(norm.visible(self.fields)), norm.sizes(self.fields)
        return units_of(self.probes, np.where(variations > 1e-12 * sizes, variations, 0))

    @functools.cached_property
    def dimensionless(self) -> Probes:
        return self._in(self.units)

    def _in(self, units: Units) -> Probes:
        met = np.pad(self.met, (0, len(self.probes.rows) - len(self.met)))
        return dimensionless(self.probes, units, met)

    @functools.cached_property
    def posing(self) -> Posing:
        experiment, idle = self.experiment, self.stated.idle - {""}
        built = experiment.guarantees, experiment.hard_constraints, self.constraints
        return Posing(
            experiment.problem, experiment.model, *built, idle, self.units, self._whole_norm
        )

    @functools.cached_property
    def _whole_norm(self) -> ErrorNorm:
        return ErrorNorm(
            self.support, self.levels, self.units.fields, self.experiment.problem.box.time
        )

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
        if self.experiment.study.ansatz:
            return []
        built = [one.wall for one in self.constraints if isinstance(one.wall, Face)]
        for one in self.experiment.guarantees:
            built += [Face(one.axis, high) for high in (False, True) if one.end in (None, high)]
        return bare_faces(self.experiment.plan.roles, built)

    @functools.cached_property
    def missing_at_start(self) -> list[str]:
        """The initial conditions that are neither stated nor built in, such as "u_t at t = 0"."""
        experiment, time = self.experiment, self.experiment.problem.box.time
        if experiment.study.ansatz or any(
            g.axis == time and g.end is None for g in experiment.guarantees
        ):
            return []
        built = {(one.field, 0) for one in experiment.guarantees if one.axis == time}
        for one in self.constraints:
            if isinstance(one.wall, Face) and one.wall.axis == time:
                index = from_axes([time] * one.order, len(experiment.problem.box.names))
                for field in range(len(self.fields)):
                    if experiment.hard_constraints.fixes(one, field, index):
                        built.add((field, one.order))
        return missing_at_start(experiment.plan.roles, built)

    @property
    def starts(self) -> bool:
        """Whether the problem evolves from initial conditions that are all there."""
        return self.posing.evolves and not self.missing_at_start

    def shared(self, name: str, find: Callable[[], Any]) -> Any:
        """The value of `find`, which a linear problem keeps for all networks of one kind."""
        experiment = self.experiment
        if (
            not experiment.problem.linear
            or experiment.own_model is not None
            or experiment.study.ansatz
        ):
            return find()
        if (key := (name, experiment.guarantees, self.stated.idle)) not in experiment.solved:
            experiment.solved[key] = find()
        return experiment.solved[key]

    @functools.cached_property
    def free_of_terms(self) -> Freedom | None:
        """The changes that neither the terms nor the `constraints` notice, beyond free levels."""
        return self.shared("freedom", lambda: self._freedom(self._whole_norm, None))

    def _freedom(self, norm: ErrorNorm, ignored: np.ndarray | None) -> Freedom | None:
        """A change that merely grows from a tiny start is determined, however faintly."""
        found = undetermined(self.dimensionless, norm, ignored)
        if found is None or not self.starts:
            return found
        steady = self.dimensionless.without_growth(self.experiment.problem.box.axis("t"))
        still = undetermined(steady, norm, ignored)
        return found if still and (still.exact or self.bare_faces) else None

    @functools.cached_property
    def _forbidden(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self.free_of_terms is None or self.experiment.own_model is None:
            return None
        return forbidden(self.model, self.stated.outputs, self._whole_norm, self.free_of_terms)

    @property
    def freedom(self) -> Freedom | None:
        """The changes that no term notices and that the model can make, if there are any."""
        return self.free_of_terms if self._forbidden is None else None

    @functools.cached_property
    def undetermined(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the fields and of the unknowns, in sorted order, that have many solutions."""
        fields = np.zeros(len(self.fields), bool)
        unknowns = np.zeros(len(self.stated.unknowns), bool)
        freedom = self.freedom
        while freedom is not None:
            more_fields, more_unknowns = freedom.involves(len(fields))
            if not (more_fields & ~fields).any() and not (more_unknowns & ~unknowns).any():
                break
            fields, unknowns = fields | more_fields, unknowns | more_unknowns
            if fields.all() and unknowns.all():
                break
            # A weaker freedom of the others may hide behind the one that was found.
            freedom = self._freedom(self._whole_norm.without(fields), unknowns)
        return fields, unknowns

    @property
    def lacks_conditions(self) -> bool:
        """Whether the terms leave something open, which a hard constraint might settle."""
        problem, roles = self.experiment.problem, self.experiment.plan.roles
        unwalled = bool(problem.region.axes) and not self.constraints
        walled = set(problem.stated) - {*roles.interior, *roles.at_end(high=False)}
        if self.bare_faces or self.missing_at_start or (unwalled and not walled):
            return True
        return self.free_of_terms is not None

    def with_constraints(self, more: list[HardConstraint]) -> "Formulation":
        return dataclasses.replace(self, constraints=(*self.constraints, *more))


def completed(formulation: Formulation) -> Formulation:
    """`formulation`, with those of the model's hard constraints that its terms need.

    Fixed values on a curved wall always count, as those on a face do. The others are added from the
    lowest order up, for as long as the problem lacks a condition. So a slope that a model happens
    to fix does not contradict a problem that is complete without it.
    """
    experiment = formulation.experiment
    if experiment.own_model is None:
        return formulation
    search = experiment.hard_constraints
    if experiment.problem.region.axes and (values := search.found(0, ["boundary"])):
        formulation = formulation.with_constraints(values)
    walls, start, end = _walls(formulation)
    for order in range(max(formulation.stated.rows.order, 1)):
        formulation = _with_needed(formulation, order, start + walls, formulation.lacks_conditions)
    # A model may fix anything at the last time or inside by chance, so only a free change counts.
    for order in range(max(formulation.stated.rows.order, 1)):
        formulation = _with_needed(formulation, order, end, formulation.free_of_terms is not None)
    return _with_needed(formulation, 1, [None], formulation.free_of_terms is not None)


def _with_needed(
    formulation: Formulation, order: int, walls: list[Face | str | None], lacking: bool
) -> Formulation:
    """With the constraints of this order on `walls`, if they are `lacking` or fix a free level."""
    levels = formulation.levels.shifted.sum()
    if not (lacking or (levels and None not in walls)):
        return formulation
    found = formulation.experiment.hard_constraints.found(order, walls)
    if not (more := [one for one in found if one not in formulation.constraints]):
        return formulation
    tried = formulation.with_constraints(more)
    return tried if lacking or tried.levels.shifted.sum() < levels else formulation


def _walls(formulation: Formulation) -> tuple[list[Face | str | None], ...]:
    """The walls in space, the face at the first time, and the face at the last."""
    region, time = formulation.experiment.problem.region, formulation.experiment.problem.box.time
    axes = [axis for axis in range(len(region.box.names)) if axis != time]
    walls: list[Face | str | None] = [Face(axis, high) for axis in axes for high in (False, True)]
    if region.axes:
        walls = ["boundary"]
    if time is None:
        return walls, [], []
    return walls, [Face(time, high=False)], [Face(time, high=True)]
