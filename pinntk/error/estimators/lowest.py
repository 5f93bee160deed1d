"""Measures a network against the lowest state, where a study asks for that one."""

import numpy as np

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, Turn
from pinntk.error.formulation import Formulation
from pinntk.error.lowest_state import lowest_state
from pinntk.problem.eigenproblem import nearest_signs

_NEAR = 0.1  # a relative distance from which the other solvers lead to the same state
_SHARP = 5  # times the state's own error, from which a distance is known well enough
_DOUBT = "Polynomials could not resolve the lowest state"


class Lowest(Estimator):
    """Gives the distance from the lowest state, unless another estimator can do better.

    The other estimators find the state that is nearest to the network, which may be an excited one.
    So they are asked only about a network that is about as near to it as the polynomials are.
    """

    def turn(self, formulation: Formulation) -> Turn:
        return Turn.FIRST

    def __call__(self, formulation: Formulation) -> ErrorEstimate | None:
        if (name := formulation.problem.lowest) is None:
            return None
        state = formulation.of_this_run.once("lowest state", lambda: lowest_state(formulation))
        ours = formulation.fields
        if state is None or not np.isfinite(state.fields).all():
            return ErrorEstimate(np.zeros(ours.size), converged=True, doubt=_DOUBT)
        signs = nearest_signs(formulation.network.reference.signs, state.fields, ours)
        error, size = ours - signs * state.fields, np.linalg.norm(state.fields)
        share = np.linalg.norm(error) / size
        if share < min(_NEAR, _SHARP * state.error) and state.error < 2 * _NEAR:
            return None
        units = formulation.units.fields
        total = (error / units[:, None]).ravel()
        if state.error >= 2 * _NEAR:
            return ErrorEstimate(total, converged=True, doubt=_DOUBT)
        return ErrorEstimate(
            total,
            relative_residual=state.error,
            margins=state.error * size / units,
            converged=True,
            unknowns={name: (state.eigenvalue, state.margin)},
        )
