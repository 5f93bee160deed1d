"""Gaussian processes, observed and queried through linear functionals.

With rows L observed as y = L u + noise, and A = L k Lᵀ + diag(noise²), other rows M have

    mean = M m + M k Lᵀ A⁻¹ (y − L m),        covariance = M k Mᵀ − M k Lᵀ A⁻¹ L k Mᵀ.
"""

import dataclasses
import math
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
from pinntk.util.pytrees import pytree

COPIES = 6  # of a matrix that are alive at once
_BLOCK_ENTRIES = 2**24
_JITTER_MARGIN = 4  # over the least with which Cholesky succeeds
_MOST_JITTER = 1e4  # in units of round-off; beyond it the matrix is indefinite, not merely rounded


@pytree
@dataclasses.dataclass(frozen=True)
class Factor:
    """A = S (C Cᵀ − diag(jitter)) S, where S = diag(`scales`) leaves a unit diagonal.

    The scaling lets one `jitter` suit rows whose variances are many orders apart.
    """

    lower: Float[Array, "rows rows"]
    scales: Float[Array, " rows"]
    jitter: ArrayLike

    def whiten(self, columns: Float[Array, "rows n"]) -> Float[Array, "rows n"]:
        """(S C)⁻¹ columns."""
        return solve_triangular(self.lower, columns / self.scales[:, None], lower=True)

    @jax.jit
    def solve(self, vector: Float[Array, " rows"]) -> Float[Array, " rows"]:
        return cho_solve((self.lower, True), vector / self.scales) / self.scales

    @jax.jit
    def log_density(self, deviations: Float[Array, " rows"]) -> Float[Array, ""]:
        """Of N(0, A) at `deviations`."""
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


def factorise(matrix: Float[Array, "rows rows"], jitter: ArrayLike | None = None) -> Factor:
    """With `jitter`, or else with as little as serves. Let ρ = max(rows, 100) · ε.

    A pivot under ρ is round-off, which the solve would magnify even where Cholesky succeeds. So
    the jitter is 0 if no pivot is, and otherwise ρ or what more is needed. Under `jit` it is 10 ρ.
    """
    scaled, scales = _unit_diagonal(matrix)
    round_off = max(len(matrix), 100) * float(jnp.finfo(matrix.dtype).eps)

    def attempt(shift: ArrayLike) -> Factor:
        return Factor(_cholesky(scaled, shift), scales, shift)

    if is_traced(matrix):
        return attempt(10 * round_off if jitter is None else jitter)
    if not np.isfinite(scaled).all():
        raise InputError(f"the kernel matrix has entries that are not finite in {matrix.dtype}")
    if jitter is not None:
        if not np.isfinite((factor := attempt(jitter)).lower).all():
            raise InputError("jitter: Cholesky fails with it; leave it out to have it found")
        return factor
    if (np.diagonal((factor := attempt(0.0)).lower) ** 2 > round_off).all():
        return factor
    shift = max(round_off, _JITTER_MARGIN * least_jitter(scaled))
    while shift <= min(_MOST_JITTER * round_off, 0.1):
        # An accelerator rounds otherwise than LAPACK, so it may need more.
        if np.isfinite((factor := attempt(shift)).lower).all():
            return factor
        shift *= 2
    raise InputError(
        f"the kernel matrix is indefinite beyond round-off in {matrix.dtype}, so it is no "
        "covariance; `spectrum` shows its eigenvalues"
    )


@pytree
@dataclasses.dataclass(frozen=True)
class Observed:
    """`values` of `rows`, under independent Gaussian noise of standard deviation `noise`."""

    rows: Functionals
    values: Float[Array, " rows"]
    noise: Float[Array, " rows"]


def observed(rows: Functionals, values: ArrayLike, noise: ArrayLike = 0.0) -> Observed:
    """`values` and `noise` are each one number, or one for each row."""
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
    if not is_traced(arrays[1]) and (arrays[1] < 0).any():
        raise InputError("noise: a standard deviation cannot be negative")
    return Observed(rows, *arrays)


