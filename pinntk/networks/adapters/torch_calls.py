"""PyTorch's functions and tensor methods in JAX, by name and with PyTorch's arguments.

At a kink the two libraries choose different slopes. A kink often lies on the boundary, as that of
`abs(x)` does on [0, 1], so the functions here are written to have PyTorch's slope there.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

_SAME = (
    "sin cos tan sinh cosh tanh exp expm1 log log1p log2 log10 sqrt square sign floor ceil "
    "acos asin atan atan2 acosh asinh atanh arctan arctan2 maximum minimum reciprocal matmul "
    "hstack vstack column_stack outer sinc where"
)
_ALIASES = {
    "truediv": "div",
    "divide": "div",
    "true_divide": "div",
    "multiply": "mul",
    "subtract": "sub",
    "negative": "neg",
    "concat": "cat",
    "concatenate": "cat",
    "mm": "matmul",
    "view": "reshape",
    "clip": "clamp",
    "special_erf": "erf",
    "special_expit": "sigmoid",
    "absolute": "abs",
    "linalg_norm": "vector_norm",
    "linalg_vector_norm": "vector_norm",
    "rdiv": "rtruediv",
}


def _sizes(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(sizes[0]) if isinstance(sizes[0], tuple | list) else sizes


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    def reduced(x: Array, dim: Any = None, keepdim: bool = False, **numpy_like: Any) -> Array:
        return function(x, **{"axis": dim, "keepdims": keepdim} | numpy_like)

    return reduced


def _normalised(
    x: Array, mean: Array, variance: Array, weight: Any, bias: Any, eps: float
) -> Array:
    x = (x - mean) * jax.lax.rsqrt(variance + eps)
    return x * (1 if weight is None else weight) + (0 if bias is None else bias)


def _layer_norm(
    x: Array, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Array:
    axes = tuple(range(-len(shape), 0))
    return _normalised(
        x, x.mean(axes, keepdims=True), x.var(axes, keepdims=True), weight, bias, eps
    )


def _batch_norm(
    x: Array, mean: Array, variance: Array, weight: Any, bias: Any, eps: float, **_: Any
) -> Array:
    return _normalised(x, mean, variance, weight, bias, eps)


def _weight_norm(v: Array, g: Array, dim: int = 0) -> Array:
    others = tuple(axis for axis in range(v.ndim) if axis != dim)
    return v * g / jnp.sqrt((v**2).sum(others, keepdims=True))


def _split(x: Array, sizes: Any, dim: int = 0) -> list[Array]:
    if isinstance(sizes, int):
        return jnp.split(x, list(range(sizes, x.shape[dim], sizes)), dim)
    return jnp.split(x, list(itertools.accumulate(sizes[:-1])), dim)


def _power(x: Any, y: Any) -> Array:
    """The power x ** y. A whole exponent keeps its derivatives at 0 and below."""
    return x ** (int(y) if isinstance(y, float) and y.is_integer() else y)  # type: ignore[no-any-return]


def _abs(x: Array) -> Array:
    """The absolute value, with a slope of 0 at 0."""
    return jnp.sign(x) * x


def _clamp(x: Array, min: Any = None, max: Any = None) -> Array:
    """A clamp whose slope at a bound is that of x."""
    if min is not None:
        x = jnp.where(x < min, min, x)
    if max is not None:
        x = jnp.where(x > max, max, x)
    return x


def _hardtanh(x: Array, min_val: float = -1, max_val: float = 1, inplace: bool = False) -> Array:
    """A clamp whose slope at a bound is 0."""
    return jnp.where(x <= min_val, min_val, jnp.where(x >= max_val, max_val, x))


def _leaky_relu(x: Array, negative_slope: Any = 0.01, inplace: bool = False) -> Array:
    """A leaky ReLU whose slope at 0 is that of the negative side."""
    return jnp.where(x > 0, x, negative_slope * x)


def _softplus(x: Array, beta: float = 1, threshold: float = 20) -> Array:
    return jnp.where(beta * x > threshold, x, jax.nn.softplus(beta * x) / beta)


def _vector_norm(x: Array, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Array:
    """The norm (Σ |x|^ord)^(1/ord), with a slope of 0 at the origin."""
    power = 2 if ord in (None, "fro") else ord
    axis = tuple(dim) if isinstance(dim, list) else dim
    if power == math.inf:
        return _abs(x).max(axis, keepdims=keepdim)
    if power == -math.inf:
        return _abs(x).min(axis, keepdims=keepdim)
    total = (x**2 if power == 2 else _power(_abs(x), power)).sum(axis, keepdims=keepdim)
    at_origin = total == 0
    return jnp.where(at_origin, 0, jnp.where(at_origin, 1, total) ** (1 / power))


def _extreme(pairwise: Callable[..., Array]) -> Callable[..., Array]:
    """`torch.max` or `torch.min` of two tensors. Where they are equal they share the slope."""

    def extreme(x: Array, other: Any = None, *_: Any, **__: Any) -> Array:
        if not isinstance(other, jax.Array):
            raise ValueError("max and min are converted only for two tensors; use amax or amin")
        return pairwise(x, other)

    return extreme


def _unchanged(x: Array, *_: Any, **__: Any) -> Array:
    return x


CALLS: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _SAME.split()},
    **{name: getattr(operator, name) for name in "mul neg lt le gt ge eq ne getitem".split()},  # noqa: SIM905
    **{name: _reduction(getattr(jnp, name)) for name in ("sum", "mean", "prod", "amax", "amin")},
    **dict.fromkeys(["clone", "contiguous", "to", "float", "double", "type_as"], _unchanged),
    **dict.fromkeys(["dropout", "cpu", "requires_grad", "as_tensor"], _unchanged),
    "add": lambda x, y, alpha=1: x + alpha * y,
    "sub": lambda x, y, alpha=1: x - alpha * y,
    "rsub": lambda x, y: y - x,
    "div": operator.truediv,
    "rtruediv": lambda x, y: y / x,
    "pow": _power,
    "rpow": lambda x, y: y**x,
    "and": operator.and_,
    "or": operator.or_,
    "rsqrt": jax.lax.rsqrt,
    "erf": jax.scipy.special.erf,
    "detach": jax.lax.stop_gradient,
    "linear": lambda x, weight, bias=None: x @ weight.T + (0 if bias is None else bias),
    "sigmoid": jax.nn.sigmoid,
    "relu": lambda x, inplace=False: jax.nn.relu(x),
    "silu": lambda x, inplace=False: jax.nn.silu(x),
    "mish": lambda x, inplace=False: jax.nn.mish(x),
    "selu": lambda x, inplace=False: jax.nn.selu(x),
    "elu": lambda x, alpha=1.0, inplace=False: jax.nn.elu(x, alpha),
    "leaky_relu": _leaky_relu,
    "gelu": lambda x, approximate="none": jax.nn.gelu(x, approximate == "tanh"),
    "softplus": _softplus,
    "softmax": lambda x, dim, **_: jax.nn.softmax(x, dim),
    "abs": _abs,
    "clamp": _clamp,
    "clamp_min": lambda x, min: _clamp(x, min=min),
    "clamp_max": lambda x, max: _clamp(x, max=max),
    "hardtanh": _hardtanh,
    "relu6": lambda x, inplace=False: _hardtanh(x, 0, 6),
    "max": _extreme(jnp.maximum),
    "min": _extreme(jnp.minimum),
    "norm": lambda x, p=2, dim=None, keepdim=False, **_: _vector_norm(x, p, dim, keepdim),
    "vector_norm": _vector_norm,
    "layer_norm": _layer_norm,
    "batch_norm": _batch_norm,
    "weight_norm": _weight_norm,
    "einsum": lambda text, *given: jnp.einsum(text, *_sizes(given)),
    "cat": lambda parts, dim=0, axis=None: jnp.concatenate(parts, dim if axis is None else axis),
    "stack": lambda parts, dim=0, axis=None: jnp.stack(parts, dim if axis is None else axis),
    "split": _split,
    "chunk": lambda x, chunks, dim=0: _split(x, -(-x.shape[dim] // chunks), dim),
    "unbind": lambda x, dim=0: list(jnp.moveaxis(x, dim, 0)),
    "setitem": lambda x, index, value: jnp.asarray(x).at[index].set(value),
    "reshape": lambda x, *sizes: jnp.reshape(x, _sizes(sizes)),
    "repeat": lambda x, *sizes: jnp.tile(x, _sizes(sizes)),
    "permute": lambda x, *axes: jnp.transpose(x, _sizes(axes)),
    "expand_as": lambda x, other: jnp.broadcast_to(x, other.shape),
    "flatten": lambda x, start_dim=0: jnp.reshape(x, (*x.shape[:start_dim], -1)),
    "unsqueeze": lambda x, dim: jnp.expand_dims(x, dim),
    "squeeze": lambda x, dim=None: jnp.squeeze(x, dim) if dim is None or x.shape[dim] == 1 else x,
    "transpose": jnp.swapaxes,
    "t": jnp.transpose,
    "T": jnp.transpose,
}
# These take only a tensor's shape or type, so that what they give is a constant.
CONSTANT = {
    "zeros_like",
    "ones_like",
    "full_like",
    "empty_like",
    "new_zeros",
    "new_ones",
    "new_tensor",
}


def name_of(function: Any) -> tuple[str, bool]:
    """The key of a PyTorch function in `CALLS`, and whether it changes its first argument."""
    full = getattr(function, "__name__", repr(function))
    if full == "__get__":  # a property
        full = function.__self__.__name__
    name = full.strip("_")
    special = full.startswith("__")
    augmented = special and name in ("iadd", "isub", "imul", "idiv", "itruediv", "ipow")
    name = name[1:] if augmented or name in ("radd", "rmul") else name
    changes = augmented or name == "setitem" or (full.endswith("_") and not special)
    return _ALIASES.get(name, name), changes
