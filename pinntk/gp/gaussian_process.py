"""Gaussian processes, observed and queried through linear functionals.

With rows L observed as y = L u + noise, and A = L k Lᵀ + diag(noise²), other rows M have

    mean = M m + M k Lᵀ A⁻¹ (y − L m),        covariance = M k Mᵀ − M k Lᵀ A⁻¹ L k Mᵀ.
"""

import dataclasses
import functools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, ArrayLike, Float

from pinntk.errors import InputError
from pinntk.gp.means import Mean, apply_mean
from pinntk.kernels.base import Kernel
from pinntk.kernels.classical import Function
from pinntk.linalg.jitter import least_jitter
from pinntk.operators.functionals import Functionals, concatenate
from pinntk.util.devices import is_traced
from pinntk.util.masks import require_unmasked
from pinntk.util.memory import require_memory
from pinntk.util.precision import full_precision_products
from pinntk.util.programs.choice import cheaply
from pinntk.util.pytrees import pytree

COPIES = 6  # of the kernel matrix that are alive at once
_BLOCK_ENTRIES = 2**24
_JITTER_MARGIN = 4  # over the least with which Cholesky succeeds
_MOST_JITTER = 1e4  # in units of round-off; beyond it the matrix is indefinite, not merely rounded


@pytree
@dataclasses.dataclass(frozen=True)
class CholeskyFactor:
    """A covariance A = S (C Cᵀ − diag(jitter)) S, with C = `lower` and S = diag(`scales`).

    S leaves a unit diagonal, so that one `jitter` suits rows whose variances are orders apart.
    """

    lower: Float[Array, "rows rows"]
    scales: Float[Array, " rows"]
    jitter: ArrayLike

    def whiten(self, columns: Float[Array, "rows n"]) -> Float[Array, "rows n"]:
        """Solve (S C) z = `columns`, which turns covariance A into the identity."""
        return solve_triangular(self.lower, columns / self.scales[:, None], lower=True)

    @jax.jit
    def solve(self, vector: Float[Array, " rows"]) -> Float[Array, " rows"]:
        return cho_solve((self.lower, True), vector / self.scales) / self.scales

    @jax.jit
    def log_density(self, deviations: Float[Array, " rows"]) -> Float[Array, ""]:
        """The log density of the normal distribution N(0, A) at `deviations`."""
        half_log_determinant = jnp.log(jnp.diagonal(self.lower) * self.scales).sum()
        square = jnp.sum(self.whiten(deviations[:, None]) ** 2)
        return -square / 2 - half_log_determinant - len(deviations) * math.log(2 * math.pi) / 2


@jax.jit
def _unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    empty = jnp.diagonal(matrix) == 0  # a row whose coefficients vanish says nothing
    scales = jnp.sqrt(jnp.where(empty, 1, jnp.abs(jnp.diagonal(matrix))))
    return matrix / scales / scales[:, None] + jnp.diag(empty.astype(matrix.dtype)), scales


@jax.jit
def _cholesky(matrix: Array, shift: ArrayLike) -> Array:
    return jnp.linalg.cholesky(
        matrix + jnp.asarray(shift, matrix.dtype) * jnp.eye(len(matrix), dtype=matrix.dtype)
    )


def factorise(matrix: Float[Array, "rows rows"], jitter: ArrayLike | None = None) -> CholeskyFactor:
    """Factor a covariance by Cholesky's method, with `jitter`, or else with as little as serves.

    A pivot under ρ = max(rows, 100) · ε is round-off, which a solve would magnify even where
    Cholesky succeeds. So the jitter is 0 if there is no such pivot, and otherwise ρ or what more is
    needed. Under `jit` it is 10 ρ.
    """
    scaled, scales = cheaply(_unit_diagonal, matrix)
    round_off = max(len(matrix), 100) * float(jnp.finfo(matrix.dtype).eps)

    def attempt(shift: ArrayLike) -> CholeskyFactor:
        return CholeskyFactor(cheaply(_cholesky, scaled, shift), scales, shift)

    if is_traced(matrix):
        return attempt(10 * round_off if jitter is None else jitter)
    if not np.isfinite(scaled).all():
        raise InputError(f"the kernel matrix has entries that are not finite in {matrix.dtype}")
    if jitter is not None:
        factor = attempt(jitter)
        if not np.isfinite(factor.lower).all():
            raise InputError("jitter: Cholesky fails with it; leave it out to have it found")
        return factor
    factor = attempt(0.0)
    if (np.diagonal(factor.lower) ** 2 > round_off).all():
        return factor
    shift = max(round_off, _JITTER_MARGIN * least_jitter(scaled))
    while shift <= min(_MOST_JITTER * round_off, 0.1):
        # An accelerator rounds otherwise than LAPACK, so it may need more.
        factor = attempt(shift)
        if np.isfinite(factor.lower).all():
            return factor
        shift *= 2
    raise InputError(
        f"the kernel matrix is indefinite beyond round-off in {matrix.dtype}, so it is no "
        "covariance; `spectrum` shows its eigenvalues"
    )


