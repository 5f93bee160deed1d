"""Fits a model to given values of its fields, by a few steps of Gauss–Newton."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float

from pinntk.error.reference import Reference
from pinntk.kernels.finite import FiniteKernel
from pinntk.operators import pointwise
from pinntk.training.objective import Objective
from pinntk.training.optimizers.gauss_newton import GaussNewton
from pinntk.util.deadline import check_deadline
from pinntk.util.sampling import sample

_ROWS = 1500
_FITTED = 0.01  # of the fields' sizes


def fitted(
    kernel: FiniteKernel,
    reference: Reference,
    fields: Float[np.ndarray, "fields points"],
    sizes: Float[np.ndarray, " fields"],
    steps: int,
) -> tuple[FiniteKernel, float]:
    """The model after a fit to `fields` at the test points, and the share of `sizes` it misses."""
    some = sample(fields.shape[1], _ROWS // len(fields))
    term = reference.problem.solution_term(reference.test_points[some])
    rule = pointwise.divided(pointwise.minus(term.pointwise, fields[:, some].T), sizes)
    objective = Objective.of(kernel, [dataclasses.replace(term, pointwise=rule)])

    optimizer = GaussNewton()
    state: Any = kernel.model.params, {}
    damping = optimizer.init(state)
    for _ in range(steps):
        check_deadline()
        state, damping, loss = optimizer.step(objective, state, damping)
        if loss < _FITTED**2:
            break
    return kernel.at(kernel.model.with_params(state[0])), float(loss) ** 0.5
