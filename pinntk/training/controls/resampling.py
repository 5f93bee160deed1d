"""Resampling of the collocation points during training."""

import dataclasses
from collections.abc import Sequence

from pinntk.problem.draws import Draws
from pinntk.training.controls.base import Control
from pinntk.training.objective import Objective, Trainable


@dataclasses.dataclass(frozen=True)
class Resampling(Control):
    """A control that draws the terms `names` anew, with `scale` times their stated points.

    Its state is the number of the draw.
    """

    draws: Draws
    names: Sequence[str]
    scale: int = 1

    def init(self, objective: Objective, state: Trainable) -> int:
        return 0

    def update(self, objective: Objective, state: Trainable, control_state: int) -> int:
        return int(control_state) + 1

    def apply(self, objective: Objective, control_state: int) -> Objective:
        return objective.with_terms(
            [self.draws.term(n, int(control_state), self.scale) for n in self.names]
        )
