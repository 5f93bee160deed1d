"""Activations, each with the form from which its infinite-width kernel follows exactly.

Let ψ_s(x) = E relu(x + √s ε), a ReLU smoothed by a Gaussian of variance s. Then
ψ_s′(x) = Φ(x / √s), and ψ_s″ is the Gaussian density. Every activation here but `sin` is a sum of
these, so one family of Gaussian moments serves them all. The logistic ones rest on

    tanh x = E erf(x / (√2 k)),   k Kolmogorov-distributed,

with the expectation replaced by a Gauss rule in log k.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "erf": jax.scipy.special.erf,
    "sin": jnp.sin,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "relu": jax.nn.relu,
    "swish": jax.nn.swish,
    "sigmoid": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
}


class Basis(Protocol):
    """Several functions f_n of each unit, in place of one activation. It must be hashable."""

    def __call__(self, z: Array) -> Array:
        """The values f_n(z), one function after another along the first axis."""

    def mixtures(self, dtype: np.dtype) -> tuple["Mixture", ...]:
        """Each f_n over the root of their number, so that their kernels add up to the mean."""


Activation = str | Basis
Elementwise = Callable[[Array], Array]  # which may give several functions, as a `Basis` does


def function_of(activation: Activation | Elementwise) -> Elementwise:
    """The function that an activation's name, or a basis, stands for."""
    return FUNCTIONS[activation] if isinstance(activation, str) else activation


@jax.custom_jvp
def _tanh(z: Array) -> Array:
    """tanh z = h, with the derivative 1 − h² in place of JAX's (1 − h)(1 + h).

    XLA computes 1 − h² again in each loop that needs it. It stores a product of two arrays instead,
    and on a CPU the reading takes longer than the arithmetic.
    """
    return jnp.tanh(z)


_tanh.defjvps(lambda dz, h, z: dz * (1 - jnp.square(h)))


@functools.partial(jax.jit, static_argnums=(0, 2))  # so that layers of one width share a trace
def with_derivatives(activation: Activation | Elementwise, z: Array, order: int) -> list[Array]:
    """The activation φ(z) and its derivatives φ′(z), φ″(z), … up to `order`, at each entry of z."""
    function = _tanh if activation == "tanh" else function_of(activation)

    def up_to(n: int, y: Array) -> list[Array]:
        if n == 0:
            return [function(y)]
        lower, higher = jax.jvp(functools.partial(up_to, n - 1), (y,), (jnp.ones_like(y),))
        return [*lower, higher[-1]]

    return up_to(order, z)


# Terms of the Gauss rule: enough for tanh's fifth derivative to 3e-9, or to 1e-6 in float32.
_TERMS = {"float64": 18, "float32": 12}


@dataclasses.dataclass(frozen=True, eq=False)
class Mixture:
    """An activation as a sum of smoothed ReLUs ψ and their derivatives.

    It is φ = offset + Σ_p Σ_i weights[p][i] · ψ⁽ᵖ⁾ at variances[i], with ψ′ taken as Φ − ½. The
    orders p are all even or all odd.
    """

    variances: np.ndarray
    weights: dict[int, np.ndarray]
    offset: float = 0.0
    about: float | None = None

    @property
    def reference(self) -> float:
        """The variance s₀ `about` which the terms are expanded; by default the heaviest's own."""
        return self.about or float(self.variances[np.argmax(self.weights[min(self.weights)])])

    @property
    def is_odd(self) -> bool:
        """Whether its terms are odd functions, whose Gaussian means are 0."""
        return min(self.weights) % 2 == 1

    def mean(self, variance: Array, derivative: int = 0) -> Array:
        """The mean E φ(u) for a centred Gaussian u, or a `derivative` of it in u's `variance`.

        For p = 0 and p = 2, E ψ⁽ᵖ⁾_s(u) = (variance + s)^((1−p)/2) / √(2π).
        """
        total = jnp.full_like(variance, 0 if derivative else self.offset)
        for p, weights in {} if self.is_odd else self.weights.items():
            power = (1 - p) / 2
            factor = math.prod(power - k for k in range(derivative)) / math.sqrt(2 * math.pi)
            sums = jnp.add.outer(variance, self.variances.astype(variance.dtype))
            total += sums ** (power - derivative) @ (factor * weights).astype(variance.dtype)
        return total

    def weight(self, p: int, u: int) -> np.ndarray:
        """The Taylor coefficient w ((s − s₀) / 2)ᵘ / u! of each term of order p."""
        return self.weights[p] * ((self.variances - self.reference) / 2) ** u / math.factorial(u)


@functools.cache
def mixture(activation: str, dtype: np.dtype) -> Mixture:
    """An activation as a `Mixture` that is accurate enough for `dtype`."""
    k, w = kolmogorov_rule(_TERMS[np.dtype(dtype).name])
    one = np.ones(1)
    return {
        "relu": Mixture(0 * one, {0: one}),
        "erf": Mixture(one / 2, {1: 2 * one}),
        "gelu": Mixture(one, {0: one, 2: -one}),
        "tanh": Mixture(k**2, {1: 2 * w}),
        "sigmoid": Mixture(4 * k**2, {1: w}, offset=0.5),
        "softplus": Mixture(4 * k**2, {0: w}),
        "swish": Mixture(4 * k**2, {0: w, 2: -4 * k**2 * w}),
    }[activation]


def mixtures(activation: Activation, dtype: np.dtype) -> tuple[Mixture, ...]:
    """The mixtures whose kernels add up to that of an activation or a basis."""
    if isinstance(activation, str):
        return (mixture(activation, dtype),)
    return activation.mixtures(dtype)


def smoothness(activation: Activation, kind: str) -> float:
    """The largest m for which the `kind` ("ntk" or "nngp") kernel is C^{m,m}."""
    if activation != "relu":
        return math.inf
    return 1 if kind == "nngp" else 0


@functools.cache
def kolmogorov_rule(terms: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes k and weights of the Gauss rule in log k for the Kolmogorov distribution."""
    log_k = np.linspace(math.log(0.08), math.log(8.0), 1200)
    k = np.exp(log_k)[:, None]
    n = np.arange(1, 12)
    # The two theta series of the density; each converges at once on its own side of k = 1.
    a = ((2 * n - 1) * np.pi / k) ** 2 / 8
    small = math.sqrt(2 * math.pi) / k**2 * (2 * a - 1) * np.exp(-a)
    large = 8 * k * (-1.0) ** (n - 1) * n**2 * np.exp(-2 * (n * k) ** 2)
    mass = (k * np.where(k < 1, small, large)).sum(axis=1)

    # Golub and Welsch: Lanczos on the discretised measure gives the rule's Jacobi matrix.
    basis = np.sqrt(mass / mass.sum())[None]
    diagonal, off_diagonal = [], []
    for _ in range(terms):
        v = log_k * basis[-1]
        diagonal.append(v @ basis[-1])
        for _ in range(2):
            v -= (basis @ v) @ basis
        off_diagonal.append(np.linalg.norm(v))
        basis = np.vstack([basis, v / off_diagonal[-1]])
    nodes, vectors = scipy.linalg.eigh_tridiagonal(diagonal, off_diagonal[:-1])
    return np.exp(nodes), vectors[0] ** 2
