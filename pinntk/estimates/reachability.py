"""Whether a user's own model can make a change that the terms leave free.

A model may rule a change out in a way that is no condition on a wall: by a symmetry, a fixed mean,
or a value that is pinned inside the domain. Its tangent space shows all of these. That space is
spanned here by the derivatives of the outputs along random directions of the parameters.
"""

import jax
import numpy as np
import scipy.linalg
from jax import lax
from jaxtyping import Array, Float

from pinntk.estimates.identifiability import Freedom
from pinntk.estimates.norm import ErrorNorm
from pinntk.kernels.finite import apply_rows
from pinntk.networks.model import Model
from pinntk.operators.functionals import Atoms, Functionals
from pinntk.resources import float_type, placed

_MOST_DIRECTIONS = 128
_FEWEST_DIRECTIONS = 8  # with fewer, a constraint cannot be told from a lack of capacity
_MISSED = 0.3  # of a change's largest value, by which the nearest move of the model misses it


def forbidden(
    model: Model, outputs: Functionals, norm: ErrorNorm, freedom: Freedom
) -> tuple[np.ndarray, np.ndarray] | None:
    """The pair (N, W) of `ErrorNorm.forbidden`, or None if the model can make a free change.

    N has the free changes. W is the part of each that lies outside the tangent space, so no move
    of the parameters changes Wᵀ u.
    """
    if freedom.involves(len(norm.units))[1].any():  # an unknown can always move
        return None
    tangents = norm.project(_tangents(model, outputs, norm))
    span = scipy.linalg.orth(tangents, rcond=1e3 * float(np.finfo(float_type()).eps))
    if span.shape[1] < _FEWEST_DIRECTIONS:
        return None
    changes = scipy.linalg.orth(freedom.changes)
    missed = changes - span @ (span.T @ changes)
    nearest = np.linalg.svd(missed, full_matrices=False)[2][-1]
    if np.abs(missed @ nearest).max() < _MISSED * np.abs(changes @ nearest).max():
        return None
    return changes, missed


def _tangents(
    model: Model, outputs: Functionals, norm: ErrorNorm
) -> Float[np.ndarray, "outputs directions"]:
    random, count = np.random.default_rng(0), min(model.size, _MOST_DIRECTIONS)
    directions = jax.tree.map(
        lambda weights: placed(random.standard_normal((count, *weights.shape))), model.params
    )
    moves = np.asarray(_moves(model, outputs.atoms, directions), np.float64).T
    return moves / np.repeat(norm.units, norm.counts.shape[1])[:, None]


@jax.jit
def _moves(model: Model, atoms: Atoms, directions: Model) -> Float[Array, "directions outputs"]:
    def outputs(params: Model) -> Array:
        return apply_rows(model.with_params(params), atoms)

    return lax.map(lambda along: jax.jvp(outputs, (model.params,), (along,))[1], directions)
