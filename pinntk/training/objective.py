"""The loss that an optimiser minimises."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.kernels.finite import FiniteKernel
from pinntk.networks.model import Model
from pinntk.operators.functionals import Functionals
from pinntk.operators.pointwise import Unknowns
from pinntk.problem.terms import LossTerm, linearise
from pinntk.util.precision import float_type
from pinntk.util.programs.choice import cheaply
from pinntk.util.pytrees import pytree

Trainable = tuple[Any, Unknowns]  # a model's parameters, and the unknowns


class StepControl:
    """A change to the objective that acts in every step, on the device.

    It is a pytree, whose leaves are its whole state. By default each hook changes nothing.
    """

    def started(self, state: Trainable) -> Self:
        """This control at the start of its stage."""
        return self

    def draw(self, objective: "Objective") -> "Objective":
        """The objective on the points of its `step`."""
        return objective

    def shift(self, objective: "Objective", state: Trainable, rows: list[Array]) -> list[Array]:
        """The residuals that are minimised in place of the stated `rows`."""
        return rows

    def weigh(self, objective: "Objective", rows: list[Array]) -> list[Any]:
        """A factor for each row of each term, through which no gradient flows."""
        return [1] * len(rows)

    def after(self, objective: "Objective", state: Trainable) -> Self:
        """This control after a step has been taken from `state`."""
        return self


@pytree
@dataclasses.dataclass(frozen=True)
class Objective:
    """The loss Σ_terms factor · weight · mean(row factor · r²) of the model of `kernel`.

    A term's weight is stated in the study, and its factor is set by an adaptive weighting.
    `step` counts from the start of the stage. Under batches, `spare` is a second batch.
    `held_out` has some terms at other points, which are drawn alike and are not trained on.
    """

    kernel: FiniteKernel
    terms: Sequence[LossTerm]
    factors: Any  # one for each term
    controls: tuple[StepControl, ...] = ()
    step: Any = None
    spare: Sequence[LossTerm] | None = None
    held_out: Sequence[LossTerm] = ()

    @classmethod
    def of(cls, kernel: FiniteKernel, terms: Sequence[LossTerm]) -> "Objective":
        return cls(kernel, terms, np.ones(len(terms), float_type()))

    def __call__(self, state: Trainable) -> tuple[Array, Array]:
        """The value that is minimised, and the loss as the study states it."""
        if not self.controls:
            stated = _losses(self.kernel.model, self.terms, state)
            return (self.factors * stated).sum(), stated.sum()
        rows = self.residuals(state)
        weights = jnp.stack([term.weight for term in self.terms])
        stated = weights @ jnp.stack([jnp.mean(r**2) for r in rows])
        return (self.factors * weights) @ self.mean_squares(state, rows), stated

    def at(self, step: Any) -> "Objective":
        """The objective of one step, on that step's batch of points."""
        objective = dataclasses.replace(self, step=step)
        for control in self.controls:
            objective = control.draw(objective)
        return objective

    def with_terms(self, new: Sequence[LossTerm]) -> "Objective":
        """This objective with `new` terms in place of those that have their names."""
        named = {term.name: term for term in new}
        return dataclasses.replace(self, terms=[named.get(t.name, t) for t in self.terms])

    def residuals(self, state: Trainable) -> list[Array]:
        return cheaply(residuals, self.kernel.model, self.terms, state)

    def mean_squares(self, state: Trainable, rows: list[Array]) -> Float[Array, " terms"]:
        """What is minimised of each term, before its weight, given its stated residuals."""
        for control in self.controls:
            rows = control.shift(self, state, rows)
        pairs = zip(self.row_factors(rows), rows, strict=True)
        return jnp.stack([jnp.mean(factor * r**2) for factor, r in pairs])

    def row_factors(self, rows: list[Array]) -> list[Any]:
        """The product of the controls' factors, for the rows of each term."""
        factors: list[Any] = [1] * len(rows)
        for control in self.controls:
            factors = [a * b for a, b in zip(factors, control.weigh(self, rows), strict=True)]
        return factors

    def row_weights(self, state: Trainable) -> Float[Array, " rows"]:
        """The weight of each squared residual in the objective: the diagonal of S in rᵀ S r."""
        own = self.row_factors(self.residuals(state)) if self.controls else [1] * len(self.terms)
        parts = zip(self.terms, self.factors, own, strict=True)
        return jnp.concatenate([jnp.full(len(t), t.weight * f / len(t)) * w for t, f, w in parts])

    def linearised(self, state: Trainable) -> tuple[FiniteKernel, Functionals]:
        """The network's kernel at `state`, and the terms' rows linearised there."""
        model = self.kernel.model.with_params(state[0])
        return self.kernel.at(model), linearise(self.terms, model, state[1])[0]


@jax.jit
def residuals(model: Model, terms: Sequence[LossTerm], state: Trainable) -> list[Array]:
    """The residuals of each term, with the parameters and unknowns of `state`."""
    return [term.residuals(model.with_params(state[0]), state[1]) for term in terms]


@jax.jit
def row_weights(objective: Objective, state: Trainable) -> Float[Array, " rows"]:
    """`Objective.row_weights`, for callers outside `jit`."""
    return objective.row_weights(state)


@jax.jit
def _drawn(objective: Objective, step: Any) -> Objective:
    return objective.at(step)


def drawn(objective: Objective, step: Any) -> Objective:
    """`Objective.at`, for callers outside `jit`."""
    return _drawn(objective, step) if objective.controls else objective.at(step)


@jax.jit
def _losses(model: Model, terms: Sequence[LossTerm], state: Trainable) -> Array:
    parts = zip(terms, residuals(model, terms, state), strict=True)
    return jnp.stack([term.weight * jnp.mean(r**2) for term, r in parts])
