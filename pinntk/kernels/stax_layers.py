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
from numpy.polynomial import Polynomial

from pinntk.kernels import stax_loader
from pinntk.networks.activations import Activation, Mixture, function_of, mixtures

StaxLayer = tuple[Any, Any, Any]


def activation(name: Activation) -> StaxLayer:
    """A `stax` layer for any of pinntk's activations, whose kernel differentiates correctly."""
    stax = stax_loader.load()
    own = {"erf": stax.Erf, "sin": stax.Sin, "gelu": stax.Gelu}
    if isinstance(name, str) and name in own:
        return own[name]()

    def function(x: Array) -> Array:
        return function_of(name)(x)

    if name == "relu":
        return stax.Elementwise(function, _relu, _relu_slope)
    if isinstance(name, str):
        return _of_mixtures(function, name)
    # A basis has more outputs than inputs, which a dense layer of the standard kind must know.
    return stax.serial(
        _of_mixtures(jnp.tanh, name),
        stax.FanOut(len(mixtures(name, np.dtype(float)))),
        stax.FanInConcat(),
    )


def _of_mixtures(function: Any, name: Activation) -> StaxLayer:
    def expectation(derivative: int, c: Array, q: Array, q_other: Array) -> Array:
        terms = [_mixed(parts, derivative, c, q, q_other) for parts in mixtures(name, c.dtype)]
        return functools.reduce(jnp.add, terms)

    kernels = (functools.partial(expectation, derivative) for derivative in (0, 1))
    return stax_loader.load().Elementwise(function, *kernels)


def _mixed(parts: Mixture, derivative: int, c: Array, q: Array, q_other: Array) -> Array:
    """The expectation E[φ(u) φ(v)], or E[φ′(u) φ′(v)], as a double sum over φ's `Mixture`.

    Each term is a function of its correlation ρ, times powers of its two deviations.
    """
    a, b = (jax.lax.rsqrt(x + parts.variances.astype(c.dtype)) for x in (q, q_other))
    rho = (c * a)[:, None] * b[None, :]

    def term(p: int, r: int) -> Array:
        weights = np.outer(parts.weights[p], parts.weights[r]).astype(c.dtype)
        p, r = p + derivative, r + derivative
        shape = _arc(p, 1 in parts.weights, rho) if p == r else _root(min(p, r), rho)
        weights = weights if p == 1 else weights * a[:, None] ** (p - 1)
        weights = weights if r == 1 else weights * b[None, :] ** (r - 1)
        return (weights * shape).sum()

    total = functools.reduce(jnp.add, (term(p, r) for p in parts.weights for r in parts.weights))
    if derivative or not parts.offset:
        return total / (2 * math.pi)
    return total / (2 * math.pi) + parts.offset * (
        parts.mean(q) + parts.mean(q_other) - parts.offset
    )


# These two give their own derivatives in closed form, which makes nested `jvp` much shorter.
@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _arc(n: int, centred: bool, rho: Array) -> Array:
    """The n-th derivative of √(1 − ρ²) + ρ (π/2 + arcsin ρ), without the π/2 if `centred`."""
    if n >= 2:
        return _power_derivative(-1, n - 2, rho)
    angle = jnp.arcsin(rho) + (0 if centred else math.pi / 2)
    return angle if n else jnp.sqrt(1 - rho**2) + rho * angle


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _root(n: int, rho: Array) -> Array:
    """The n-th derivative of √(1 − ρ²)."""
    return _power_derivative(1, n, rho)


@_arc.defjvp
def _arc_jvp(n: int, centred: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _arc(n, centred, *primals), _arc(n + 1, centred, *primals) * tangents[0]


@_root.defjvp
def _root_jvp(n: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _root(n, *primals), _root(n + 1, *primals) * tangents[0]


def _power_derivative(exponent: int, n: int, rho: Array) -> Array:
    """The n-th derivative of √(1 − ρ²) to the `exponent`."""
    polynomial, x = Polynomial([1]), Polynomial([0, 1])
    for k in range(n):
        polynomial = polynomial.deriv() * (1 - x * x) - (exponent - 2 * k) * x * polynomial
    value = functools.reduce(lambda total, c: total * rho + c, polynomial.coef[::-1].tolist())
    return value * jax.lax.rsqrt((1 - rho) * (1 + rho)) ** (2 * n - exponent)


def _correlation(c: Array, q: Array, q_other: Array) -> Array:
    rho = c / jnp.sqrt(jnp.where(q * q_other > 0, q * q_other, 1))
    # Round-off in ρ = ±1 would come through arccos as an error of 1e-8.
    snapped = jnp.where(1 - rho**2 > 32 * jnp.finfo(c.dtype).eps, rho, jnp.sign(rho))
    return rho - jax.lax.stop_gradient(rho) + jax.lax.stop_gradient(snapped)


def _relu(c: Array, q: Array, q_other: Array) -> Array:
    """The expectation E[relu(u) relu(v)], which is the arc-cosine kernel (Cho and Saul, 2009)."""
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
