"""New collocation points."""

import dataclasses
from collections.abc import Sequence

from pinntk.problem.draws import Draws
from pinntk.training.controls.base import Control
from pinntk.training.objective import Objective, Trainable


@dataclasses.dataclass(frozen=True)
class Resampling(Control):
    """Draws the terms `names` at `scale` times their points. Its memory is the draw's number."""

    draws: Draws
    names: Sequence[str]
    scale: int = 1

    def init(self, objective: Objective, state: Trainable) -> int:
        return 0

    def update(self, objective: Objective, state: Trainable, memory: int) -> int:
        return int(memory) + 1

    def apply(self, objective: Objective, memory: int) -> Objective:
        return objective.with_terms(
            [self.draws.term(n, int(memory), self.scale) for n in self.names]
        )
