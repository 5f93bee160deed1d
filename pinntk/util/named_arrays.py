"""Trees of arrays as named plain arrays and back, so that nothing needs pickling."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np


def named(prefix: str, tree: Any) -> dict[str, np.ndarray]:
    """The leaves of a tree as NumPy arrays, named by their paths: "model/params/layers/0/bias"."""
    return {
        _name(prefix, path): np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def filled(prefix: str, like: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `named`: a tree shaped `like` this one, or else a `ValueError`."""
    shapes = {name: leaf.shape for name, leaf in named(prefix, like).items()}
    stored = {name: a.shape for name, a in arrays.items() if f"{name}/".startswith(f"{prefix}/")}
    for name in sorted(shapes | stored):
        if shapes.get(name) != stored.get(name):
            found = (f"of shape {t[name]}" if name in t else "absent" for t in (stored, shapes))
            raise ValueError("{} is {} as stored, and {} here".format(name, *found))

    def leaf(path: Any, old: Any) -> Any:
        new = arrays[_name(prefix, path)]
        if not _is_key(old):
            return new
        return jax.random.wrap_key_data(jax.numpy.asarray(new), impl=jax.random.key_impl(old))

    return jax.tree.map_with_path(leaf, like)


def _name(prefix: str, path: Any) -> str:
    # Flax wraps each array in a variable, which is no part of its name.
    path = [key for key in path if key != jax.tree_util.GetAttrKey("value")]
    return "/".join([prefix, *(jax.tree_util.keystr((key,), simple=True) for key in path)])


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
