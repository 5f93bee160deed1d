"""Factors that multiply the terms' weights during training. Published "NTK weights" differ:

- "trace": Σ_j tr K_j / tr K_i.
- "mean-diagonal": Σ_j m_j / m_i, with m = tr K / rows.
- "gradient-norm": Σ_j ‖∇L_j‖ / ‖∇L_i‖, with L = mean(r²).
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from pinntk.kernels.finite import FiniteKernel
from pinntk.operators.pointwise import Unknowns
from pinntk.problems.terms import LossTerm, blocks, linearise


def factors(
    scheme: str, kernel: FiniteKernel, terms: Sequence[LossTerm], unknowns: Unknowns
) -> Float[np.ndarray, " terms"]:
    if scheme == "gradient-norm":
        return balanced(np.asarray(_gradient_norms(kernel, terms, unknowns)))
    diagonal = np.asarray(kernel.diagonal(linearise(terms, kernel.model, unknowns)[0]))
    size = np.sum if scheme == "trace" else np.mean
    return balanced(np.array([size(diagonal[rows]) for rows in blocks(terms).values()]))


def balanced(sizes: Float[np.ndarray, " terms"]) -> Float[np.ndarray, " terms"]:
    """Σ sizes / size. A term of size zero, up to round-off, keeps its weight."""
    alive = sizes > np.finfo(sizes.dtype).eps * sizes.sum()
    return np.where(alive, sizes.sum() / np.where(alive, sizes, 1), 1)


@jax.jit
def _gradient_norms(kernel: FiniteKernel, terms: Sequence[LossTerm], unknowns: Unknowns) -> Array:
    def loss(state: tuple, term: LossTerm) -> Array:
        return jnp.mean(term.residuals(kernel.model.with_params(state[0]), state[1]) ** 2)

    state = kernel.model.params, unknowns
    return jnp.stack([optax.tree.norm(jax.grad(loss)(state, term)) for term in terms])
