"""The split of a function's parameters into trained and frozen ones, such as "batch_stats"."""

import contextlib
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from pinntk.util.precision import float_type

_traces = itertools.count()


def split(function: Callable[..., Any], tree: Any, dimension: int) -> tuple[Any, Any]:
    """The trained and the frozen parts of `tree`, each with None in the other's places.

    Flax's Linen keeps untrained variables, such as "batch_stats", in collections beside "params".
    Such an entry is frozen if the model's `function` passes it to a Linen module. If nothing is
    frozen, the second part is None.
    """
    paths = [path for path, _ in jax.tree.leaves_with_path(tree)]
    keys = [tuple(getattr(entry, "key", entry) for entry in path) for path in paths]
    owners = {key[:i] for key in keys for i, name in enumerate(key) if name == "params"}
    beside = [{key[i] for i in range(len(key) - 1) if key[:i] in owners} for key in keys]
    if not set().union(*beside) - {"params"}:
        return tree, None
    names = _collections(function, tree, dimension) - {"params"}
    frozen = {path for path, found in zip(paths, beside, strict=True) if found & names}
    if not frozen:
        return tree, None
    return (
        jax.tree.map_with_path(lambda path, leaf: None if path in frozen else leaf, tree),
        jax.tree.map_with_path(lambda path, leaf: leaf if path in frozen else None, tree),
    )


def merge(params: Any, frozen: Any) -> Any:
    """The tree that `split` was given."""
    return jax.tree.map(
        lambda fixed, free: free if fixed is None else fixed,
        frozen,
        params,
        is_leaf=lambda node: node is None,
    )


def _collections(function: Callable[..., Any], tree: Any, dimension: int) -> set[str]:
    """The names of the Linen collections that `function` passes to any module."""
    from flax import linen

    names: set[str] = set()

    def watch(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        if context.module.scope is not None:
            given = context.module.variables
            names.update(name for name in given if isinstance(given[name], Mapping))
        return method(*args, **kwargs)

    # A cached trace would not reach the module. Metadata that is new each time misses the caches
    # that stay in use without jit, such as that of jax.checkpoint.
    with linen.intercept_methods(watch), jax.disable_jit(), set_xla_metadata(trace=next(_traces)):
        for shape in ((dimension,), (1, dimension)):
            with contextlib.suppress(Exception):  # as_model reports a model that cannot be applied
                jax.eval_shape(function, tree, jax.ShapeDtypeStruct(shape, float_type()))
                break
    return names
