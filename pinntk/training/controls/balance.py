"""The weights that Gauss–Newton takes where a study states none."""

import dataclasses

import numpy as np

from pinntk.linalg import matrices
from pinntk.problem.terms import blocks
from pinntk.training.controls.base import Weighting
from pinntk.training.controls.ceiling import Ceiling
from pinntk.training.least_squares.residuals import Jacobian, WeightedResiduals
from pinntk.training.objective import Objective, Trainable


class Balance(Weighting):
    """A weighting whose size for a term is the mean of its block's diagonal of K.

    Every term's residual then counts by the change of the parameters that would cause it, whatever
    its units. The diagonal comes from the Jacobian, for which Gauss–Newton has a program already.
    """

    can_end_a_stall = False  # since its weights follow the network, which no longer moves

    def sizes(self, objective: Objective, state: Trainable) -> np.ndarray:
        ceiling = tuple(control for control in objective.controls if isinstance(control, Ceiling))
        ones = np.ones_like(objective.factors)
        plain = dataclasses.replace(objective, factors=ones, controls=ceiling)
        jacobian = Jacobian(WeightedResiduals(plain, state))
        squares = np.concatenate([matrices.row_squares(block) for block in jacobian.blocks()])
        return np.array([squares[rows].sum() for rows in blocks(objective.terms).values()])
