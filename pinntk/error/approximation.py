"""A network with given parameters, seen as an approximate solution of a problem."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from pinntk.error.built_in import BuiltIn
from pinntk.error.reference import Reference
from pinntk.kernels.finite import FiniteKernel
from pinntk.kernels.windows import WindowedKernel
from pinntk.networks.model import Model
from pinntk.operators.functionals import Functionals
from pinntk.problem.problem import Problem
from pinntk.problem.terms import LossTerm, linearise, term_losses
from pinntk.training.objective import Trainable, residuals
from pinntk.util.devices import placed
from pinntk.util.precision import float_type
from pinntk.util.programs.choice import cheaply


@dataclasses.dataclass(frozen=True)
class Approximation:
    """The function that a network computes in one `state`, and its residuals.

    Attributes:
        problem: the `reference`'s problem, at the points that the network is trained on.
        initial_kernel: the finite-width kernel of the network, in any state.
        state: the network's parameters, and the values of the unknowns.
    """

    reference: Reference
    problem: Problem
    built_in: BuiltIn
    initial_kernel: FiniteKernel
    state: Trainable

    @property
    def model(self) -> Model:
        return self.initial_kernel.model.with_params(self.state[0])

    @property
    def kernel(self) -> FiniteKernel:
        """The finite-width kernel in this state."""
        return self.initial_kernel.at(self.model)

    @functools.cached_property
    def kernels_by_window(self) -> list[FiniteKernel]:
        """The kernel of the network of each window of time, which is `kernel` if there is one."""
        kernel = self.kernel
        return kernel.by_window() if isinstance(kernel, WindowedKernel) else [kernel]

    @property
    def unknowns(self) -> dict[str, float]:
        """The values of the unknowns, in the order of their names."""
        return {name: float(value) for name, value in sorted(self.state[1].items())}

    def residuals(self, terms: Sequence[LossTerm]) -> list[np.ndarray]:
        """The residuals of each of `terms`, in double precision."""
        found = cheaply(residuals, self.model, terms, self.state)
        return [np.asarray(rows, np.float64) for rows in found]

    def values(self, model: Model, points: np.ndarray) -> Float[np.ndarray, "fields points"]:
        """The fields that any `model` gives at these points, under the problem's ansatz."""
        term = self.problem.solution_term(np.array(points))
        (rows,) = cheaply(residuals, model, [term], (model.params, self.state[1]))
        return np.array(rows, np.float64).reshape(len(self.problem.fields), -1)

    def times(self, factors: Float[np.ndarray, " fields"] | float) -> Any:
        """The model as a function of the point, with its outputs multiplied by `factors`."""
        return jax.tree_util.Partial(_multiplied, self.model, placed(np.asarray(factors, float)))

    def losses(self, terms: Sequence[LossTerm]) -> dict[str, float]:
        """The weighted mean square of the residuals of each of `terms`."""
        return term_losses(terms, np.concatenate(self.residuals(terms)))

    @functools.cached_property
    def training_residuals(self) -> list[np.ndarray]:
        return self.residuals(self.problem.terms)

    @functools.cached_property
    def held_out_residuals(self) -> np.ndarray:
        return np.concatenate(self.residuals(self.problem.held_out.terms))

    @functools.cached_property
    def held_out_losses(self) -> dict[str, float]:
        """The loss of each term at points that are not trained on."""
        return term_losses(self.problem.held_out.terms, self.held_out_residuals)

    @functools.cached_property
    def fields(self) -> Float[np.ndarray, "fields points"]:
        """The values of the fields at the test points."""
        values = self.residuals([self.reference.solution_term])[0]
        return values.reshape(len(self.problem.fields), -1)

    @functools.cached_property
    def rows(self) -> Functionals:
        """The terms at their training points, linearised about this function."""
        if self.problem.linear and self.problem is self.reference.problem:
            return self.reference.linear_rows
        return linearise(self.problem.terms, self.model, self.state[1])[0]

    @functools.cached_property
    def met_equations(self) -> dict[str, Bool[np.ndarray, " equations"]]:
        """For each term, the equations that an embedding or an ansatz meets by construction.

        Their residual is round-off against the size of their own parts.
        """
        waves = np.pi / np.ptp(self.problem.region.bounds, axis=0)
        sizes = 1e3 * np.finfo(float_type()).eps * np.abs(self.fields).max(axis=1)
        found = {}
        for term, rows in zip(self.problem.terms, self.training_residuals, strict=True):
            found[term.name] = np.zeros(term.pointwise.equations, bool)
            if not (self.problem.statements[term.name].paired or self.built_in.ansatz):
                continue
            largest = np.abs(rows).reshape(term.pointwise.equations, -1).max(axis=1)
            for number, slopes in enumerate(self.reference.roles.slopes(term.name)):
                parts = (abs(s) * sizes[f] * np.prod(waves**i) for (f, i), s in slopes.items())
                found[term.name][number] = largest[number] <= sum(parts)
        return found

    @property
    def met_terms(self) -> frozenset[str]:
        """The terms that are met by construction, so that their block of K is round-off."""
        return frozenset(name for name, met in self.met_equations.items() if met.all())


def _multiplied(model: Model, factors: jax.Array, x: jax.Array) -> jax.Array:
    return factors * model(x)
