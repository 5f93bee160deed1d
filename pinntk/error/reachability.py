"""Whether a user's own model can make a change that the terms leave free.

A model may rule a change out in a way that is no condition on a wall: by a symmetry, a fixed mean,
or a value that is pinned inside the domain. Its tangent space shows all of these. That space is
spanned here by the derivatives of the outputs along random directions of the parameters.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import lax
from jaxtyping import Array, Float

from pinntk.error.identifiability import NullSpace
from pinntk.error.norm import ErrorNorm
from pinntk.error.thresholds import THRESHOLDS
from pinntk.kernels.finite import apply_rows
from pinntk.networks.model import Model
from pinntk.operators import indices as multi
from pinntk.operators.functionals import Atoms, Functionals
from pinntk.util.devices import placed
from pinntk.util.precision import float_type

_DIRECTIONS, _FRESH_DIRECTIONS = 128, 8
_SMOOTH_DEGREE = 3


def forbidden(
    model: Model, outputs: Functionals, norm: ErrorNorm, null_space: NullSpace
) -> tuple[np.ndarray, np.ndarray] | None:
    """The pair (N, W) of `ErrorNorm.forbidden`, or None if the model can make a free change.

    N has the free changes. W is the part of each that lies outside the tangent space, so no move
    of the parameters changes Wᵀ u.
    """
    if null_space.involves(len(norm.units))[1].any():  # an unknown can always move
        return None
    if null_space.response > THRESHOLDS.clear_null_response:
        return None
    tangents = norm.project(_tangents(model, outputs, norm))
    spanning, fresh = np.split(tangents, [_DIRECTIONS], axis=1)
    span = scipy.linalg.orth(spanning, rcond=1e3 * float(np.finfo(float_type()).eps))
    if not THRESHOLDS.fewest_directions <= span.shape[1] < model.size:  # it may lack the capacity
        return None
    changes = scipy.linalg.orth(null_space.changes)
    missed = changes - span @ (span.T @ changes)
    nearest = np.linalg.svd(missed, full_matrices=False)[2][-1]
    largest = np.abs(changes @ nearest).max()
    if np.abs(missed @ nearest).max() < THRESHOLDS.unreachable_miss * largest:
        return None
    # What the sample of moves merely failed to reach is not orthogonal to further ones.
    overlaps = np.abs(fresh.T @ scipy.linalg.orth(missed)).max(axis=1)
    if (overlaps > THRESHOLDS.unreachable_cosine * np.linalg.norm(fresh, axis=0)).any():
        return None
    return (changes, missed) if _has_a_smooth_part(changes, norm) else None


def _has_a_smooth_part(changes: np.ndarray, norm: ErrorNorm) -> bool:
    """Whether any network could make one of these changes, unless its build forbade it."""
    points = norm.support.points[0]
    unit = (points - points.mean(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    powers = np.array(multi.up_to(_SMOOTH_DEGREE if unit.shape[1] < 4 else 1, unit.shape[1]))
    smooth = scipy.linalg.orth(np.prod(unit[:, None] ** powers, axis=2))
    parts = smooth.T @ changes.reshape(len(norm.units), len(points), -1)
    share = np.linalg.norm(parts.reshape(-1, changes.shape[1]), 2)
    return bool(share > THRESHOLDS.unreachable_smooth)


def _tangents(
    model: Model, outputs: Functionals, norm: ErrorNorm
) -> Float[np.ndarray, "outputs directions"]:
    """The outputs' derivatives along random directions, each at parameters of its own."""
    random = np.random.default_rng(0)
    count = _DIRECTIONS + _FRESH_DIRECTIONS

    def drawn(spread: float) -> Any:
        return jax.tree.map(
            lambda weights: placed(random.normal(0, spread, (count, *weights.shape))), model.params
        )

    moves = np.asarray(_moves(model, outputs.atoms, drawn(0.1), drawn(1.0)), np.float64).T
    return np.nan_to_num(moves) / np.repeat(norm.units, norm.counts.shape[1])[:, None]


@jax.jit
def _moves(
    model: Model, atoms: Atoms, shifts: Any, directions: Any
) -> Float[Array, "directions outputs"]:
    def outputs(params: Any) -> Array:
        return apply_rows(model.with_params(params), atoms)

    def move(pair: tuple[Any, Any]) -> Array:
        start = jax.tree.map(jnp.add, model.params, pair[0])
        return jax.jvp(outputs, (start,), (pair[1],))[1]

    return lax.map(move, (shifts, directions))
