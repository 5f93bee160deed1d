"""The adapter of Equinox modules. It trains every float array, as `eqx.filter_grad` does."""

import dataclasses
from typing import Any

import equinox
import jax
from jaxtyping import Array

from pinntk.networks.adapters.arguments import required, spread
from pinntk.networks.embedding import Bounds


@dataclasses.dataclass(frozen=True)
class _Apply:
    """The `apply` of an Equinox module. It is equal for all its states, which so compile once."""

    structure: Any
    leaves: tuple[Any, ...]

    def module(self, params: Any) -> Any:
        rest = jax.tree.unflatten(self.structure, [leaf.value for leaf in self.leaves])
        return equinox.combine(params, rest)

    def __call__(self, params: Any, x: Array) -> Array:
        module = self.module(params)
        if required(module) > 1:
            return spread(module, x)
        return module(x.reshape(()) if _takes_a_scalar(module) else x)  # type: ignore[no-any-return]


def _takes_a_scalar(module: Any) -> bool:
    """Whether it is an MLP or a Linear whose input has the size "scalar", or starts with one."""
    if isinstance(module, equinox.nn.Sequential):
        return _takes_a_scalar(module.layers[0])
    return "scalar" in (getattr(module, "in_size", None), getattr(module, "in_features", None))


@dataclasses.dataclass(frozen=True)
class _Fixed:
    """A leaf that is not trained, which is compared and hashed by its `key`."""

    value: Any = dataclasses.field(compare=False)
    key: Any


def convert(module: Any, domain: Bounds | int) -> tuple[_Apply, Any]:
    """An Equinox module as the pair `(apply, params)`."""
    params, rest = equinox.partition(module, equinox.is_inexact_array)
    leaves, structure = jax.tree.flatten(rest)
    fixed = (_Fixed(x, repr(x.tolist()) if equinox.is_array(x) else x) for x in leaves)
    return _Apply(structure, tuple(fixed)), params
