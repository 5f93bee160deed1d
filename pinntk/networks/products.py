"""The product of a layer's weights with many points, in the form that is fastest on a CPU.

XLA's CPU backend has two libraries for A B. The faster, by up to three times for a narrow A, takes
A only if it is stored by rows. A forward pass has A = Wᵀ and a backward pass has A = W, so each
needs its own copy of the weights.
"""

import jax
from jax import lax
from jaxtyping import Array, Float


@jax.jit  # so that all products of one shape share a trace
def transposed_product(
    weights: Float[Array, "fan_in fan_out"], h: Float[Array, "fan_in points"]
) -> Float[Array, "fan_out points"]:
    """The product Wᵀ h."""
    return _product(weights, h)


@jax.custom_jvp
def _product(weights: Array, h: Array) -> Array:
    # Without the barrier, XLA would drop the copy and read W by columns.
    return lax.optimization_barrier(weights.T) @ h


@_product.defjvp
def _tangent(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The product rule without the barrier, so that a backward pass multiplies by W itself."""
    (weights, h), (d_weights, d_h) = primals, tangents
    return _product(weights, h), weights.T @ d_h + d_weights.T @ h
