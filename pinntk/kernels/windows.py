"""The finite-width NTK of a model that has a network for each window of time."""

import dataclasses
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from pinntk.kernels.finite import FactoredKernel, FiniteKernel, JacobianKernel
from pinntk.networks.model import Model, Path
from pinntk.operators.functionals import Atoms
from pinntk.operators.indices import Indices
from pinntk.util.pytrees import pytree, static


@pytree
@dataclasses.dataclass(frozen=True)
class WindowedKernel(FiniteKernel):
    """The NTK under which a `Windowed` model trains: that of each window's own network.

    It is 0 between rows in different windows. The layers at `paths` of each network are factored.
    """

    paths: tuple[Path, ...] = static()

    @property
    def engine(self) -> str:
        return "factored" if self.paths else "jacobian"

    def by_window(self) -> list[FiniteKernel]:
        """The kernel of each window's own network, in the order of time."""
        params, count = jax.device_get(self.model.params), self._windows.count
        return [self._single(jax.tree.map(operator.itemgetter(k), params)) for k in range(count)]

    def _single(self, params: Any) -> FiniteKernel:
        model = Model(params, self.model.frozen, self._windows.inner)
        return FactoredKernel(model, self.paths) if self.paths else JacobianKernel(model)

    @property
    def _windows(self) -> Any:
        return self.model.apply

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        first = self._single(jax.tree.map(lambda p: p[0], self.model.params))
        return max(int(first.tile_size(a, b) / self._windows.count**0.5), 1)

    def prepare(self, atoms: Atoms, partner: Indices) -> Any:
        windows = self._windows
        window, share = windows.place(atoms.points)
        speeds = np.array([windows.count ** index[windows.time] for index in atoms.indices])
        local = Atoms(
            windows.local(atoms.points, share), atoms.coefficients * speeds, atoms.indices
        )
        return window, lax.map(lambda p: self._single(p).prepare(local, partner), self.model.params)

    def tile(self, left: Any, right: Any) -> Array:
        def own(parts: Any) -> Array:
            number, params, *sides = parts
            inside = (left[0] == number)[:, None] & (right[0] == number)
            return jnp.where(inside, self._single(params).tile(*sides), 0)

        numbers = jnp.arange(self._windows.count)
        return lax.map(own, (numbers, self.model.params, left[1], right[1])).sum(axis=0)
