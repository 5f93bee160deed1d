"""One window of time, which starts from where the network before it ends."""

import dataclasses
import functools
from typing import Any

import numpy as np

from pinntk.networks.model import Model
from pinntk.operators import pointwise
from pinntk.problem.draws import Draws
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
        before = objective.kernel.model.with_params(control_state[0]) if self.draws.window else None
        return objective.with_terms([handed_over(t, self.draws, before) for t in self._terms])


def handed_over(term: LossTerm, draws: Draws, before: Model | None) -> LossTerm:
    """A term of a window. A condition at its start takes its value from the model `before` it."""
    box, backwards = draws.problem.box, draws.backwards
    if draws.windows == 1 or term.name not in draws.roles.at_end(high=backwards):
        return term
    right = np.zeros((term.count, term.pointwise.equations))
    if before is not None:
        times = np.full(term.count, box.bounds["t"][0 if backwards else 1])
        end = term.at_times(box.axis("t"), times)
        (rows,) = residuals(before, [end], (before.params, {}))
        at_start = draws.roles.on_end(term.points, high=backwards)[:, None]
        right = np.where(at_start, np.asarray(rows).reshape(-1, term.count).T, 0)
    return dataclasses.replace(term, pointwise=pointwise.minus(term.pointwise, right))
