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
    """`k + k`, `k * k` and `number * k` are kernels too."""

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
    variance: ArrayLike = 1.0

    def __call__(self, x: Array, y: Array) -> Array:
        return jnp.asarray(self.variance, x.dtype)

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return Smoothness("a constant")


@pytree
@dataclasses.dataclass(frozen=True)
class SquaredExponential(Classical):
    """variance · exp(−r² / 2), with r = |(x − y) / lengthscale|."""

    variance: ArrayLike = 1.0
    lengthscale: ArrayLike = 1.0

    def __call__(self, x: Array, y: Array) -> Array:
        return jnp.exp(-_scaled_square(x, y, self.lengthscale) / 2) * self.variance

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return Smoothness("the squared exponential")


@pytree
@dataclasses.dataclass(frozen=True)
class Matern(Classical):
    """variance · P_ν(s) exp(−s), with s = √(2ν) |(x − y) / lengthscale|, for ν = ½, 3/2, … 9/2."""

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
        choice = f"Matérn {2 * enough:g}/2 (kernel.nu={enough})" if enough <= 4.5 else ""
        alternative = (
            f"{choice}{(choice and ' or t') or 'T'}he squared exponential would be covered."
        )
        return Smoothness(f"Matérn {2 * self.nu:g}/2", int(self.nu), alternative)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _radial(p: int, square: Array) -> Array:
    """F_p = √(2/π) s^(p+½) K_(p+½)(s) at s² = `square`. In s², its derivative is −F_(p−1) / 2.

    Differentiating in s² avoids the square root that ruins the textbook formula at s = 0. For
    p < 0, F_p is singular there, but in a C^{m,m} kernel it only meets powers of x − y that vanish
    faster, so 0 is its right value.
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
    """variance · exp(−2 Σ sin²(π (x − y) / period) / lengthscale²)."""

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
    """variance · (offset + x·y / lengthscale²)^degree."""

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
    """variance · mean cos(ω·(x − y) / lengthscale) over `features` standard normal ω.

    It tends to the squared exponential, and its rank is at most twice `features`.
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
    """Any JAX function k(x, y) of two points. Its smoothness is probed numerically.

    With `params`, a tree of positive hyperparameters, it is called as k(x, y, params).
    """

    function: Callable[..., ArrayLike] = static()
    params: Any = None

    @full_precision_products()
    def __call__(self, x: Array, y: Array) -> Array:
        value = jnp.asarray(self.function(x, y, *(() if self.params is None else (self.params,))))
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
