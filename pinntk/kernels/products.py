"""Products K v = J (Jᵀ v) with a finite network's NTK, with no row of K or J in memory."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from pinntk.kernels.finite import apply_rows
from pinntk.kernels.tiles import equal_places
from pinntk.networks.model import Model
from pinntk.operators.functionals import Atoms, Functionals

_TILE = 256


@jax.jit
def product(
    model: Model, a: Functionals, b: Functionals, vector: Float[Array, " b"]
) -> Float[Array, " a"]:
    """The product K(a, b) · vector, by a reverse pass over `b` and a forward pass over `a`."""

    def pull(total: Model, tile: tuple[Atoms, Array]) -> tuple[Model, None]:
        part = jax.grad(lambda p: apply_rows(model.with_params(p), tile[0]) @ tile[1])(model.params)
        return jax.tree.map(jnp.add, total, part), None

    def push(atoms: Atoms) -> Array:
        moved = jax.jvp(
            lambda p: apply_rows(model.with_params(p), atoms), (model.params,), (direction,)
        )
        return moved[1]

    places = equal_places(len(b.atoms), _TILE)
    by_atom = b.spread(vector)
    weights = jnp.pad(by_atom, (0, places.size - len(by_atom))).reshape(places.shape)
    zeros = jax.tree.map(jnp.zeros_like, model.params)
    direction, _ = lax.scan(pull, zeros, (b.atoms.take(places), weights))
    pushed = lax.map(push, a.atoms.take(equal_places(len(a.atoms), _TILE)))
    result = a.fold(pushed.ravel()[: len(a.atoms)])
    if a.sensitivities.size and b.sensitivities.size:
        result += a.sensitivities @ (vector @ b.sensitivities)
    return result
