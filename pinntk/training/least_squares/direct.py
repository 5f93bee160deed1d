"""The one solve that minimises a loss whose residuals are affine in the parameters.

That is so for a linear problem under random features. The features are nearly dependent, so J is
factored itself, where the damped steps factor JᵀJ and lose half of the digits.
"""

import numpy as np
import scipy.linalg

from pinntk.training.least_squares.linear_problems import sketch_size
from pinntk.training.least_squares.residuals import Jacobian, Move, WeightedResiduals
from pinntk.util.precision import float_type

_NOISE_FLOOR = 4  # round-offs of J's largest singular value, under which the others count as 0


def least_squares_move(residuals: WeightedResiduals) -> Move | None:
    """The move to the least parameters that minimise the loss, or None if no one solve finds it."""
    objective, jacobian = residuals.objective, Jacobian(residuals)
    are_linear = all(term.pointwise.linear for term in objective.terms)
    is_affine = objective.kernel.model.traits.is_linear and are_linear
    if not is_affine or objective.spare is not None or sketch_size(*jacobian.shape):
        return None
    # The rows [J | −r(0)] are reduced to a triangle whenever they grow long.
    targets = -residuals.after(-residuals.position)
    held, done = np.zeros((0, jacobian.shape[1] + 1), targets.dtype), 0
    for block in jacobian.blocks():
        rows = np.column_stack([np.asarray(block), targets[done : done + len(block)]])
        held, done = np.vstack([held, rows]), done + len(block)
        if len(held) > 4 * held.shape[1]:
            held = scipy.linalg.qr(held, mode="r", check_finite=False)[0][: held.shape[1]]
    if not np.isfinite(held).all():
        return None
    cut = _NOISE_FLOOR * np.finfo(float_type()).eps
    return scipy.linalg.lstsq(held[:, :-1], held[:, -1], cond=cut)[0] - residuals.position
