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

from pinntk.networks.adapters import torch_attention

_SAME = (
    "sin cos tan sinh cosh tanh exp expm1 log log1p log2 log10 sqrt square sign floor ceil "
    "acos asin atan atan2 acosh asinh atanh arctan arctan2 maximum minimum reciprocal matmul "
    "hstack vstack column_stack outer sinc where exp2 dot inner tril triu deg2rad rad2deg "
    "logical_and logical_or logical_not logical_xor logaddexp hypot remainder fmod trunc "
    "diag atleast_1d atleast_2d hsplit"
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
    "bmm": "matmul",
    "mv": "matmul",
    "linalg_matmul": "matmul",
    "broadcast_to": "expand",
    "view_as": "reshape_as",
    "swapaxes": "transpose",
    "moveaxis": "movedim",
    "mod": "remainder",
    "arcsin": "asin",
    "arccos": "acos",
    "arcsinh": "asinh",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_not": "invert",
    "sgn": "sign",
    "greater": "gt",
    "less": "lt",
    "special_erfc": "erfc",
    "special_sinc": "sinc",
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


def _extreme(pairwise: Callable[..., Array], place_of: Callable[..., Array]) -> Callable[..., Any]:
    """`torch.max` or `torch.min`, of two tensors or along an axis.

    Two tensors that are equal share the slope. Along an axis, the first extreme entry has it all.
    """

    def extreme(x: Array, other: Any = None, keepdim: bool = False, dim: Any = None) -> Any:
        if isinstance(other, jax.Array):
            return pairwise(x, other)
        axis = dim if other is None else other
        if axis is None:
            raise ValueError("max and min are not converted for a whole tensor; name the axis")
        places = place_of(x, axis, keepdims=True)
        found = jnp.take_along_axis(x, places, axis), places
        return found if keepdim else [part.squeeze(axis) for part in found]

    return extreme


def _variance(
    x: Array, dim: Any = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None
) -> Array:
    ddof = int(unbiased) if correction is None else correction
    return jnp.var(x, dim, ddof=ddof, keepdims=keepdim)


def _unflatten(x: Array, dim: int, sizes: Any) -> Array:
    return x.reshape(*x.shape[:dim], *sizes, *x.shape[dim:][1:])


def _pad(x: Array, pad: Any, mode: str = "constant", value: Any = None) -> Array:
    """The array with a constant around it. `pad` lists pairs of widths, from the last axis back."""
    if mode != "constant":
        raise ValueError("pad is converted only for a constant")
    widths = [*zip(pad[::2], pad[1::2], strict=True), *[(0, 0)] * (x.ndim - len(pad) // 2)]
    return jnp.pad(x, widths[::-1], constant_values=value or 0)


def _gather(x: Array, dim: int, index: Array) -> Array:
    """The entries that `index` names along `dim`. Along the other axes it may be shorter than x."""
    places = list(jnp.indices(index.shape, sparse=True))
    places[dim] = index
    return x[tuple(places)]


def _cast(x: Array, kind: str) -> Array:
    """The array as "float", "int" or "bool", in the precision in force."""
    return jnp.asarray(x).astype({"float": float, "int": int, "bool": bool}[kind])


def _expand(x: Array, *sizes: Any) -> Array:
    """The array, broadcast to these sizes. A size of -1 keeps that axis as it is."""
    wanted = _sizes(sizes)
    own = (1,) * (len(wanted) - x.ndim) + x.shape
    shape = [old if new == -1 else new for old, new in zip(own, wanted, strict=True)]
    return jnp.broadcast_to(x, shape)


def _flatten(x: Array, start_dim: int = 0, end_dim: int = -1) -> Array:
    after = x.shape[end_dim:][1:]
    return x.reshape(*x.shape[:start_dim], -1, *after)


def _narrow(x: Array, dim: int, start: int, length: int) -> Array:
    first = start % x.shape[dim]
    return jax.lax.slice_in_dim(x, first, first + length, axis=dim % x.ndim)


def _setitem(x: Array, index: Any, value: Any) -> Array:
    """The array after `x[index] = value`. With a mask as the index, the value is one number."""
    if isinstance(index, jax.Array) and index.dtype == bool and jnp.size(value) == 1:
        mask = index.reshape(index.shape + (1,) * (x.ndim - index.ndim))
        return jnp.where(mask, jnp.reshape(value, ()), x)
    spare_axes = max(jnp.ndim(value) - x[index].ndim, 0)  # of length 1, which PyTorch drops
    return x.at[index].set(jnp.reshape(value, jnp.shape(value)[spare_axes:]))


def _added_product(x: Array, left: Array, right: Array, beta: Any = 1, alpha: Any = 1) -> Array:
    return beta * x + alpha * (left @ right)  # type: ignore[no-any-return]


def _prelu(x: Array, weight: Array) -> Array:
    """A leaky ReLU with a trained slope, which may differ along the second axis."""
    return _leaky_relu(x, weight.reshape(-1, *[1] * (x.ndim - 2)))


def _normalize(x: Array, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None) -> Array:
    return x / _clamp(_vector_norm(x, p, dim, keepdim=True), min=eps)


def _unchanged(x: Array, *_: Any, **__: Any) -> Array:
    return x


CALLS: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _SAME.split()},
    **{name: getattr(operator, name) for name in "mul neg lt le gt ge eq ne getitem".split()},  # noqa: SIM905
    **{name: _reduction(getattr(jnp, name)) for name in ("sum", "mean", "prod", "amax", "amin")},
    **{name: _reduction(getattr(jnp, name)) for name in ("any", "all")},
    **dict.fromkeys(["clone", "dropout"], _unchanged),
    "cast": _cast,
    "add": lambda x, y, alpha=1: x + alpha * y,
    "sub": lambda x, y, alpha=1: x - alpha * y,
    "rsub": lambda x, y: y - x,
    "div": operator.truediv,
    "rtruediv": lambda x, y: y / x,
    "pow": _power,
    "rpow": lambda x, y: y**x,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "invert": operator.invert,
    "masked_fill": lambda x, mask, value: jnp.where(mask, value, x),
    "lerp": lambda x, end, weight: x + weight * (end - x),
    "addcmul": lambda x, left, right, value=1: x + value * left * right,
    "addmm": _added_product,
    "baddbmm": _added_product,
    "tensordot": lambda x, y, dims=2, out=None: jnp.tensordot(x, y, dims),
    "cumsum": lambda x, dim: jnp.cumsum(x, dim),
    "logsumexp": _reduction(jax.scipy.special.logsumexp),
    "var": _variance,
    "std": lambda *given, **named: jnp.sqrt(_variance(*given, **named)),
    "round": lambda x: jnp.round(x),
    "erfc": jax.scipy.special.erfc,
    "rsqrt": jax.lax.rsqrt,
    "erf": jax.scipy.special.erf,
    "detach": jax.lax.stop_gradient,
    "data": jax.lax.stop_gradient,
    "linear": lambda x, weight, bias=None: x @ weight.T + (0 if bias is None else bias),
    "sigmoid": jax.nn.sigmoid,
    "relu": lambda x, inplace=False: jax.nn.relu(x),
    "silu": lambda x, inplace=False: jax.nn.silu(x),
    "mish": lambda x, inplace=False: jax.nn.mish(x),
    "selu": lambda x, inplace=False: jax.nn.selu(x),
    "elu": lambda x, alpha=1.0, inplace=False: jax.nn.elu(x, alpha),
    "celu": lambda x, alpha=1.0, inplace=False: alpha * jax.nn.elu(x / alpha),
    "leaky_relu": _leaky_relu,
    "prelu": _prelu,
    "tanhshrink": lambda x: x - jnp.tanh(x),
    "softsign": lambda x: x / (1 + _abs(x)),
    "log_sigmoid": jax.nn.log_sigmoid,
    "glu": lambda x, dim=-1: jax.nn.glu(x, dim),
    "log_softmax": lambda x, dim, **_: jax.nn.log_softmax(x, dim),
    "gelu": lambda x, approximate="none": jax.nn.gelu(x, approximate == "tanh"),
    "softplus": _softplus,
    "softmax": lambda x, dim, **_: jax.nn.softmax(x, dim),
    "abs": _abs,
    "clamp": _clamp,
    "clamp_min": lambda x, min: _clamp(x, min=min),
    "clamp_max": lambda x, max: _clamp(x, max=max),
    "hardtanh": _hardtanh,
    "relu6": lambda x, inplace=False: _hardtanh(x, 0, 6),
    "max": _extreme(jnp.maximum, jnp.argmax),
    "min": _extreme(jnp.minimum, jnp.argmin),
    "norm": lambda x, p=2, dim=None, keepdim=False, **_: _vector_norm(x, p, dim, keepdim),
    "vector_norm": _vector_norm,
    "normalize": _normalize,
    "scaled_dot_product_attention": torch_attention.scaled_dot_product_attention,
    "multi_head_attention_forward": torch_attention.multi_head_attention,
    "layer_norm": _layer_norm,
    "batch_norm": _batch_norm,
    "weight_norm": _weight_norm,
    "einsum": lambda text, *given: jnp.einsum(text, *_sizes(given)),
    "cat": lambda parts, dim=0, axis=None: jnp.concatenate(parts, dim if axis is None else axis),
    "stack": lambda parts, dim=0, axis=None: jnp.stack(parts, dim if axis is None else axis),
    "split": _split,
    "chunk": lambda x, chunks, dim=0: _split(x, -(-x.shape[dim] // chunks), dim),
    "unbind": lambda x, dim=0: list(jnp.moveaxis(x, dim, 0)),
    "setitem": _setitem,
    "copy": lambda x, source: jnp.broadcast_to(source, x.shape),
    "narrow": _narrow,
    "gather": _gather,
    "pad": _pad,
    "unflatten": _unflatten,
    "tensor_split": lambda x, parts, dim=0: jnp.array_split(x, parts, dim),
    "select": lambda x, dim, index: jnp.take(x, index, dim),
    "index_select": lambda x, dim, index: jnp.take(x, index, dim),
    "flip": lambda x, *axes, dims=None: jnp.flip(x, _sizes(axes or (dims,))),
    "roll": lambda x, shifts, dims=None: jnp.roll(x, shifts, dims),
    "repeat_interleave": lambda x, repeats, dim=None: jnp.repeat(x, repeats, dim),
    "tile": lambda x, *sizes: jnp.tile(x, _sizes(sizes)),
    "expand": _expand,
    "reshape_as": lambda x, other: x.reshape(other.shape),
    "movedim": jnp.moveaxis,
    "reshape": lambda x, *sizes, shape=None: jnp.reshape(x, _sizes(sizes or (shape,))),
    "repeat": lambda x, *sizes: jnp.tile(x, _sizes(sizes)),
    "permute": lambda x, *axes: jnp.transpose(x, _sizes(axes)),
    "expand_as": lambda x, other: jnp.broadcast_to(x, other.shape),
    "flatten": _flatten,
    "unsqueeze": lambda x, dim: jnp.expand_dims(x, dim),
    "squeeze": lambda x, dim=None: jnp.squeeze(x, dim) if dim is None or x.shape[dim] == 1 else x,
    "transpose": jnp.swapaxes,
    "t": jnp.transpose,
    "T": jnp.transpose,
    "mT": jnp.matrix_transpose,
}
# These change at most a tensor's type or its place, and are all recorded as "cast".
CASTS = {
    *("to", "type", "type_as", "as_tensor", "float", "double", "long", "int", "bool"),
    *("cpu", "cuda", "contiguous", "requires_grad"),
}
# These take only a tensor's shape or type, so that what they give is a constant.
CONSTANT = {
    "zeros_like",
    "ones_like",
    "full_like",
    "empty_like",
    "new_zeros",
    "new_ones",
    "new_full",
    "new_empty",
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
