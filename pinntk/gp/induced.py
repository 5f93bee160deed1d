"""A Gaussian process conditioned on more rows than K can be formed for.

With pivoted Cholesky's K = Fᵀ F + E, the rows are Fᵀ w for standard normal w, and each row's entry
on the diagonal of E joins its noise. This is the FITC approximation (Snelson and Ghahramani, 2006),
with the pivots as inducing rows. It becomes exact as E vanishes.
"""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array, ArrayLike, Float

from pinntk.gp.gaussian_process import CholeskyFactor, GaussianProcess, Observed
from pinntk.gp.means import Mean, apply_mean
from pinntk.linalg.low_rank import LowRank
from pinntk.operators.functionals import Functionals
from pinntk.spectra.routes import Gram
from pinntk.util.progress import track
from pinntk.util.pytrees import pytree

TOLERANCE = 1e-12
_JITTER = 64  # times epsilon
_CHUNK = 8192


@pytree
@dataclasses.dataclass(frozen=True)
class _PivotFactor(CholeskyFactor):
    """The Cholesky factor of K on the pivots, with `learnt`, a root of I − cov(w | data)."""

    learnt: Float[Array, "rank rank"]

    def whiten(self, columns: Float[Array, "rank n"]) -> Float[Array, "rank n"]:
        return self.learnt @ CholeskyFactor.whiten(self, columns)


@pytree
@dataclasses.dataclass(frozen=True, kw_only=True)
class InducedProcess(GaussianProcess):
    """A posterior in the FITC approximation, whose mean is k Lᵀ `weights` for L = `inducing`."""

    inducing: Functionals
    weights: Float[Array, " rank"]
    misfit: Float[Array, " rows"]
    log_density: Float[Array, ""]

    def condition(
        self,
        rows: Functionals,
        values: ArrayLike,
        noise: ArrayLike = 0.0,
        *,
        jitter: ArrayLike | None = None,
    ) -> GaussianProcess:
        exact = GaussianProcess(self.kernel, self.prior_mean, self.data)
        return exact.condition(rows, values, noise, jitter=jitter)

    def log_marginal_likelihood(self) -> Float[Array, ""]:
        return self.log_density

    def residuals(self) -> Float[Array, " rows"]:
        return self.misfit

    def _expansion(self) -> tuple[Functionals, Array]:
        return self.inducing, self.weights


def induced(gram: Gram, mean: Mean, data: Observed) -> InducedProcess:
    """The posterior given `data`, from the pivoted Cholesky factor of its rows."""
    found = gram.matrix
    pivots = gram.pivots
    assert isinstance(found, LowRank) and pivots is not None
    jitter = _JITTER * found.epsilon
    rank = len(pivots)
    variances = np.asarray(data.noise) ** 2 + np.abs(found.remainder) + jitter * found.diagonal
    root = np.sqrt(np.where(variances > 0, variances, 1))
    deviations = np.asarray(data.values - apply_mean(mean, data.rows), np.float64)
    # By QR, a chunk of rows at a time: the normal equations would lose every digit.
    upper = np.eye(rank, rank + 1)
    for start in track(range(0, len(root), _CHUNK), "Conditioning"):
        at = slice(start, start + _CHUNK)
        chunk = np.vstack([found.factor[:, at], deviations[at]]).T / root[at, None]
        upper = scipy.linalg.qr(np.vstack([chunk, upper]), mode="r")[0][: rank + 1]
    w = scipy.linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank])
    _, singular, directions = np.linalg.svd(upper[:rank, :rank])
    learnt = np.sqrt(np.maximum(1 - singular**-2.0, 0))[:, None] * directions
    half_log_determinant = np.log(singular).sum() + np.log(root).sum()
    corner = np.triu(found.factor[:, pivots])
    dtype = data.values.dtype
    return InducedProcess(
        gram.kernel,
        mean,
        data,
        _PivotFactor(
            jnp.asarray(corner.T, dtype), jnp.ones(rank, dtype), jitter, jnp.asarray(learnt, dtype)
        ),
        inducing=data.rows.take(pivots),
        weights=jnp.asarray(scipy.linalg.solve_triangular(corner, w), dtype),
        misfit=jnp.asarray(w @ found.factor - deviations, dtype),
        log_density=jnp.asarray(
            -(upper[rank, rank] ** 2 + len(root) * math.log(2 * math.pi)) / 2 - half_log_determinant
        ),
    )
