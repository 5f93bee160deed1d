"""Any kernel times a variance."""

import dataclasses
from typing import Any

from jaxtyping import Array, ArrayLike

from pinntk.kernels.base import Kernel, Smoothness
from pinntk.operators.functionals import Atoms
from pinntk.operators.indices import Indices
from pinntk.util.pytrees import pytree


@pytree
@dataclasses.dataclass(frozen=True)
class Scaled(Kernel):
    """The kernel `base`, multiplied by a `variance`."""

    base: Kernel
    variance: ArrayLike = 1.0

    @property
    def engine(self) -> str:
        return self.base.engine

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return self.base.smoothness(atoms)

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        return self.base.tile_size(a, b)

    def prepare(self, atoms: Atoms, partner: Indices) -> Any:
        return self.base.prepare(atoms, partner)

    def tile(self, left: Any, right: Any) -> Array:
        return self.base.tile(left, right) * self.variance

    def entries(self, atoms: Atoms) -> Array:
        return self.base.entries(atoms) * self.variance

    @property
    def uses_one_core(self) -> bool:
        return self.base.uses_one_core

    @property
    def prepares_much(self) -> bool:
        return self.base.prepares_much

    def worth_compiling(self, a: Atoms, b: Atoms) -> bool:
        return self.base.worth_compiling(a, b)