@pytree
@dataclasses.dataclass(frozen=True)
class GaussianProcess:
    """A prior with a `kernel` and a `prior_mean`, or the posterior that `condition` makes of it.

    The kernel may be any function k(x, y). Fields are independent under the prior.

    >>> from pinntk.kernels.classical import SquaredExponential
    >>> from pinntk.operators.functions import functionals
    >>> value, slope = lambda u, x: u(x), lambda u, x: jax.grad(u)(x)
    >>> process = GaussianProcess(SquaredExponential()).condition(functionals(slope, [0.0]), 1.0)
    >>> round(float(process.mean(functionals(value, [0.1]))[0]), 2)
    0.1
    """

    kernel: Kernel
    prior_mean: Mean = dataclasses.field(default=None, metadata={"static": True})
    data: Observed | None = None
    factor: Factor | None = None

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
        """The posterior given `values` of `rows` as well; `noise` is their standard deviation.

        `jitter`, one number or one for each row, raises each diagonal entry by that fraction of
        itself. By default it is 0, unless the matrix is singular to working precision.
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
            factor = factorise(self.kernel.matrix(data.rows) + jnp.diag(data.noise**2), jitter)
        return dataclasses.replace(self, data=data, factor=factor)

    @property
    def jitter(self) -> ArrayLike:
        """What was added to each diagonal entry, as a fraction of it."""
        return 0.0 if self.factor is None else self.factor.jitter

    def log_marginal_likelihood(self) -> Float[Array, ""]:
        """The log density of the observations under the prior, with the noise and the jitter."""
        if self.data is None or self.factor is None:
            raise InputError("the marginal likelihood needs observations; call condition first")
        return self.factor.log_density(self._deviations(self.data))

    def residuals(self) -> Float[Array, " rows"]:
        """The mean minus the observed values."""
        if self.data is None or self.factor is None:
            raise InputError("residuals need observations; call condition first")
        deviations = self._deviations(self.data)
        with full_precision_products():
            return self.kernel.matrix(self.data.rows) @ self.factor.solve(deviations) - deviations

    def mean(self, rows: Functionals) -> Float[Array, " rows"]:
        prior = apply_mean(self.prior_mean, rows)
        return prior + self._updates(rows, with_variance=False)[0]

    def variance(self, rows: Functionals) -> Float[Array, " rows"]:
        """Of the rows themselves, without the noise of an observation."""
        return self.marginals(rows)[1]

    def marginals(self, rows: Functionals) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
        """The mean and the variance, for the price of one of them."""
        shift, explained = self._updates(rows, with_variance=True)
        variance = jnp.maximum(self.kernel.diagonal(rows) - explained, 0)
        return apply_mean(self.prior_mean, rows) + shift, variance

    def covariance(self, rows: Functionals) -> Float[Array, "rows rows"]:
        _require_square(rows, "the covariance of")
        prior = self.kernel.matrix(rows)
        if self.data is None or self.factor is None:
            return prior
        with full_precision_products():
            whitened = self.factor.whiten(self.kernel.matrix(self._expansion()[0], rows))
            return prior - whitened.T @ whitened

    def samples(
        self, rows: Functionals, count: int = 1, seed: int = 0
    ) -> Float[Array, "count rows"]:
        """Joint draws. They need no jitter: eigenvalues that round below 0 are taken as 0."""
        if count < 1:
            raise InputError(f"count: expected at least one sample, not {count}")
        eigenvalues, vectors = jnp.linalg.eigh(self.covariance(rows))
        draws = jax.random.normal(jax.random.key(seed), (count, len(rows)), vectors.dtype)
        with full_precision_products():
            return self.mean(rows) + (draws * jnp.sqrt(jnp.maximum(eigenvalues, 0))) @ vectors.T

    def _deviations(self, data: Observed) -> Array:
        return data.values - apply_mean(self.prior_mean, data.rows)

    def _expansion(self) -> tuple[Functionals, Array]:
        """Rows L and weights α such that the data add k Lᵀ α to the mean."""
        assert self.data is not None and self.factor is not None
        return self.data.rows, self.factor.solve(self._deviations(self.data))

    def _updates(self, rows: Functionals, with_variance: bool) -> Any:
        """What the data add to the mean and take from the variance, in blocks of bounded size."""
        if self.data is None or self.factor is None:
            return 0.0, 0.0
        anchors, weights = self._expansion()
        count = math.ceil(len(rows) * len(weights) / _BLOCK_ENTRIES)
        blocks = [rows]
        if count > 1 and not is_traced(rows):
            blocks = [rows.take(at) for at in np.array_split(np.arange(len(rows)), count)]
        factor = self.factor if with_variance else None
        with full_precision_products():
            parts = [_update(self.kernel.matrix(anchors, b), weights, factor) for b in blocks]
        return tuple(jnp.concatenate(column) for column in zip(*parts, strict=True))


@jax.jit
def _update(cross: Array, weights: Array, factor: Factor | None) -> tuple[Array, ...]:
    explained = () if factor is None else (jnp.sum(factor.whiten(cross) ** 2, axis=0),)
    return weights @ cross, *explained


def _require_square(rows: Functionals, work: str) -> None:
    needed = COPIES * len(rows) ** 2 * rows.atoms.points.dtype.itemsize
    require_memory(needed, f"{work} {len(rows):,} rows", "use fewer points")
