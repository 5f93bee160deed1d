"""Renews the terms that are known only to first order about one network."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from pinntk.operators.foreign import Foreign
from pinntk.problem.terms import LossTerm
from pinntk.training.controls.base import Control
from pinntk.training.objective import Objective, Trainable


@dataclasses.dataclass(frozen=True)
class Linearisation(Control):
    """A control that linearises these `equations` about the present network, at their points.

    Gauss–Newton under it is Newton's method for the equations. Its state is the network's weights.
    """

    equations: Mapping[str, Foreign]

    can_end_a_stall: ClassVar[bool] = False

    def init(self, objective: Objective, state: Trainable) -> Any:
        return state[0]

    def update(self, objective: Objective, state: Trainable, control_state: Any) -> Any:
        return state[0]

    def apply(self, objective: Objective, control_state: Any) -> Objective:
        model = objective.kernel.model.with_params(control_state)

        def renewed(term: LossTerm) -> LossTerm:
            if term.name not in self.equations:
                return term
            rule = self.equations[term.name].about(model).at(np.asarray(term.points), {})
            return dataclasses.replace(term, pointwise=rule)

        terms, held_out = (
            list(map(renewed, each)) for each in (objective.terms, objective.held_out)
        )
        return dataclasses.replace(objective, terms=terms, held_out=held_out)
