"""K v = J (Jᵀ v) for a finite network, with neither K nor any row of J in memory."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pinntk.kernels.finite import apply_rows
from pinntk.networks.model import Model
from pinntk.operators.functionals import Atoms, Functionals

_TILE = 256


@jax.jit
def product(
    model: Model, a: Functionals, b: Functionals, vector: Float[Array, " b"]
) -> Float[Array, " a"]:
    """K(a, b) · vector."""

    def pull(total: Model, tile: tuple[Atoms, Array]) -> tuple[Model, None]:
        part = jax.grad(lambda p: apply_rows(model.with_params(p), tile[0]) @ tile[1])(model.params)
        return jax.tree.map(jnp.add, total, part), None

    def push(atoms: Atoms) -> Array:
        moved = jax.jvp(
            lambda p: apply_rows(model.with_params(p), atoms), (model.params,), (direction,)
        )
        return moved[1]

    places = _places(len(b.atoms))
    by_atom = jnp.concatenate([vector, vector[b.owners]])
    weights = jnp.pad(by_atom, (0, places.size - len(by_atom))).reshape(places.shape)
    zeros = jax.tree.map(jnp.zeros_like, model.params)
    direction, _ = lax.scan(pull, zeros, (b.atoms.take(places), weights))
    result = a.fold(lax.map(push, a.atoms.take(_places(len(a.atoms)))).ravel()[: len(a.atoms)])
    if a.sensitivities.size and b.sensitivities.size:
        result += a.sensitivities @ (vector @ b.sensitivities)
    return result


def _places(count: int) -> np.ndarray:
    """Equal tiles of row numbers, filled up with the last."""
    tiles = math.ceil(count / _TILE)
    return np.minimum(np.arange(tiles * math.ceil(count / tiles)), count - 1).reshape(tiles, -1)
