"""JAX models that take one argument for each coordinate, as in `u(t, x)`."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array


def required(function: Callable[..., Any]) -> int:
    """How many positional arguments it needs."""
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 0
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in listed)


def spread(function: Callable[..., Any], x: Array) -> Array:
    """It gets numbers for a bare point, and columns for a batch."""
    found = function(*(x if x.ndim == 1 else jnp.split(x, x.shape[1], axis=1)))
    return jnp.hstack(found) if isinstance(found, tuple | list) else found


@dataclasses.dataclass(frozen=True)
class _Spread:
    apply: Callable[..., Any]

    def __call__(self, params: Any, x: Array) -> Array:
        return spread(lambda *each: self.apply(params, *each), x)


class SpreadModule(nnx.Module):
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def __call__(self, x: Array) -> Array:
        return spread(self.inner, x)


def with_one_argument(model: Any, dimension: int, seed: int) -> Any:
    """Any other model stays as it is."""
    pair = isinstance(model, tuple | list) and len(model) == 2 and callable(model[0])
    if dimension == 1 or not (pair or callable(model)):
        return model
    if isinstance(model, nnx.Module):
        return SpreadModule(model) if required(model) == dimension else model
    from flax import linen

    function, params = model if pair else (model, None)
    module = getattr(function, "__self__", function)
    if not isinstance(module, linen.Module):
        return (
            (_Spread(function), params) if pair and required(function) == dimension + 1 else model
        )
    if function not in (module, module.apply) or required(module.__call__) != dimension:
        return model if not pair or required(function) <= dimension else (_Spread(function), params)
    if params is None:
        params = module.init(jax.random.key(seed), *jnp.zeros((dimension, 1, 1)))
    return _Spread(_Applied(module)), params if "params" in params else {"params": params}


@dataclasses.dataclass(frozen=True)
class _Applied:
    module: Any

    def __call__(self, variables: Any, *each: Array) -> Any:
        return self.module.apply(variables, *each)
