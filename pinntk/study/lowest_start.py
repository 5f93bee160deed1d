"""The start of a training that is to reach the lowest state of an eigenvalue problem.

Every state is a minimum of the loss, and a random network may descend to any of them. So the
network is first fitted, roughly, to the lowest state that polynomials find.
"""

import math

import numpy as np

from pinntk.error.approximation import Approximation
from pinntk.error.built_in import BuiltIn
from pinntk.error.copies.fitting import fitted
from pinntk.error.copies.linearised import Refiner
from pinntk.error.held_out import formulate
from pinntk.error.lowest_state import lowest_state
from pinntk.error.reference import Reference, Solutions
from pinntk.kernels.finite import finite_kernel
from pinntk.networks.model import Model
from pinntk.util.deadline import until

_STEPS = 40


def near_the_lowest_state(
    reference: Reference, built_in: BuiltIn
) -> tuple[Model, dict[str, float]]:
    """The model and the eigenvalue from which training starts.

    If the polynomials find no state, the model is as it was drawn, and no eigenvalue is given.
    """
    problem, model = reference.problem, built_in.model
    kernel = finite_kernel(model, len(problem.box.names))
    drawn = Approximation(reference, problem, built_in, kernel, (model.params, problem.unknowns))
    state = lowest_state(formulate(drawn, Refiner(drawn), Solutions(), [], target=1.0))
    if state is None or not np.isfinite(state.fields).all():
        return model, {}
    sizes = np.sqrt(np.mean(state.fields**2, axis=1))
    sizes = np.maximum(sizes, 1e-3 * sizes.max())  # since a field may be zero
    with until(math.inf):
        kernel, _ = fitted(kernel, reference, state.fields, sizes, _STEPS)
    return kernel.model, dict.fromkeys(problem.unknowns, state.eigenvalue)
