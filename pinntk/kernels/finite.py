"""The finite-width NTK, K = J Jᵀ, with J the Jacobian of the rows in the parameters."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pinntk.errors import InputError
from pinntk.kernels import factored, jacobians, patches, tiles
from pinntk.kernels.base import Kernel, Smoothness, square_tile
from pinntk.networks.model import Model, Path, from_nnx
from pinntk.operators import combinations
from pinntk.operators import indices as multi
from pinntk.operators.functionals import Atoms, Functionals
from pinntk.operators.indices import Indices
from pinntk.util.devices import on_cpu
from pinntk.util.precision import float_type, full_precision_products
from pinntk.util.pytrees import pytree, static

# A factored row has a stream for each coordinate, and each pair of streams costs a product.
_MOST_FACTORED_COORDINATES = 12


def apply_rows(model: Model, atoms: Atoms) -> Float[Array, " atoms"]:
    """The value of each of the functionals `atoms` on `model`."""

    def row(point: Array, coefficients: Array) -> Array:
        return combinations.apply(model, point, atoms.indices, coefficients[None])[0]

    return jax.vmap(row)(atoms.points, atoms.coefficients)


def row_gradient(model: Model, atom: Atoms) -> Any:
    """The gradient in the parameters of a single atom."""
    stacked = jax.tree.map(lambda part: part[None], atom)
    return jax.grad(lambda p: apply_rows(model.with_params(p), stacked).sum())(model.params)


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

    def gradients(self, atoms: Atoms) -> Float[Array, "atoms parameters"]:
        """The rows of J, with the parameters in the order of their leaves."""
        leaves = jax.tree.leaves(jax.vmap(functools.partial(row_gradient, self.model))(atoms))
        return jnp.concatenate([leaf.reshape(len(atoms), -1) for leaf in leaves], axis=1)

    def of_sums(self, a: Functionals, b: Functionals | None) -> np.ndarray | None:
        """The product (W J)(W′ J′)ᵀ, whose cost is linear in the atoms, if the two fit."""
        sides = [a] if b is None else [a, b]
        if sum(map(len, sides)) * self.model.size > tiles.room(a.atoms):
            return None
        found = []
        for rows in sides:
            blocks = jacobians.row_blocks(self, rows, np.ones(len(rows), float_type()))
            found.append(np.vstack([np.asarray(part)[:, : self.model.size] for part in blocks]))
        return found[0] @ found[-1].T

    def _rows_that_fit(self, numbers_per_row: float, atoms: Atoms, most: int) -> int:
        room = min(tiles.room(atoms), 2**27 if on_cpu() else 2**31)
        return int(max(1, min(most, room // numbers_per_row)))


@pytree
@dataclasses.dataclass(frozen=True)
class JacobianKernel(FiniteKernel):
    """The NTK of any model, from its Jacobians, which are formed for one tile at a time."""

    @property
    def engine(self) -> str:
        return "jacobian"

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        return self._rows_that_fit(3 * self.model.size, a, 1024)

    def tile(self, left: Atoms, right: Atoms) -> Array:
        gradients = jax.vmap(functools.partial(row_gradient, self.model))
        a, b = (jax.tree.leaves(gradients(atoms)) for atoms in (left, right))
        pairs = zip(a, b, strict=True)
        return sum(u.reshape(len(u), -1) @ v.reshape(len(v), -1).T for u, v in pairs)  # type: ignore[return-value]


@pytree
@dataclasses.dataclass(frozen=True)
class FactoredKernel(FiniteKernel):
    """The NTK of a model whose dense layers at `paths` have their gradients in `factored` form."""

    paths: tuple[Path, ...] = static()

    @property
    def engine(self) -> str:
        return "factored"

    @property
    def uses_one_core(self) -> bool:
        return True

    @property
    def prepares_much(self) -> bool:
        return True

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        fields = a.coefficients.shape[1]
        streams = [factored.stream_count(self.model, x.indices, fields) for x in (a, b)]
        numbers = factored.numbers_per_row(self.model, self.paths, streams)
        # Every stream is a row of a product, unless the layers are too narrow to be factored.
        tall = max(streams) if numbers < self.model.size else 2
        most = max(8, min(252, 400 // tall) if on_cpu() else 8192 // tall)
        most = square_tile(most, 3 * streams[0] * streams[1], a)
        return self._rows_that_fit(4 * numbers, a, most)

    def prepare(self, atoms: Atoms, partner: Indices) -> factored.Factors:
        return factored.factors(self.model, self.paths, atoms, partner)

    def tile(self, left: factored.Factors, right: factored.Factors) -> Array:
        return factored.contract(left, right)

    def gradients(self, atoms: Atoms) -> Float[Array, "atoms parameters"]:
        return factored.gradients(self.model, self.paths, atoms)

    def entries(self, atoms: Atoms) -> Array:
        return factored.entries(self.model, self.paths, atoms)


@pytree
@dataclasses.dataclass(frozen=True)
class PartitionKernel(FiniteKernel):
    """The NTK of a partition, from the factored gradients of each row's own subnetworks."""

    engine = "factored"
    uses_one_core = prepares_much = True

    def _subnetwork(self, number: Any) -> FactoredKernel:
        model: Any = from_nnx(self.model.module.subnetwork(number))
        return FactoredKernel(model, model.apply.linears)

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        one = jax.eval_shape(lambda kernel: kernel._subnetwork(0), self)
        return one.tile_size(patches.like_local(a), patches.like_local(b))

    def prepare(self, atoms: Atoms, partner: Indices) -> Any:
        cover = self.model.module.cover.get_value()

        def of_colour(inputs: tuple[Array, Array]) -> Any:
            colour, members = inputs
            numbers, local = cover.local_rows(atoms, colour)

            def factors(number: Array) -> factored.Factors:
                return self._subnetwork(number).prepare(local, multi.lower_set(partner))

            def fill_in(so_far: factored.Factors, number: Array) -> tuple[Any, None]:
                choose = functools.partial(jnp.where, (numbers == number)[:, None])
                return jax.tree.map(choose, factors(number), so_far), None

            zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(factors, members[0]))
            return numbers, lax.scan(fill_in, zeros, members)[0]

        return lax.map(of_colour, (cover.colours, cover.members))

    def tile(self, left: Any, right: Any) -> Array:
        return patches.over_colours(factored.contract, left, right)


@full_precision_products()
def finite_kernel(model: Model, dimension: int, engine: str = "auto") -> FiniteKernel:
    """The neural tangent kernel J Jᵀ of a network of finite width, at its present parameters.

    Args:
        model: The network, as `as_model` gives it.
        dimension: The number of coordinates that it takes.
        engine: "auto" for the fastest method that is right for the model, or "jacobian" to form
            whole gradients.

    >>> line = pinntk.as_model((lambda p, x: p[0] + p[1] * x[0], jnp.ones(2)), 1)
    >>> rows = pinntk.functionals(lambda u, x: u(x), [0.0, 2.0])
    >>> pinntk.finite_kernel(line, 1).matrix(rows).tolist()
    [[1.0, 1.0], [1.0, 5.0]]
    """
    if engine not in ("auto", "jacobian"):
        raise InputError(f"engine: expected auto or jacobian at finite width, not {engine!r}")
    is_whole = engine == "jacobian" or dimension > _MOST_FACTORED_COORDINATES
    if model.traits.has_patches and not is_whole:
        return PartitionKernel(model)
    paths = () if is_whole else factored.usable_layers(model, dimension)
    return FactoredKernel(model, paths) if paths else JacobianKernel(model)
