"""One window of time, which starts from where the network before it ends."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from pinntk.operators import pointwise
from pinntk.problem.draws import Draws
from pinntk.problem.roles import Roles
from pinntk.problem.terms import LossTerm
from pinntk.training.controls.base import Control
from pinntk.training.objective import Objective, Trainable, residuals


@dataclasses.dataclass(frozen=True)
class Window(Control):
    """A control that restricts the problem to one window of time.

    Its state is the trained network of the window before. An initial condition keeps its left
    side, and asks for the value that this side has at the end of that window. So does a terminal
    condition, where the windows run backwards.
    """

    draws: Draws

    @functools.cached_property
    def _terms(self) -> list[LossTerm]:
        return [self.draws.term(name) for name in self.draws.problem.stated]

    def init(self, objective: Objective, state: Trainable) -> Any:
        return state

    def apply(self, objective: Objective, control_state: Any) -> Objective:
        problem, backwards = self.draws.problem, self.draws.backwards
        roles = Roles(problem)
        initial = roles.at_end(high=backwards)
        time = problem.box.axis("t")
        far_end = problem.box.low[time] if backwards else problem.box.high[time]

        def handed_over(term: LossTerm) -> LossTerm:
            right = np.zeros((term.count, term.pointwise.equations))
            if self.draws.window:
                end = dataclasses.replace(term, points=term.points.at[:, time].set(far_end))
                (rows,) = residuals(objective.kernel.model, [end], control_state)
                at_start = roles.on_end(term.points, high=backwards)[:, None]
                right = np.where(at_start, jnp.reshape(rows, (-1, term.count)).T, 0)
            return dataclasses.replace(term, pointwise=pointwise.minus(term.pointwise, right))

        return objective.with_terms(
            [handed_over(t) if t.name in initial else t for t in self._terms]
        )
