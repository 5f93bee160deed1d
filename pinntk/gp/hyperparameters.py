"""The fit of a Gaussian process's hyperparameters, by maximum marginal likelihood."""

import dataclasses
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array

from pinntk.errors import InputError
from pinntk.gp.gaussian_process import GaussianProcess, factorise
from pinntk.gp.means import apply_mean
from pinntk.kernels.base import Kernel
from pinntk.kernels.classical import Classical
from pinntk.kernels.scaled import Scaled
from pinntk.util.memory import require_memory
from pinntk.util.precision import full_precision_products
from pinntk.util.progress import track

_CHUNKS = 25
_COPIES = 12  # of the matrix in the backward pass, besides those for each pair of derivatives


@dataclasses.dataclass(frozen=True)
class HyperparameterFit:
    """The posterior at the best hyperparameters of a fit, and its log marginal likelihood by step.

    In `history`, no row's noise variance is below `floor` times its prior variance, which keeps
    the gradient above round-off. It stops early at a step whose likelihood is not finite.
    """

    posterior: GaussianProcess
    history: np.ndarray
    floor: float


def fit(posterior: GaussianProcess, steps: int = 500, rate: float = 0.1) -> HyperparameterFit:
    """Fit a Gaussian process's hyperparameters by maximising the marginal likelihood.

    They are a classical kernel's array fields, or one overall variance for any other kernel. The
    result has the best `posterior`, and the `history` of the log marginal likelihood.

    Args:
        posterior: A conditioned `GaussianProcess`, whose hyperparameters are the start.
        steps: The number of Adam steps on their logarithms.
        rate: Adam's learning rate.

    >>> rows = pinntk.functionals(lambda u, x: u(x), [0.0, 2.0])
    >>> posterior = pinntk.GaussianProcess(pinntk.SquaredExponential()).condition(rows, 3.0)
    >>> pinntk.fit(posterior, steps=5).posterior.kernel.variance > 1
    True
    """
    data = posterior.data
    if data is None:
        raise InputError("a fit needs observations; call condition first")
    if steps < 1 or not 0 < rate < math.inf:
        raise InputError(f"a fit needs positive steps and rate, not {steps} and {rate}")
    rows = data.rows
    dtype = data.values.dtype
    copies = _COPIES
    if isinstance(posterior.kernel, Classical):
        copies += len(rows.atoms.indices) ** 2
    needed = copies * len(rows) ** 2 * dtype.itemsize
    require_memory(needed, f"a fit on {len(rows):,} rows", "use fewer points")
    eps = float(jnp.finfo(dtype).eps)
    floor = max(eps ** (2 / 3), 4 * len(rows) * eps)
    start, build, fixed = _free_parameters(posterior.kernel, rows)
    start = jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), start)
    deviations = data.values - apply_mean(posterior.prior_mean, rows)
    optimiser = optax.adam(rate)

    def moved(logs: Any) -> Any:
        return jax.tree.map(lambda value, log: value * jnp.exp(log), start, logs)

    def loss(logs: Any, fixed: Array | None) -> Array:
        matrix = moved(logs).matrix(rows) if fixed is None else moved(logs) * fixed
        noise = jnp.maximum(data.noise**2, floor * jnp.diagonal(matrix))
        return -factorise(matrix + jnp.diag(noise), 0.0).log_density(deviations)

    @jax.jit
    def run(state: Any, fixed: Array | None) -> tuple[Any, Any]:
        def step(state: Any, _: None) -> tuple[Any, Any]:
            logs, moments = state
            value, gradient = jax.value_and_grad(loss)(logs, fixed)
            updates, moments = optimiser.update(gradient, moments)
            return (optax.apply_updates(logs, updates), moments), (-value, logs)

        return lax.scan(step, state, length=length)

    length = min(math.ceil((steps + 1) / _CHUNKS), 1000)
    best = jax.tree.map(jnp.zeros_like, start)
    state = best, optimiser.init(best)
    history = np.zeros(0)
    with full_precision_products():
        for done in track(range(0, steps + 1, length), "Fitting hyperparameters"):
            state, (values, visited) = run(state, fixed)
            values = np.asarray(values)[: steps + 1 - done]
            finite = values[np.logical_and.accumulate(np.isfinite(values))]
            if len(finite) and finite.max() > history.max(initial=-np.inf):
                best = jax.tree.map(operator.itemgetter(int(finite.argmax())), visited)
            history = np.append(history, finite)
            if len(finite) < len(values):
                break
    if not len(history):
        raise InputError(
            f"the marginal likelihood is not finite in {dtype} at the start of the fit"
        )
    # Plain numbers, like those that the user gave, reuse the compiled kernel.
    found = jax.tree.map(lambda leaf: leaf if leaf.ndim else float(leaf), moved(best))
    prior = GaussianProcess(build(found), posterior.prior_mean)
    return HyperparameterFit(prior.condition(rows, data.values, data.noise), history, floor)


def _free_parameters(kernel: Kernel, rows: Any) -> tuple[Any, Any, Array | None]:
    """The parameters, the kernel as a function of them, and its matrix if they only scale it."""
    if isinstance(kernel, Classical) and jax.tree.leaves(kernel):
        return kernel, lambda fitted: fitted, None
    scaled = kernel if isinstance(kernel, Scaled) else Scaled(kernel)
    return scaled.variance, lambda fitted: Scaled(scaled.base, fitted), scaled.base.matrix(rows)


def hyperparameters(kernel: Kernel) -> dict[str, Any]:
    """The hyperparameters that `fit` moves, by name. A sum's parts are `first` and `second`."""
    if isinstance(kernel, Scaled):
        return {"variance": float(np.asarray(kernel.variance))}
    if not isinstance(kernel, Classical):
        return {}
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf, float).tolist()
        for path, leaf in jax.tree.leaves_with_path(kernel)
    }
