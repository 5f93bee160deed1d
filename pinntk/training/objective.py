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
    row_factors: Sequence[Any]

    @classmethod
    def of(cls, kernel: FiniteKernel, terms: Sequence[LossTerm]) -> "Objective":
        factors, *rows = (np.ones(n, float_type()) for n in (len(terms), *map(len, terms)))
        return cls(kernel, terms, factors, rows)

    def __call__(self, state: Trainable) -> tuple[Array, Array]:
        """Its value, and the loss as the study states it."""
        parts = zip(self.terms, self.row_factors, self.residuals(state), strict=True)
        both = jnp.array(
            [[t.weight * jnp.mean(f * r**2) for f in (rows, 1)] for t, rows, r in parts]
        )
        return (self.factors * both[:, 0]).sum(), both[:, 1].sum()

    def residuals(self, state: Trainable) -> list[Array]:
        return residuals(self.kernel.model, self.terms, state)

    @property
    def row_weights(self) -> Float[Array, " rows"]:
        """The diagonal of S."""
        parts = zip(self.terms, self.factors, self.row_factors, strict=True)
        return jnp.concatenate([t.weight * factor / len(t) * rows for t, factor, rows in parts])

    def linearised(self, state: Trainable) -> tuple[FiniteKernel, Functionals]:
        model = self.kernel.model.with_params(state[0])
        return self.kernel.at(model), linearise(self.terms, model, state[1])[0]


@jax.jit
def residuals(model: Model, terms: Sequence[LossTerm], state: Trainable) -> list[Array]:
    return [term.residuals(model.with_params(state[0]), state[1]) for term in terms]
