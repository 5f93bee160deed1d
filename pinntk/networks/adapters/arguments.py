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
    """The number of positional arguments that `function` needs."""
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 0
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in listed)


def spread(function: Callable[..., Any], x: Array) -> Array:
    """Call `function` with an argument for each coordinate: a number, or a column of a batch."""
    found = function(*(x if x.ndim == 1 else jnp.split(x, x.shape[1], axis=1)))
    return jnp.hstack(found) if isinstance(found, tuple | list) else found


@dataclasses.dataclass(frozen=True)
class _Spread:
    apply: Callable[..., Any]

    def __call__(self, params: Any, x: Array) -> Array:
        return spread(lambda *each: self.apply(params, *each), x)


class SpreadModule(nnx.Module):
    """An NNX module that passes each coordinate to `inner` as an argument of its own."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def __call__(self, x: Array) -> Array:
        return spread(self.inner, x)


def with_one_argument(model: Any, dimension: int, seed: int) -> Any:
    """Wrap a model that takes an argument for each coordinate. Return any other as it is."""
    is_pair = isinstance(model, tuple | list) and len(model) == 2 and callable(model[0])
    if dimension == 1 or not (is_pair or callable(model)):
        return model
    if isinstance(model, nnx.Module):
        return SpreadModule(model) if required(model) == dimension else model
    from flax import linen

    function, params = model if is_pair else (model, None)
    module = getattr(function, "__self__", function)
    if not isinstance(module, linen.Module):
        takes_each = is_pair and required(function) == dimension + 1
        return (_Spread(function), params) if takes_each else model
    if function not in (module, module.apply) or required(module.__call__) != dimension:
        takes_each = is_pair and required(function) > dimension
        return (_Spread(function), params) if takes_each else model
    if params is None:
        params = module.init(jax.random.key(seed), *jnp.zeros((dimension, 1, 1)))
    variables = params if "params" in params else {"params": params}
    return _Spread(_Applied(module)), variables


@dataclasses.dataclass(frozen=True)
class _Applied:
    module: Any

    def __call__(self, variables: Any, *each: Array) -> Any:
        return self.module.apply(variables, *each)
