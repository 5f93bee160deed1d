"""Gaussian moments R_pr = E[ψ_s⁽ᵖ⁾(u) ψ_t⁽ʳ⁾(v)] of the smoothed ReLU, for even p + r.

They depend on a = var u + s, b = var v + t and c = cov(u, v). With D = ab − c² and
θ = arcsin(c / √(ab)), the arc-cosine kernel is 2π R₀₀ = √D + c (π/2 + θ), and Price's theorem gives
the rest: R_{p+1,r+1} = ∂R_pr/∂c and R_{p+2,r} = 2 ∂R_pr/∂a.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

Monomials = dict[tuple[int, int, int, int], float]  # (i, j, k, n) → factor of aⁱ bʲ cᵏ D^(−n/2)


def moments(
    orders: Iterable[tuple[int, int]], a: Array, b: Array, c: Array, *, centred: bool, rough: bool
) -> dict[tuple[int, int], Array]:
    """The Gaussian moment R_pr for each (p, r) of `orders`.

    `centred` takes ψ′ as Φ − ½. `rough` is for the ReLU itself, whose D vanishes on the diagonal.
    """
    determinant = a * b - c * c
    if rough:
        # Round-off in D would come through √D as an error of 1e-8. The singular moments only
        # multiply terms that vanish faster there.
        apart = determinant > 32 * jnp.finfo(c.dtype).eps
        inverse_root = jnp.where(apart, lax.rsqrt(jnp.where(apart, determinant, 1)), 0)
    else:
        inverse_root = lax.rsqrt(determinant)
    root = determinant * inverse_root
    angle = 2 * _arctan(c / (jnp.sqrt(a) * jnp.sqrt(b) + root)) + (0 if centred else math.pi / 2)
    bases = (a, b, c, inverse_root)

    @functools.cache
    def power(base: int, exponent: int) -> Array:
        return root if (base, exponent) == (3, -1) else lax.integer_pow(bases[base], exponent)

    def moment(p: int, r: int) -> Array:
        if p == r < 2:
            return (angle if p else root + c * angle) * (0.5 / math.pi)
        terms: Iterable[Any] = (
            math.prod((power(i, n) for i, n in enumerate(key) if n), start=factor / (2 * math.pi))
            for key, factor in _monomials(p, r).items()
        )
        return functools.reduce(jnp.add, terms)

    return {order: moment(*order) for order in orders}


@functools.cache
def _monomials(p: int, r: int) -> Monomials:
    """The terms of 2π R_pr. Differentiating in c first, then in a alone, gives them one sign."""
    if p < r:
        return {(j, i, k, n): factor for (i, j, k, n), factor in _monomials(r, p).items()}
    seeds = {
        (2, 0): {(-1, 0, 0, -1): 1.0},
        (3, 1): {(-1, 0, 1, 1): -1.0},
        (2, 2): {(0, 0, 0, 1): 1.0},
    }
    if (p, r) in seeds:
        return seeds[p, r]
    result: Monomials = defaultdict(float)
    if p == r:
        for (i, j, k, n), factor in _monomials(p - 1, r - 1).items():
            result[i, j, k - 1, n] += k * factor
            result[i, j, k + 1, n + 2] += n * factor
    else:
        for (i, j, k, n), factor in _monomials(p - 2, r).items():
            result[i - 1, j, k, n] += 2 * i * factor
            result[i, j + 1, k, n + 2] -= n * factor
    return {key: factor for key, factor in result.items() if factor}


def _arctan(t: Array) -> Array:
    """The arctangent on [−1, 1] as a polynomial. On a CPU, XLA's own is a scalar library call."""
    square = t * t
    total: Array | float
    *lower, total = _arctan_coefficients(22 if t.dtype == jnp.float64 else 10)
    for coefficient in reversed(lower):
        total = lax.add(lax.mul(square, total), coefficient)
    return t * total


@functools.cache
def _arctan_coefficients(terms: int) -> list[float]:
    """The coefficients of arctan(t) / t in powers of t², exactly from its Chebyshev series.

    That is arctan t = 2 Σ (−1)ᵏ (√2 − 1)²ᵏ⁺¹ T₂ₖ₊₁(t) / (2k + 1).
    """
    ratio = Fraction(math.isqrt(2 * 10**60), 10**30) - 1
    series = [n % 2 * 2 * (-1) ** (n // 2) * ratio**n / max(n, 1) for n in range(2 * terms)]
    return [float(c) for c in np.polynomial.chebyshev.cheb2poly(np.array(series, object))[1::2]]