@pytree
@dataclasses.dataclass(frozen=True)
class Observed:
    """Observed `values` of `rows`, with independent Gaussian errors of deviation `noise`."""

    rows: Functionals
    values: Float[Array, " rows"]
    noise: Float[Array, " rows"]


def observed(rows: Functionals, values: ArrayLike, noise: ArrayLike = 0.0) -> Observed:
    """Check observations of `rows`. `values` and `noise` are one number, or one for each row."""
    arrays = []
    for name, given in (("values", values), ("noise", noise)):
        require_unmasked(given, f"{name}: entry")
        array = jnp.asarray(given, rows.atoms.points.dtype)
        if array.shape not in ((), (len(rows),)):
            raise InputError(
                f"{name}: expected one number or {len(rows)}, one for each row, not {array.shape}"
            )
        if not is_traced(array) and not np.isfinite(array).all():
            raise InputError(f"{name}: not every number is finite")
        arrays.append(jnp.broadcast_to(array, len(rows)))
    if not is_traced(arrays[1]) and (np.asarray(arrays[1]) < 0).any():
        raise InputError("noise: a standard deviation cannot be negative")
    return Observed(rows, *arrays)


@pytree
@dataclasses.dataclass(frozen=True)
class GaussianProcess:
    """A Gaussian process: a prior, or the posterior that `condition` makes of it.

    Args:
        kernel: The prior covariance, as a kernel object or a function k(x, y). Fields are
            independent under the prior.
        prior_mean: A number, or a JAX function of the point. By default it is 0.
        data, factor: The observations and their factored covariance, which `condition` sets.

    >>> slope = pinntk.functionals(lambda u, x: jax.grad(u)(x), [0.0])
    >>> posterior = pinntk.GaussianProcess(pinntk.SquaredExponential()).condition(slope, 1.0)
    >>> round(float(posterior.mean(pinntk.functionals(lambda u, x: u(x), [0.1]))[0]), 2)
    0.1
    """

    kernel: Kernel
    prior_mean: Mean = dataclasses.field(default=None, metadata={"static": True})
    data: Observed | None = None
    factor: CholeskyFactor | None = None

    def __post_init__(self) -> None:
        kernel: Any = self.kernel
        if callable(kernel) and not isinstance(kernel, Kernel):
            object.__setattr__(self, "kernel", Function(kernel))

    def condition(
        self,
        rows: Functionals,
        values: ArrayLike,
        noise: ArrayLike = 0.0,
        *,
        jitter: ArrayLike | None = None,
    ) -> "GaussianProcess":
        """The posterior after some further observations.

        Args:
            rows: the functionals that were observed.
            values: the observed value of each.
            noise: the standard deviation of their noise.
            jitter: one number, or one for each row, by which fraction of itself each diagonal
                entry is raised. By default it is 0, unless the matrix is singular to round-off.
        """
        data = observed(rows, values, noise)
        if self.data is not None:
            data = Observed(
                concatenate([self.data.rows, rows]),
                jnp.concatenate([self.data.values, data.values]),
                jnp.concatenate([self.data.noise, data.noise]),
            )
        if np.shape(jitter) not in ((), (len(data.rows),)):  # type: ignore[arg-type]
            raise InputError(f"jitter: expected one number or {len(data.rows)}, one for each row")
        _require_square(data.rows, "conditioning on")
        with full_precision_products():
            factor = factorise(
                cheaply(_with_noise, self.kernel.matrix(data.rows), data.noise), jitter
            )
        return dataclasses.replace(self, data=data, factor=factor)

    @property
    def jitter(self) -> ArrayLike:
        """The jitter that was added to each diagonal entry of A, as a fraction of that entry."""
        return 0.0 if self.factor is None else self.factor.jitter

    def log_marginal_likelihood(self) -> Float[Array, ""]:
        """The log density of the observations under the prior, with the noise and the jitter."""
        if self.data is None or self.factor is None:
            raise InputError("the marginal likelihood needs observations; call condition first")
        return cheaply(CholeskyFactor.log_density, self.factor, self._deviations(self.data))

    def residuals(self) -> Float[Array, " rows"]:
        """The posterior mean of the observed rows, minus their observed values."""
        if self.data is None or self.factor is None:
            raise InputError("residuals need observations; call condition first")
        deviations = self._deviations(self.data)
        with full_precision_products():
            weights = cheaply(CholeskyFactor.solve, self.factor, deviations)
            return cheaply(_misfit, self.kernel.matrix(self.data.rows), weights, deviations)

    def mean(self, rows: Functionals) -> Float[Array, " rows"]:
        """The mean of each of the functionals `rows`."""
        prior = apply_mean(self.prior_mean, rows)
        return cheaply(_sum, prior, self._updates(rows, with_variance=False)[0])

    def variance(self, rows: Functionals) -> Float[Array, " rows"]:
        """The variance of each of the functionals `rows`, without the noise of an observation."""
        return self.marginals(rows)[1]

    def marginals(self, rows: Functionals) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
        """The mean and the variance of each of `rows`, at the cost of the variance alone."""
        shift, explained = self._updates(rows, with_variance=True)
        variance = cheaply(_unexplained, self.kernel.diagonal(rows), explained)
        return cheaply(_sum, apply_mean(self.prior_mean, rows), shift), variance

    def covariance(self, rows: Functionals) -> Float[Array, "rows rows"]:
        """The covariance matrix of the functionals `rows`."""
        _require_square(rows, "the covariance of")
        prior = self.kernel.matrix(rows)
        if self.data is None or self.factor is None:
            return prior
        with full_precision_products():
            cross = self.kernel.matrix(self._expansion()[0], rows)
            return cheaply(_conditioned, prior, cross, self.factor)

    def samples(
        self, rows: Functionals, count: int = 1, seed: int = 0
    ) -> Float[Array, "count rows"]:
        """Draws joint samples. Eigenvalues of the covariance that round below 0 are taken as 0.

        Args:
            rows: the functionals whose values are drawn.
            count: the number of samples.
            seed: the seed of the draws.
        """
        if count < 1:
            raise InputError(f"count: expected at least one sample, not {count}")
        key = jax.random.key(seed)
        with full_precision_products():
            return cheaply(_drawn, self.mean(rows), self.covariance(rows), key, count=count)

    def _deviations(self, data: Observed) -> Array:
        return cheaply(_difference, data.values, apply_mean(self.prior_mean, data.rows))

    def _expansion(self) -> tuple[Functionals, Array]:
        """Rows L and weights α such that the data add k Lᵀ α to the mean."""
        assert self.data is not None and self.factor is not None
        return self.data.rows, cheaply(
            CholeskyFactor.solve, self.factor, self._deviations(self.data)
        )

    def _updates(self, rows: Functionals, with_variance: bool) -> Any:
        """What the data add to the mean and take from the variance, in blocks of bounded size."""
        if self.data is None or self.factor is None:
            return 0.0, 0.0
        support, weights = self._expansion()
        count = math.ceil(len(rows) * len(weights) / _BLOCK_ENTRIES)
        blocks = [rows]
        if count > 1 and not is_traced(rows):
            blocks = [rows.take(at) for at in np.array_split(np.arange(len(rows)), count)]
        factor = self.factor if with_variance else None
        with full_precision_products():
            parts = [
                cheaply(_update, self.kernel.matrix(support, b), weights, factor, calls=count)
                for b in blocks
            ]
        return tuple(jnp.concatenate(column) for column in zip(*parts, strict=True))


