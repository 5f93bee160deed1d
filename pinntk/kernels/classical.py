"""Classical base kernels, their sums and products, and any function k(x, y).

Their array fields are the positive hyperparameters that a Gaussian process can fit.
"""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pinntk.errors import InputError
from pinntk.kernels.base import Smoothness
from pinntk.kernels.description import MATERN_ORDERS
from pinntk.kernels.differentiated import DifferentiatedKernel
from pinntk.kernels.probe import probe
from pinntk.operators.functionals import Atoms
from pinntk.util.precision import full_precision_products
from pinntk.util.pytrees import pytree, static


@dataclasses.dataclass(frozen=True)
class Classical(DifferentiatedKernel):
    """A kernel with a closed form k(x, y). `k + k`, `k * k` and `number * k` are kernels too."""

    @abc.abstractmethod
    def __call__(self, x: Float[Array, " dim"], y: Float[Array, " dim"]) -> Float[Array, ""]: ...

    @property
    def engine(self) -> str:
        return "jvp"

    def values(self, x: Array, y: Array) -> Array:
        return jax.vmap(jax.vmap(self.__call__, (None, 0)), (0, None))(x, y)

    def __add__(self, other: "Classical | float") -> "Classical":
        return Combination(self, _kernel(other), product=False)

    def __mul__(self, other: "Classical | float") -> "Classical":
        return Combination(self, _kernel(other), product=True)

    __radd__, __rmul__ = __add__, __mul__


def _kernel(value: Any) -> Classical:
    if isinstance(value, Classical):
        return value
    if callable(value):
        return Function(value)
    if isinstance(value, int | float) and not value > 0:
        raise InputError(f"a kernel can be combined with a positive number only, not {value}")
    return Constant(value)


def _per_coordinate(value: ArrayLike, x: Array) -> Array:
    value = jnp.asarray(value, x.dtype)
    if value.shape not in ((), (1,), x.shape):
        raise InputError(
            f"expected one scale or {len(x)}, one for each coordinate, not {value.size}"
        )
    return value


def _scaled_square(x: Array, y: Array, lengthscale: ArrayLike) -> Array:
    return jnp.sum(((x - y) / _per_coordinate(lengthscale, x)) ** 2)


@pytree
@dataclasses.dataclass(frozen=True)
class Constant(Classical):
    """The kernel k(x, y) = variance."""

    variance: ArrayLike = 1.0

    def __call__(self, x: Array, y: Array) -> Array:
        return jnp.asarray(self.variance, x.dtype)

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return Smoothness("a constant")


@pytree
@dataclasses.dataclass(frozen=True)
class SquaredExponential(Classical):
    """The squared-exponential kernel, variance · exp(−r² / 2) for r = |(x − y) / lengthscale|.

    Args:
        variance: The value at x = y.
        lengthscale: One length, or one for each coordinate.

    >>> round(float(pinntk.SquaredExponential(lengthscale=2.0)(jnp.zeros(1), jnp.ones(1))), 4)
    0.8825
    """

    variance: ArrayLike = 1.0
    lengthscale: ArrayLike = 1.0

    def __call__(self, x: Array, y: Array) -> Array:
        return jnp.exp(-_scaled_square(x, y, self.lengthscale) / 2) * self.variance

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return Smoothness("the squared exponential")


@pytree
@dataclasses.dataclass(frozen=True)
class Matern(Classical):
    """The Matérn kernel, variance · P_ν(s) exp(−s) for s = √(2ν) |(x − y) / lengthscale|.

    P_ν is the polynomial in Rasmussen and Williams, "Gaussian Processes for Machine Learning",
    section 4.2: 1 + s for ν = 3/2, and 1 + s + s²/3 for ν = 5/2.

    Args:
        variance: The value at x = y.
        lengthscale: One length, or one for each coordinate.
        nu: The smoothness ν, one of 0.5, 1.5, … 4.5. Operators may have order ν − ½ at most.

    >>> round(float(pinntk.Matern(nu=0.5)(jnp.zeros(1), jnp.ones(1))), 4)
    0.3679
    """

    variance: ArrayLike = 1.0
    lengthscale: ArrayLike = 1.0
    nu: float = static(default=2.5)

    def __call__(self, x: Array, y: Array) -> Array:
        if self.nu not in MATERN_ORDERS:
            raise InputError(f"nu must be one of {MATERN_ORDERS}, not {self.nu}")
        p = int(self.nu)
        square = 2 * self.nu * _scaled_square(x, y, self.lengthscale)
        return self.variance * _radial(p, square) / math.prod(range(1, 2 * p, 2))

    def smoothness(self, atoms: Atoms) -> Smoothness:
        enough = atoms.order + 0.5
        alternative = "The squared exponential would be covered."
        if enough <= 4.5:
            smoother = f"Matérn {2 * enough:g}/2 (kernel.nu={enough})"
            alternative = f"{smoother} or the squared exponential would be covered."
        return Smoothness(f"Matérn {2 * self.nu:g}/2", int(self.nu), alternative)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _radial(p: int, square: Array) -> Array:
    """The Matérn profile F_p = √(2/π) s^(p+½) K_(p+½)(s), as a function of s² = `square`.

    Its derivative in s² is −F_(p−1) / 2, which avoids the square root that ruins the textbook
    formula at s = 0. For p < 0, F_p is singular there, but in a C^{m,m} kernel it only meets powers
    of x − y that vanish faster, so 0 is its right value.
    """
    n = p if p >= 0 else -p - 1
    tiny = jnp.finfo(square.dtype).eps ** 2 if p < 0 else 0
    s = jnp.sqrt(jnp.where((square > tiny) | (p >= 0), square, 1))
    terms = [
        math.factorial(n + k) / (math.factorial(k) * math.factorial(n - k) * 2**k)
        for k in range(n + 1)
    ]
    value = jnp.exp(-s) * sum(factor * s ** (p - k) for k, factor in enumerate(terms))
    return value if p >= 0 else jnp.where(square > tiny, value, 0)


