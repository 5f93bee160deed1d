"""The interface of all kernels, whose one job is the block between two batches of functionals."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.errors import InputError, NoKernelError
from pinntk.kernels import assembly, tiles
from pinntk.networks import activations
from pinntk.operators.functionals import MIXED_PRECISION, Atoms, Functionals
from pinntk.operators.indices import Indices
from pinntk.util.devices import is_traced, on_cpu
from pinntk.util.precision import full_precision_products


@dataclasses.dataclass(frozen=True)
class Smoothness:
    """How smooth a kernel is: C^{m,m}, with m = `order` derivatives in each of its arguments.

    If that is not `proven`, a numerical probe says so.
    """

    name: str
    order: float = math.inf
    alternative: str = ""  # a smoother choice
    proven: bool = True

    def describe(self) -> str:
        if self.order == math.inf:
            return "infinitely differentiable"
        return f"C^{{{self.order:g},{self.order:g}}}" if self.order else "continuous"

    def shortfall(self, order: int) -> str:
        """A message that says why this kernel cannot take an operator of `order`."""
        verb = "is" if self.proven else "appears, by a numerical probe, to be"
        return (
            f"{self.name} {verb} only {self.describe()}, and an operator of order {order} needs "
            f"C^{{{order},{order}}}. {self.alternative}"
        ).strip()


def network_smoothness(activation: activations.Activation, kind: str) -> Smoothness:
    return Smoothness(
        f"the infinite-width {kind.upper()} of {activation}",
        activations.smoothness(activation, kind),
        "A smooth activation would be covered, such as network.activation=tanh or gelu.",
    )


def square_tile(fastest: int, numbers_per_entry: int, atoms: Atoms) -> int:
    """The side of the `fastest` tile, or of a smaller one if the memory budget calls for it."""
    return max(1, min(fastest, math.isqrt(tiles.room(atoms) // numbers_per_entry)))


class Kernel(abc.ABC):
    """A base kernel k₀, applied to functionals on both sides. Fields are independent copies.

    Kernels are pytrees, and their methods work under `jit`, `vmap` and `grad`. Outside
    those, an entry that is not finite raises `NoKernelError`.
    """

    def matrix(self, a: Functionals, b: Functionals | None = None) -> Float[Array, "a b"]:
        """The matrix K = L k₀ L′ᵀ between the rows L of `a` and L′ of `b`, by default `a`."""
        self.check(a)
        if b is not None:
            self.check(b)
            if a.atoms.coefficients.shape[1] != b.atoms.coefficients.shape[1]:
                raise InputError("the two batches of functionals differ in their number of fields")
            if a.atoms.points.shape[1] != b.atoms.points.shape[1]:
                raise InputError("the two batches of functionals differ in their dimension")
        return _finite(assembly.matrix(self, a, b), a, a if b is None else b)

    def diagonal(self, a: Functionals) -> Float[Array, " a"]:
        """The diagonal of `matrix(a)`, computed without the rest of it."""
        self.check(a)
        return _finite(assembly.diagonal(self, a), a)

    def columns(self, rows: Functionals) -> Callable[[np.ndarray], Float[Array, "rows which"]]:
        """A function from `which` to `matrix(rows)[:, which]`, in memory linear in the rows.

        The rows are prepared once, and it compiles once for each length of `which`. Not for use
        under `jit`.
        """
        self.check(rows)
        block = assembly.columns(self, rows)
        return lambda which: _finite(block(which), rows)

    @full_precision_products()
    def check(self, rows: Functionals) -> None:
        """Raise `NoKernelError` if the kernel has no value on `rows`."""
        smoothness = self.smoothness(rows.atoms)
        if rows.order > smoothness.order:
            raise NoKernelError(f"this kernel does not exist: {smoothness.shortfall(rows.order)}")

    @property
    @abc.abstractmethod
    def engine(self) -> str:
        """The name of the method of computation, for reports."""

    @abc.abstractmethod
    def smoothness(self, atoms: Atoms) -> Smoothness:
        """How smooth k₀ is. A user's own kernel is probed near `atoms`, up to their order."""

    @abc.abstractmethod
    def tile_size(self, a: Atoms, b: Atoms) -> int:
        """The number of rows on a side of the largest tile that is fast and fits in memory."""

    def prepare(self, atoms: Atoms, partner: Indices) -> Any:
        """Do the work that concerns one row alone, for tiles against the `partner` indices.

        The result is any pytree but a list, which would be taken for a list of tiles.
        """
        return atoms

    @abc.abstractmethod
    def tile(self, left: Any, right: Any) -> Array:
        """The block of the kernel between two results of `prepare`."""

    def entries(self, atoms: Atoms) -> Float[Array, " atoms"]:
        """The kernel between each atom and itself."""

        def entry(atom: Atoms) -> Array:
            prepared = self.prepare(jax.tree.map(lambda x: x[None], atom), atoms.indices)
            return self.tile(prepared, prepared)[0, 0]

        return jax.vmap(entry)(atoms)

    def of_sums(self, a: Functionals, b: Functionals | None) -> np.ndarray | None:
        """W K W′ᵀ for rows of many atoms, if there is a quicker way than through K's tiles."""
        return None

    @property
    def uses_one_core(self) -> bool:
        """Whether a tile's loops are too short for XLA to share them among a processor's cores."""
        return False

    @property
    def prepares_much(self) -> bool:
        """Whether a prepared tile is too large to be copied out of a stack at each use."""
        return False

    def worth_compiling(self, a: Atoms, b: Atoms) -> bool:
        """Whether compiling the tiles between `a` and `b` is quicker than running them eagerly."""
        return True


def _finite(values: Array, *sides: Functionals) -> Array:
    """Return a kernel's `values`, or raise an error that names a row that is not finite."""
    if any(side.atoms.coefficients.dtype.itemsize < values.dtype.itemsize for side in sides):
        raise InputError(f"these rows were made in float32, {MIXED_PRECISION}")
    if is_traced(values):
        return values
    with jax.ensure_compile_time_eval():
        if np.isfinite(values).all() if on_cpu() else _all_finite(values):
            return values
    broken = ~np.isfinite(np.asarray(values))
    # The row with most such entries is the likely cause, since it spoils a column too.
    counts = [
        broken.swapaxes(0, axis).reshape(len(side), -1).mean(axis=1)
        for axis, side in enumerate(sides)
    ]
    side, count = max(zip(sides, counts, strict=True), key=lambda pair: pair[1].max())
    point = ", ".join(f"{x:g}" for x in np.asarray(side.atoms.points)[count.argmax()])
    raise NoKernelError(
        f"the kernel is not finite in row {count.argmax()}, at the point ({point}): it is singular "
        f"there, overflows {values.dtype}, or has a coefficient or parameter that is not finite"
    )


@jax.jit
def _all_finite(values: Array) -> Array:
    return jnp.isfinite(values).all()
