"""Continuation: a stage that trains on a smoother problem, from which the next stage starts."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from pinntk.problem.roles import Roles
from pinntk.problem.terms import LossTerm
from pinntk.training.objective import Objective, StepControl
from pinntk.util.pytrees import pytree, static

Marks = tuple[tuple[str, tuple[bool, ...]], ...]


def highest_derivatives(roles: Roles) -> Marks:
    """Each equation of second order or more in space, with marks on its highest derivatives."""
    space, found = roles.problem.box.space, []
    for term in roles.problem.terms:
        orders = [sum(index[axis] for axis in space) for index in term.pointwise.indices]
        if term.name in roles.equations and max(orders) > 1:
            found.append((term.name, tuple(order == max(orders) for order in orders)))
    return tuple(found)


@pytree
@dataclasses.dataclass(frozen=True)
class Continuation(StepControl):
    """A control that multiplies the derivatives with these `marks` by `factor`.

    In a flow that raises the viscosity, and so widens the fronts and the boundary layers.
    """

    factor: Any
    marks: Marks = static()

    def draw(self, objective: Objective) -> Objective:
        spare = None if objective.spare is None else self._smoothed(objective.spare)
        terms, held_out = self._smoothed(objective.terms), self._smoothed(objective.held_out)
        return dataclasses.replace(objective, terms=terms, spare=spare, held_out=held_out)

    def _smoothed(self, terms: Sequence[LossTerm]) -> list[LossTerm]:
        marks = dict(self.marks)

        def smoothed(term: LossTerm) -> LossTerm:
            factors = jnp.where(jnp.array(marks[term.name]), self.factor, 1)
            return term.scaled(factors)

        return [smoothed(term) if term.name in marks else term for term in terms]
