"""The weights of the rows on which a copy is trained. They owe nothing to the study's own."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.error.approximation import Approximation
from pinntk.linalg import matrices
from pinntk.problem.terms import blocks
from pinntk.training.controls.ceiling import Ceiling
from pinntk.training.least_squares.residuals import Jacobian, WeightedResiduals
from pinntk.training.objective import Objective, StepControl, Trainable
from pinntk.util.precision import float_type
from pinntk.util.pytrees import pytree


@pytree
@dataclasses.dataclass(frozen=True)
class _ByEquation(StepControl):
    """A step control with one factor for each equation of each term.

    It leaves out the rows at points that lie beyond the corner `horizon` in any coordinate.
    """

    factors: list[Any]
    horizon: Any

    def weigh(self, objective: Objective, rows: list[Array]) -> list[Any]:
        return [
            jnp.outer(factors, (term.points <= self.horizon).all(axis=1)).ravel()
            for factors, term in zip(self.factors, objective.terms, strict=True)
        ]


def balanced(objective: Objective, state: Trainable, network: Approximation) -> Objective:
    """The objective in which each equation's block of the kernel has the trace 1.

    A residual then counts by the change of the parameters that would cause it, whatever its units.
    An equation that the `network` meets by construction gets no weight. One that is not finite gets
    a weight that is not finite either, which ends the descent.
    """
    roles = network.reference.roles  # an objective that was balanced before has its ceiling already
    ceiling = objective.controls[:-1] if objective.controls else Ceiling.where_needed(roles)
    everywhere = np.full(len(network.problem.box.names), np.inf, float_type())

    def weighted(factors: list[np.ndarray]) -> Objective:
        controls = *ceiling, _ByEquation(factors, everywhere)
        ones = np.ones_like(objective.factors)
        return dataclasses.replace(objective, factors=ones, controls=controls)

    plain = weighted([np.ones(term.pointwise.equations, float_type()) for term in objective.terms])
    of_network = slice(plain.kernel.model.size)  # since an unknown's slope depends on its units
    jacobian = Jacobian(WeightedResiduals(plain, state))
    parts = (matrices.part(block, slice(None), of_network) for block in jacobian.blocks())
    squares = np.concatenate([matrices.row_squares(part) for part in parts])

    factors = []
    for term, rows in zip(plain.terms, blocks(plain.terms).values(), strict=True):
        traces = squares[rows].reshape(term.pointwise.equations, -1).sum(axis=1)
        alive = (traces != 0) & ~network.met_equations[term.name]
        factors.append(np.divide(1, traces, out=np.zeros_like(traces), where=alive))
    return weighted(factors)


def up_to(objective: Objective, axis: int, end: float) -> Objective:
    """A `balanced` objective without its rows beyond `end` along an `axis`."""
    *others, control = objective.controls
    assert isinstance(control, _ByEquation)
    horizon = np.where(np.arange(len(control.horizon)) == axis, end, np.inf).astype(float_type())
    controls = *others, dataclasses.replace(control, horizon=horizon)
    return dataclasses.replace(objective, controls=controls)
