"""Runs of one shape side by side: stacked for `vmap`, and shared among the local devices."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pinntk.util.chores import give_way


@dataclasses.dataclass(frozen=True)
class Lanes:
    """The layout of `size` runs that train side by side, each in a lane of a `vmap`.

    Spare lanes repeat the last run, so that any number of runs compiles once. A single lane is the
    run itself, with no axis added.
    """

    size: int = 1

    @functools.cached_property
    def mesh(self) -> Mesh | None:
        devices = jax.local_devices()[: self.size]
        return Mesh(np.array(devices), "runs") if len(devices) > 1 else None

    def stack(self, trees: Sequence[Any]) -> Any:
        """One tree for all runs, whose arrays have a first axis of lanes."""
        if self.size == 1:
            return trees[0]
        devices = self.mesh.size if self.mesh else 1
        spare = self.size + -self.size % devices - len(trees)
        stacked = jax.tree.map(lambda *leaves: np.stack([*leaves, *leaves[-1:] * spare]), *trees)
        return jax.device_put(
            stacked, self.mesh and NamedSharding(self.mesh, PartitionSpec("runs"))
        )

    def split(self, tree: Any, count: int) -> list[Any]:
        """The first `count` runs' parts of a stacked `tree`."""
        give_way(tree)
        if self.size == 1:
            return [tree]
        leaves, structure = jax.tree.flatten(jax.device_get(tree))
        return [jax.tree.unflatten(structure, [x[lane] for x in leaves]) for lane in range(count)]

    def apply(self, function: Callable[..., Any], *stacked: Any, **common: Any) -> Any:
        """Call `function` in every lane. No lane sees another, so none can spoil another."""
        if self.size == 1:
            return function(*stacked, **common)
        return _mapped(function, self.mesh, stacked, common)


def shape_of(tree: Any) -> Any:
    """The structure, shapes and types of a tree. Trees can be stacked if these are equal."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _mapped(function: Callable[..., Any], mesh: Mesh | None, stacked: Any, common: Any) -> Any:
    def local(stacked: Any, common: Any) -> Any:
        return jax.vmap(functools.partial(function, **common))(*stacked)

    if mesh is None:
        return local(stacked, common)
    whole, split = PartitionSpec(), PartitionSpec("runs")
    return jax.shard_map(
        local, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False
    )(stacked, common)