@jax.jit
def _update(cross: Array, weights: Array, factor: CholeskyFactor | None) -> tuple[Array, ...]:
    explained = () if factor is None else (jnp.sum(factor.whiten(cross) ** 2, axis=0),)
    return weights @ cross, *explained


_sum = jax.jit(operator.add)
_difference = jax.jit(operator.sub)


@jax.jit
def _with_noise(matrix: Array, noise: Array) -> Array:
    return matrix + jnp.diag(noise**2)


@jax.jit
def _misfit(matrix: Array, weights: Array, deviations: Array) -> Array:
    return matrix @ weights - deviations


@jax.jit
def _unexplained(variance: Array, explained: Array) -> Array:
    return jnp.maximum(variance - explained, 0)


@jax.jit
def _conditioned(prior: Array, cross: Array, factor: CholeskyFactor) -> Array:
    whitened = factor.whiten(cross)
    return prior - whitened.T @ whitened


@functools.partial(jax.jit, static_argnames="count")
def _drawn(mean: Array, covariance: Array, key: Array, count: int) -> Array:
    eigenvalues, vectors = jnp.linalg.eigh(covariance)
    draws = jax.random.normal(key, (count, len(mean)), vectors.dtype)
    return mean + (draws * jnp.sqrt(jnp.maximum(eigenvalues, 0))) @ vectors.T


def _require_square(rows: Functionals, work: str) -> None:
    needed = COPIES * len(rows) ** 2 * rows.atoms.points.dtype.itemsize
    require_memory(needed, f"{work} {len(rows):,} rows", "use fewer points")
