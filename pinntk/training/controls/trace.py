"""The "NTK weights", which balance the terms by the traces of their blocks of the kernel."""

import numpy as np

from pinntk.problem.terms import blocks
from pinntk.training.controls.base import Weighting
from pinntk.training.objective import Objective, Trainable


class Trace(Weighting):
    """A weighting whose size for a term is tr K (Wang, Yu and Perdikaris, arXiv:2007.14527)."""

    size = staticmethod(np.sum)

    def sizes(self, objective: Objective, state: Trainable) -> np.ndarray:
        kernel, rows = objective.linearised(state)
        diagonal = np.asarray(kernel.diagonal(rows))
        parts = [diagonal[at] for at in blocks(objective.terms).values()]
        if objective.controls:
            factors = objective.row_factors(objective.residuals(state))
            parts = [
                part * np.asarray(f, part.dtype) for part, f in zip(parts, factors, strict=True)
            ]
        return np.array([self.size(part) for part in parts])


class MeanDiagonal(Trace):
    """A weighting whose size for a term is tr K / rows, the mean of its block's diagonal."""

    size = staticmethod(np.mean)  # type: ignore[assignment]
