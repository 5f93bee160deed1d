"""The two published "NTK weights", whose sizes are tr K and tr K / rows of each term's block."""

import numpy as np

from pinntk.problems.terms import blocks
from pinntk.training.controls.base import Weighting
from pinntk.training.objective import Objective, Trainable


class Trace(Weighting):
    size = staticmethod(np.sum)

    def sizes(self, objective: Objective, state: Trainable) -> np.ndarray:
        kernel, rows = objective.linearised(state)
        diagonal = np.asarray(kernel.diagonal(rows))
        return np.array([self.size(diagonal[at]) for at in blocks(objective.terms).values()])


class MeanDiagonal(Trace):
    size = staticmethod(np.mean)  # type: ignore[assignment]
