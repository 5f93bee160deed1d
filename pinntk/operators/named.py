"""The classical operators, in any dimension, as functions `operator(u, x)`.

A coefficient is a number or a JAX function of the point. The spatial derivatives skip a domain's
coordinate `t`, and its parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from pinntk.errors import InputError
from pinntk.operators.coefficients import declare
from pinntk.operators.functions import Field, Operator

Coefficient = ArrayLike | Callable[[Array], ArrayLike]
Axes = Sequence[int] | None


def schroedinger(potential: Coefficient = 0.0, *, hbar: float = 1.0, mass: float = 0.5) -> Operator:
    """The Schrödinger operator −ħ²/2m Δu + V u, as a function `operator(u, x)`.

    Args:
        potential: V, a number or a JAX function of the point.
        hbar: The reduced Planck constant ħ.
        mass: The particle's mass m. With the defaults, ħ²/2m = 1.

    >>> float(pinntk.schroedinger(potential=3.0)(lambda x: x[0] ** 2, jnp.ones(1)))
    1.0
    """

    def operator(u: Field, x: Array, time: int | None = None, space_axes: Axes = None) -> Array:
        space = _space(x, time, space_axes)
        return -(hbar**2) / (2 * mass) * _laplacian(u, x, space) + _scalar(potential, x) * u(x)

    return operator


def diffusion(kappa: Coefficient = 1.0) -> Operator:
    """The diffusion operator −∇·(κ ∇u), as a function `operator(u, x)`.

    Args:
        kappa: κ, a number, a matrix, or a JAX function of the point that gives either. A step in it
            is refused, since its derivative would be a delta function.

    >>> float(pinntk.diffusion(kappa=3.0)(lambda x: x[0] ** 2, jnp.ones(1)))
    -6.0
    """

    def operator(u: Field, x: Array, time: int | None = None, space_axes: Axes = None) -> Array:
        space = _space(x, time, space_axes)
        declare(kappa, x, space)

        def flux(y: Array) -> Array:
            k, gradient = _value(kappa, y), _gradient(u, y, space)
            return gradient @ k.T if k.ndim == 2 else _scalar(k, y) * gradient

        return -_divergence(flux, x, space)

    return operator


def wave(speed: Coefficient = 1.0) -> Operator:
    """The wave operator c⁻² ∂tt u − Δu. Time is a domain's coordinate `t`, or else the last.

    Args:
        speed: The wave speed c, a number or a JAX function of the point.

    >>> float(pinntk.wave(speed=2.0)(lambda x: (x[0] - 2 * x[1]) ** 2, jnp.ones(2)))
    0.0
    """

    def operator(u: Field, x: Array, time: int | None = None, space_axes: Axes = None) -> Array:
        time = int(_space(x, None, space_axes)[-1]) if time is None else time
        space = _space(x, time, space_axes)
        acceleration = jax.hessian(u)(x)[..., time, time]
        return acceleration / _scalar(speed, x) ** 2 - _laplacian(u, x, space)

    return operator


def helmholtz(speed: Coefficient = 1.0, omega: float = 1.0) -> Operator:
    """The Helmholtz operator −Δu − ω²/c² u, as a function `operator(u, x)`.

    Args:
        speed: The wave speed c, a number or a JAX function of the point.
        omega: The angular frequency ω.

    >>> float(pinntk.helmholtz(omega=3.0)(lambda x: x[0] ** 2, jnp.ones(1)))
    -11.0
    """

    def operator(u: Field, x: Array, time: int | None = None, space_axes: Axes = None) -> Array:
        space = _space(x, time, space_axes)
        return -_laplacian(u, x, space) - (omega / _scalar(speed, x)) ** 2 * u(x)

    return operator


def bessel(order: float = 1.0) -> Operator:
    """Bessel's operator x² u″ + x u′ + (x² − n²) u in one dimension, as `operator(u, x)`.

    Args:
        order: The order n of the Bessel functions that it maps to zero.

    >>> float(pinntk.bessel(order=1)(lambda x: x[0] ** 2, jnp.ones(1)))
    4.0
    """

    def operator(u: Field, x: Array) -> Array:
        if len(x) != 1:
            raise InputError(f"Bessel's operator takes one coordinate, not {len(x)}")
        r = x[0]
        slope = jax.jacfwd(u)(x)[..., 0]
        return r**2 * _laplacian(u, x, np.arange(1)) + r * slope + (r**2 - order**2) * u(x)

    return operator


def elasticity(
    lam: Coefficient | None = None,
    mu: Coefficient | None = None,
    *,
    stiffness: Coefficient | None = None,
) -> Operator:
    """The operator −∇·(C : ∇ˢu) of linear elasticity, with a field for each spatial coordinate.

    Each coefficient is a constant or a JAX function of the point. A step in one is refused.

    Args:
        lam: Lamé's λ, in C_ijkl = λ δ_ij δ_kl + μ (δ_ik δ_jl + δ_il δ_jk). In two dimensions this
            is plane strain.
        mu: Lamé's μ, the shear modulus.
        stiffness: The tensor C itself, of shape [d, d, d, d], in place of `lam` and `mu`.

    >>> pinntk.elasticity(lam=1.0, mu=2.0)(lambda x: x**2, jnp.ones(2)).tolist()
    [-10.0, -10.0]
    """
    if (lam is None) != (mu is None) or (lam is None) == (stiffness is None):
        raise InputError("elasticity takes either lam and mu, or stiffness")

    def operator(u: Field, x: Array, time: int | None = None, space_axes: Axes = None) -> Array:
        space = _space(x, time, space_axes)
        declare(lam, x, space)
        declare(mu, x, space)
        declare(stiffness, x, space, axis=1)

        def stress(y: Array) -> Array:
            gradient = _gradient(u, y, space)
            d = gradient.shape[-1]
            if gradient.shape != (d, d):
                raise InputError(f"elasticity in {d} dimensions needs {d} fields")
            strain = (gradient + gradient.T) / 2
            if stiffness is None:
                return (
                    _scalar(lam, y) * jnp.trace(strain) * jnp.eye(d) + 2 * _scalar(mu, y) * strain
                )
            tensor = _value(stiffness, y)
            if tensor.shape != (d,) * 4:
                raise InputError(f"stiffness must have shape {(d,) * 4}, not {tensor.shape}")
            return jnp.einsum("ijkl,kl->ij", tensor, strain)

        return -_divergence(stress, x, space)

    return operator


def _value(coefficient: Any, x: Array) -> Array:
    return jnp.asarray(coefficient(x) if callable(coefficient) else coefficient)


def _scalar(coefficient: Any, x: Array) -> Array:
    value = _value(coefficient, x)
    if value.size != 1:
        raise InputError(
            f"a coefficient must be one number at each point, not of shape {value.shape}"
        )
    return value.reshape(())


def _space(x: Array, time: int | None, space_axes: Axes) -> np.ndarray:
    """The axes of space: those that are given, or else all but that of the `time`."""
    axes = range(len(x)) if space_axes is None else space_axes
    return np.array([axis for axis in axes if axis != time], int)


def _gradient(f: Field, x: Array, space: np.ndarray) -> Array:
    return jax.jacfwd(f)(x)[..., space]


def _divergence(f: Field, x: Array, space: np.ndarray) -> Array:
    return jnp.trace(_gradient(f, x, space), axis1=-2, axis2=-1)


def _laplacian(u: Field, x: Array, space: np.ndarray) -> Array:
    return _divergence(lambda y: _gradient(u, y, space), x, space)
