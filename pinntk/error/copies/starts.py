"""The networks from which copies are trained: one that is like the user's, and unrelated ones.

A small tanh network stands in for the user's wherever it can follow it. Its steps are cheap however
wide the original is, and it does not share a fault of the original, such as too few units, a ReLU
or saturation. A model with hard constraints is copied as it is, since its terms rely on them.
"""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from pinntk.error.copies.fitting import fitted
from pinntk.error.formulation import Formulation
from pinntk.kernels.finite import FiniteKernel, finite_kernel
from pinntk.networks.description import Network
from pinntk.networks.model import Model, as_model
from pinntk.networks.several import SeveralModules
from pinntk.networks.wide import roles_on
from pinntk.training.objective import residuals

_WIDTH, _WIDTH_OF_A_SYSTEM = 20, 24
_HARMONICS = 3
_FITTING_STEPS = 12
_FOLLOWS = 0.2  # the share of the fields' variation that a stand-in may miss
_LEAST_VARIATION = 0.1  # of a field's size; a flat network may only be untrained

Fields = Float[np.ndarray, "fields points"]


@dataclasses.dataclass(frozen=True)
class Starts:
    """The starts for the copies of one network. Each is the kernel of a model."""

    formulation: Formulation

    @functools.cached_property
    def near(self) -> FiniteKernel:
        """A start that has nearly the network's values, and so lies on its branch."""
        return self._stand_in or self.formulation.network.kernel

    def unrelated(self, sizes_of: Fields, seed: int) -> FiniteKernel:
        """A new network of the same kind as `near`, for fields like `sizes_of`."""
        if self._stand_in:
            return self.near.at(self._small(sizes_of, seed))
        random = np.random.default_rng(seed)

        def shuffled(leaf: Any) -> np.ndarray:
            return random.permutation(np.ravel(leaf)).reshape(np.shape(leaf))

        model = self.near.model
        return self.near.at(model.with_params(jax.tree.map(shuffled, model.params)))

    def like(self, fields: Fields, seed: int) -> FiniteKernel:
        """A new network that is fitted to these values of the `fields` at the test points."""
        return self._fitted(self.unrelated(fields, seed), fields)[0]

    @functools.cached_property
    def _stand_in(self) -> FiniteKernel | None:
        """The small network that is fitted to the user's, if it can serve."""
        network = self.formulation.network
        if self._has_hard_constraints:
            return None
        small = finite_kernel(self._small(network.fields, seed=0), len(network.problem.box.names))
        kernel, missed = self._fitted(small, network.fields)
        terms, state = network.problem.held_out.terms, (kernel.model.params, network.state[1])
        if not np.isfinite(np.concatenate(residuals(kernel.model, terms, state))).all():
            return None  # such as a root of a field that the fit has made negative
        return kernel if missed < _FOLLOWS or len(network.kernels_by_window) > 1 else None

    @property
    def _has_hard_constraints(self) -> bool:
        """Whether the model has anything built in, other than a period of all its fields."""
        formulation = self.formulation
        faces = formulation.built_in.face_constraints
        only_periods = len(faces) == len(self._periodic) * len(formulation.fields)
        forbids = formulation.norm.forbidden is not None
        return bool(formulation.constraints or forbids or not only_periods)

    @functools.cached_property
    def _periodic(self) -> tuple[str, ...]:
        faces = self.formulation.built_in.face_constraints
        periods = [one.axis for one in faces if one.end is None]
        names, fields = self.formulation.problem.box.names, len(self.formulation.fields)
        return tuple(name for axis, name in enumerate(names) if periods.count(axis) == fields)

    def _small(self, fields: Fields, seed: int) -> Model:
        """A small network like these `fields`, or one for each part that the study's have."""
        problem, points = self.formulation.problem, self.formulation.network.reference.test_points
        bounds, pieces = problem.box.bounds, problem.space.pieces
        if pieces is None:
            every = list(range(len(fields)))
            return as_model(self._module(fields, every, seed), bounds, len(fields))
        roles, modules, parts = roles_on(pieces, len(bounds)), [], pieces(points)
        for number, role in enumerate(roles):
            own = list(role.fields)
            there = parts[:, own[0]] == role.part
            like = fields[:, there] if there.any() else fields
            modules.append(self._module(like, own, seed * len(roles) + number))
        return as_model(SeveralModules(modules, roles, pieces), bounds, len(fields))

    def _module(self, fields: Fields, own: list[int], seed: int) -> Any:
        """A small network whose outputs have the mean and the variation of its `own` fields."""
        bounds, units = self.formulation.problem.box.bounds, self.formulation.units
        description = Network(
            width=_WIDTH if len(own) == 1 else _WIDTH_OF_A_SYSTEM,
            parameterization="standard",
            scale_inputs=True,
            periodic=self._periodic,
            harmonics=_HARMONICS if self._periodic else 1,
        )
        module = description.design.module(bounds, len(own), seed)
        if self.formulation.built_in.ansatz:  # which already gives the fields their level
            module.rescale_outputs(np.zeros(len(own)), units.network[own])
        else:
            module.rescale_outputs(fields.mean(axis=1)[own], self._variations(fields)[own])
        return module

    def _variations(self, fields: Fields) -> Float[np.ndarray, " fields"]:
        return np.maximum(fields.std(axis=1), _LEAST_VARIATION * self.formulation.units.fields)

    def _fitted(self, kernel: FiniteKernel, fields: Fields) -> tuple[FiniteKernel, float]:
        """The model after a fit to `fields`, and the share of their variation that it misses."""
        reference = self.formulation.network.reference
        return fitted(kernel, reference, fields, self._variations(fields), _FITTING_STEPS)
