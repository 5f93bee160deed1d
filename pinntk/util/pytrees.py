"""Dataclasses and vectors as pytrees."""

import dataclasses
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")


def static(**options: Any) -> Any:
    """A dataclass field that is part of a pytree's structure, so that a new value compiles anew."""
    return dataclasses.field(metadata={"static": True}, **options)


def pytree(cls: type[T]) -> type[T]:
    """Register a dataclass as a pytree whose structure includes its class.

    Under `jax.tree_util.register_dataclass`, two classes with as many fields have equal structures
    and differ only in their hashes. Now and then `jit` would run the code of one for the other.
    """
    fields = [field for field in dataclasses.fields(cls) if field.init]  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    data = [field.name for field in fields if field.name not in fixed]
    keys = [jax.tree_util.GetAttrKey(name) for name in data]

    def flatten(node: T) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(node, n) for n in data], (*[getattr(node, n) for n in fixed], cls)

    def with_keys(node: T) -> tuple[list[Any], tuple[Any, ...]]:
        children, structure = flatten(node)
        return list(zip(keys, children, strict=True)), structure

    def unflatten(structure: tuple[Any, ...], children: Any) -> T:
        return cls(**dict(zip([*data, *fixed], [*children, *structure[:-1]], strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, with_keys, unflatten, flatten)
    return cls


def unravelled(vector: np.ndarray, like: T) -> T:
    """The tree `like` with the entries of `vector`. JAX's own would compile for every leaf."""
    leaves, structure = jax.tree.flatten(like)
    parts = np.split(vector, np.cumsum([leaf.size for leaf in leaves])[:-1])
    pairs = zip(parts, leaves, strict=True)
    return jax.tree.unflatten(structure, [x.reshape(y.shape).astype(y.dtype) for x, y in pairs])
