"""`stax` layers for the activations whose neural-tangents kernels are missing or unsafe.

They are written from the closed forms, apart from the Taylor engine, so that each checks the other.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.kernels import stax_loader
from pinntk.networks.activations import FUNCTIONS, mixture

StaxLayer = tuple[Any, Any, Any]


def activation(name: str) -> StaxLayer:
    """A `stax` layer for any of pinntk's activations, right under differentiation."""
    stax = stax_loader.load()
    own = {"erf": stax.Erf, "sin": stax.Sin, "gelu": stax.Gelu}
    if name in own:
        return own[name]()

    def function(x: Array) -> Array:
        return FUNCTIONS[name](x)

    if name == "relu":
        return stax.Elementwise(function, _relu, _relu_slope)
    return stax.Elementwise(function, *(functools.partial(_mixed, name, n) for n in (0, 1)))


def _mixed(name: str, derivative: int, c: Array, q: Array, q_other: Array) -> Array:
    """E[φ(u) φ(v)], or E[φ′(u) φ′(v)], as a double sum over the mixture."""
    parts = mixture(name, c.dtype)
    s = parts.variances.astype(c.dtype)
    a, b = q + s[:, None], q_other + s[None, :]
    inverse_root = jax.lax.rsqrt(a * b - c * c)
    odd = 1 in parts.weights

    def moment(p: int, r: int, a: Array, b: Array) -> Array:
        """2π E[ψ⁽ᵖ⁾(u) ψ⁽ʳ⁾(v)]."""
        if p < r:
            return moment(r, p, b, a)
        if p == r < 2:
            angle = jnp.arctan(c * inverse_root) + (0 if odd else math.pi / 2)
            return angle if p else 1 / inverse_root + c * angle
        if p == r:
            return inverse_root if p == 2 else c * inverse_root**3
        return -c * inverse_root / a if r else 1 / (a * inverse_root)

    total = sum(
        (np.outer(v, w).astype(c.dtype) * moment(p + derivative, r + derivative, a, b)).sum()
        for p, v in parts.weights.items()
        for r, w in parts.weights.items()
    )
    return total / (2 * math.pi) + (0 if derivative else parts.offset**2)


def _correlation(c: Array, q: Array, q_other: Array) -> Array:
    rho = c / jnp.sqrt(jnp.where(q * q_other > 0, q * q_other, 1))
    # Round-off in ρ = ±1 would come through arccos as an error of 1e-8.
    snapped = jnp.where(1 - rho**2 > 32 * jnp.finfo(c.dtype).eps, rho, jnp.sign(rho))
    return rho - jax.lax.stop_gradient(rho) + jax.lax.stop_gradient(snapped)


def _relu(c: Array, q: Array, q_other: Array) -> Array:
    return jnp.sqrt(q * q_other) * _arc_cosine(_correlation(c, q, q_other))


def _relu_slope(c: Array, q: Array, q_other: Array) -> Array:
    return (q * q_other > 0) * _orthant(_correlation(c, q, q_other))


@jax.custom_jvp
def _arc_cosine(rho: Array) -> Array:
    return jnp.sqrt(1 - rho**2) / (2 * math.pi) + rho * _orthant(rho)


@jax.custom_jvp
def _orthant(rho: Array) -> Array:
    return 0.5 - jnp.arccos(rho) / (2 * math.pi)


_arc_cosine.defjvps(lambda tangent, _, rho: tangent * _orthant(rho))
# At ρ = ±1 the infinite slope meets factors that vanish faster, in any block of order (1, 1).
_orthant.defjvps(
    lambda tangent, _, rho: tangent * jnp.where(rho**2 < 1, (1 - rho**2) ** -0.5, 0) / (2 * math.pi)
)
