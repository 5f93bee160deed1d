"""New collocation points."""

import dataclasses
from collections.abc import Callable

from pinntk.problems.terms import LossTerm
from pinntk.training.controls.base import Control
from pinntk.training.objective import Objective, Trainable


@dataclasses.dataclass(frozen=True)
class Resampling(Control):
    """Its memory is the number n of the draw, and `redraw(n)` gives the terms for n above 0."""

    redraw: Callable[[int], list[LossTerm]]

    def init(self, objective: Objective) -> int:
        return -1

    def update(self, objective: Objective, state: Trainable, memory: int) -> int:
        return int(memory) + 1

    def apply(self, objective: Objective, memory: int) -> Objective:
        terms = self.redraw(int(memory)) if memory > 0 else objective.terms
        return dataclasses.replace(objective, terms=terms)