@_radial.defjvp
def _radial_jvp(p: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _radial(p, *primals), -0.5 * _radial(p - 1, *primals) * tangents[0]


@pytree
@dataclasses.dataclass(frozen=True)
class Periodic(Classical):
    """The periodic kernel, variance · exp(−2 Σ sin²(π (x − y) / period) / lengthscale²).

    Args:
        variance: The value at x = y.
        lengthscale: One scale of the sines, or one for each coordinate.
        period: One period, or one for each coordinate.

    >>> round(float(pinntk.Periodic(period=0.5)(jnp.zeros(1), jnp.ones(1))), 4)
    1.0
    """

    variance: ArrayLike = 1.0
    lengthscale: ArrayLike = 1.0
    period: ArrayLike = 1.0

    def __call__(self, x: Array, y: Array) -> Array:
        sines = jnp.sin(jnp.pi * (x - y) / _per_coordinate(self.period, x))
        return jnp.exp(-2 * _scaled_square(sines, 0 * x, self.lengthscale)) * self.variance

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return Smoothness("the periodic kernel")


@pytree
@dataclasses.dataclass(frozen=True)
class Polynomial(Classical):
    """The polynomial kernel, variance · (offset + x·y / lengthscale²)^degree.

    Args:
        variance: An overall factor.
        lengthscale: One length, or one for each coordinate.
        offset: The constant that brings in the lower degrees.
        degree: The highest degree of the polynomials that the kernel spans.

    >>> float(pinntk.Polynomial(degree=3)(jnp.ones(1), jnp.ones(1)))
    8.0
    """

    variance: ArrayLike = 1.0
    lengthscale: ArrayLike = 1.0
    offset: ArrayLike = 1.0
    degree: int = static(default=2)

    def __call__(self, x: Array, y: Array) -> Array:
        product = jnp.sum(x * y / _per_coordinate(self.lengthscale, x) ** 2)
        return (product + self.offset) ** self.degree * self.variance

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return Smoothness("the polynomial kernel")


@pytree
@dataclasses.dataclass(frozen=True)
class RandomFourier(Classical):
    """The random Fourier feature kernel, variance · mean cos(ω·(x − y) / lengthscale).

    With more frequencies ω it tends to the squared exponential (Rahimi and Recht, 2007).

    Args:
        variance: The value at x = y.
        lengthscale: One length, or one for each coordinate.
        features: The number of standard normal ω. The kernel's rank is at most twice that.
        seed: The seed from which they are drawn.

    >>> round(float(pinntk.RandomFourier(variance=2.0, features=8)(jnp.ones(1), jnp.ones(1))), 4)
    2.0
    """

    variance: ArrayLike = 1.0
    lengthscale: ArrayLike = 1.0
    features: int = static(default=256)
    seed: int = static(default=0)

    @full_precision_products()
    def values(self, x: Array, y: Array) -> Array:
        draws = np.random.default_rng(self.seed).standard_normal((self.features, x.shape[1]))
        omega = draws.astype(x.dtype) / _per_coordinate(self.lengthscale, x[0])
        a, b = x @ omega.T, y @ omega.T
        return (
            self.variance * (jnp.cos(a) @ jnp.cos(b).T + jnp.sin(a) @ jnp.sin(b).T) / self.features
        )

    def __call__(self, x: Array, y: Array) -> Array:
        return self.values(x[None], y[None])[0, 0]

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return Smoothness("the random Fourier feature kernel")


@pytree
@dataclasses.dataclass(frozen=True)
class Function(Classical):
    """A kernel that is given as a JAX function. Its smoothness is probed numerically.

    Args:
        function: k(x, y) for two points of shape [dim], or k(x, y, params) if there are `params`.
        params: A pytree of positive hyperparameters, which `fit` can adjust.

    >>> cauchy = pinntk.Function(lambda x, y: 1 / (1 + jnp.sum((x - y) ** 2)))
    >>> float(cauchy(jnp.zeros(1), jnp.ones(1)))
    0.5
    """

    function: Callable[..., ArrayLike] = static()
    params: Any = None

    @full_precision_products()
    def __call__(self, x: Array, y: Array) -> Array:
        arguments = (x, y) if self.params is None else (x, y, self.params)
        value = jnp.asarray(self.function(*arguments))
        if value.size != 1 or jnp.iscomplexobj(value):
            raise InputError(
                f"k(x, y) must be one real number, not {value.dtype}{list(value.shape)}"
            )
        return value.reshape(())

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return probe(self.values, atoms, "this kernel function")


@pytree
@dataclasses.dataclass(frozen=True)
class Combination(Classical):
    """The sum or the product of two kernels."""

    first: Classical
    second: Classical
    product: bool = static()

    def __call__(self, x: Array, y: Array) -> Array:
        return self.values(x[None], y[None])[0, 0]

    def values(self, x: Array, y: Array) -> Array:
        a, b = self.first.values(x, y), self.second.values(x, y)
        return a * b if self.product else a + b

    def smoothness(self, atoms: Atoms) -> Smoothness:
        parts = [part.smoothness(atoms) for part in (self.first, self.second)]
        name = f"the {'product' if self.product else 'sum'} of {parts[0].name} and {parts[1].name}"
        roughest = min(parts, key=lambda part: part.order)
        return dataclasses.replace(roughest, name=name, proven=all(p.proven for p in parts))
