"""The finite-width NTK, K = J Jᵀ, with J the Jacobian of the rows in the parameters."""

import dataclasses
import math
from typing import Any

import jax
from jaxtyping import Array, Float

from pinntk.errors import InputError
from pinntk.kernels import factored
from pinntk.kernels.base import Kernel, Smoothness
from pinntk.networks.model import Model, Path
from pinntk.operators.derivatives import derivatives
from pinntk.operators.functionals import Atoms, Functionals
from pinntk.operators.indices import Indices, lower_set
from pinntk.records import static
from pinntk.resources import memory_budget, on_cpu


def apply_rows(model: Model, atoms: Atoms) -> Float[Array, " atoms"]:
    """Each atom, applied to `model`."""

    def row(point: Array, coefficients: Array) -> Array:
        return (coefficients * derivatives(model, point, atoms.indices).T).sum()

    return jax.vmap(row)(atoms.points, atoms.coefficients)


@dataclasses.dataclass(frozen=True)
class FiniteKernel(Kernel):
    """The NTK of `model` at its present parameters."""

    model: Model

    def smoothness(self, atoms: Atoms) -> Smoothness:
        # J Jᵀ exists, and is positive semi-definite, whatever JAX takes as the slope at a kink.
        return Smoothness("a finite network's NTK")

    def at(self, model: Model) -> "FiniteKernel":
        """The kernel of the same network with other parameters."""
        return dataclasses.replace(self, model=model)

    def _rows_that_fit(self, numbers_per_row: float, atoms: Atoms, most: int) -> int:
        room = min(memory_budget() // 4, 2**30 if on_cpu() else 2**34)
        return int(max(1, min(most, room // (numbers_per_row * atoms.points.dtype.itemsize))))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class JacobianKernel(FiniteKernel):
    """Contracts Jacobians, which exist for one tile at a time. It serves any model."""

    @property
    def engine(self) -> str:
        return "jacobian"

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        return self._rows_that_fit(3 * self.model.size, a, 1024)

    def tile(self, left: Atoms, right: Atoms) -> Array:
        def gradient(atom: Atoms) -> Any:
            alone = jax.tree.map(lambda x: x[None], atom)
            return jax.grad(lambda p: apply_rows(self.model.with_params(p), alone)[0])(
                self.model.params
            )

        a, b = (jax.tree.leaves(jax.vmap(gradient)(atoms)) for atoms in (left, right))
        pairs = zip(a, b, strict=True)
        return sum(u.reshape(len(u), -1) @ v.reshape(len(v), -1).T for u, v in pairs)  # type: ignore[return-value]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FactoredKernel(FiniteKernel):
    """Never forms the gradients of the `nnx.Linear` layers at `paths`; see `factored`."""

    paths: tuple[Path, ...] = static()

    @property
    def engine(self) -> str:
        return "factored"

    def matrix(self, a: Functionals, b: Functionals | None = None) -> Float[Array, "a b"]:
        if self._fits([a] if b is None else [a, b]):
            return super().matrix(a, b)
        return JacobianKernel(self.model).matrix(a, b)

    def diagonal(self, a: Functionals) -> Float[Array, " a"]:
        return super().diagonal(a) if self._fits([a]) else JacobianKernel(self.model).diagonal(a)

    def _fits(self, sides: list[Functionals]) -> bool:
        """Whether all rows' factors can be kept. With many streams they are as large as J."""
        numbers = sum(
            len(a.atoms)
            * factored.numbers_per_row(self.model, self.paths, a.atoms, b.atoms.indices)
            for a, b in zip(sides, sides[::-1], strict=True)
        )
        return numbers * sides[0].atoms.points.dtype.itemsize <= memory_budget() // 2

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        streams = [len(lower_set(atoms.indices)) for atoms in (a, b)]
        most = max(8, (1024 if on_cpu() else 8192) // max(streams))
        return min(most, math.isqrt(self._rows_that_fit(3 * math.prod(streams), a, most**2)))

    def prepare(self, atoms: Atoms, partner: Indices) -> factored.Factors:
        return factored.factors(self.model, self.paths, atoms, partner)

    def tile(self, left: factored.Factors, right: factored.Factors) -> Array:
        return factored.contract(left, right)


def finite_kernel(model: Model, dimension: int, engine: str = "auto") -> FiniteKernel:
    """The fastest kernel that is right for `model`, or the "jacobian" one if asked for."""
    if engine not in ("auto", "jacobian"):
        raise InputError(f"engine: expected auto or jacobian at finite width, not {engine!r}")
    paths = () if engine == "jacobian" else factored.usable_layers(model, dimension)
    return FactoredKernel(model, paths) if paths else JacobianKernel(model)
