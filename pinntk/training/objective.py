"""The loss that an optimiser minimises."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.kernels.finite import FiniteKernel
from pinntk.networks.model import Model
from pinntk.operators.functionals import Functionals
from pinntk.operators.pointwise import Unknowns
from pinntk.problems.terms import LossTerm, linearise
from pinntk.resources import float_type

Trainable = tuple[Any, Unknowns]  # a model's parameters, and the unknowns


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Objective:
    """Σ_terms factor · weight · mean(row factor · r²), for the model of `kernel`.

    The two kinds of factor are apart so that a control of one leaves the other alone.
    """

    kernel: FiniteKernel
    terms: Sequence[LossTerm]
    factors: Any  # one for each term
    row_factors: Sequence[Any] | None = None  # an array for each term

    @classmethod
    def of(cls, kernel: FiniteKernel, terms: Sequence[LossTerm]) -> "Objective":
        return cls(kernel, terms, np.ones(len(terms), float_type()))

    def __call__(self, state: Trainable) -> tuple[Array, Array]:
        """Its value, and the loss as the study states it."""
        stated = _losses(self.kernel.model, self.terms, state)
        rows = self.row_factors
        weighted = _losses(self.kernel.model, self.terms, state, rows) if rows else stated
        return (self.factors * weighted).sum(), stated.sum()

    def residuals(self, state: Trainable) -> list[Array]:
        return residuals(self.kernel.model, self.terms, state)

    @property
    def row_weights(self) -> Float[Array, " rows"]:
        """The diagonal of S."""
        pairs = zip(self.terms, self.factors, strict=True)
        weights = jnp.concatenate([jnp.full(len(t), t.weight * f / len(t)) for t, f in pairs])
        return weights * jnp.concatenate(self.row_factors) if self.row_factors else weights

    def linearised(self, state: Trainable) -> tuple[FiniteKernel, Functionals]:
        model = self.kernel.model.with_params(state[0])
        return self.kernel.at(model), linearise(self.terms, model, state[1])[0]


@jax.jit
def residuals(model: Model, terms: Sequence[LossTerm], state: Trainable) -> list[Array]:
    return [term.residuals(model.with_params(state[0]), state[1]) for term in terms]


@jax.jit
def _losses(model: Model, terms: Sequence[LossTerm], state: Trainable, rows: Any = None) -> Array:
    parts = zip(terms, residuals(model, terms, state), rows or [1] * len(terms), strict=True)
    return jnp.stack([term.weight * jnp.mean(f * r**2) for term, r, f in parts])
