"""JAX's primitives in NumPy. A program with any other primitive is compiled."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.special
from jax.extend.core import JaxprEqn
from jax.lax import GatherScatterMode

Array = np.ndarray


def _broadcast_in_dim(x: Array, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Array:
    sizes = [1] * len(shape)
    for axis, size in zip(broadcast_dimensions, x.shape, strict=True):
        sizes[axis] = size
    x = x.reshape(sizes)
    return x if x.shape == shape else np.broadcast_to(x, shape)


def _iota(*, shape: Any, dimension: int, **_: Any) -> Array:
    counts = np.arange(shape[dimension])
    return _broadcast_in_dim(counts, shape=shape, broadcast_dimensions=[dimension])


def _reshape(x: Array, *, new_sizes: Any, dimensions: Any, **_: Any) -> Array:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _slice(x: Array, *, start_indices: Any, limit_indices: Any, strides: Any) -> Array:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _dynamic_slice(x: Array, *starts: Array, slice_sizes: Any) -> Array:
    """A slice that would reach past an end is moved back, as in XLA."""
    firsts = np.clip(np.array(starts, np.int64), 0, np.subtract(x.shape, slice_sizes))
    return x[tuple(map(slice, firsts, firsts + slice_sizes))]


def _pad(x: Array, filler: Array, *, padding_config: Any) -> Array:
    for axis, (before, after, between) in enumerate(padding_config):
        x = np.moveaxis(x, axis, 0)
        places = before + (between + 1) * np.arange(len(x))
        length = before + len(x) + between * max(len(x) - 1, 0) + after
        padded = np.full((length, *x.shape[1:]), filler)
        is_kept = (places >= 0) & (places < length)  # a negative padding cuts
        padded[places[is_kept]] = x[is_kept]
        x = np.moveaxis(padded, 0, axis)
    return x


def _select_n(which: Array, first: Array, *others: Array) -> Array:
    for number, other in enumerate(others, 1):
        first = np.where(which == number, other, first)
    return first


def _dot_general(left: Array, right: Array, *, dimension_numbers: Any, **_: Any) -> Array:
    def as_matrices(x: Array, summed: Any, batched: Any) -> tuple[Array, list[int]]:
        free = [axis for axis in range(x.ndim) if axis not in (*summed, *batched)]
        counts = [math.prod(x.shape[axis] for axis in axes) for axes in (batched, free, summed)]
        matrices = x.transpose([*batched, *free, *summed]).reshape(counts)
        return matrices, [x.shape[axis] for axis in free]

    summed, batched = dimension_numbers
    first, first_shape = as_matrices(left, summed[0], batched[0])
    second, second_shape = as_matrices(right, summed[1], batched[1])
    batch_shape = [left.shape[axis] for axis in batched[0]]
    return (first @ second.swapaxes(1, 2)).reshape([*batch_shape, *first_shape, *second_shape])


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, *, axes, **_: function(x, axis=tuple(axes))


def _divide(top: Array, bottom: Array) -> Array:
    """Integers are rounded towards zero."""
    return top / bottom if top.dtype.kind == "f" else (top - np.fmod(top, bottom)) // bottom


def _integer_power(x: Array, *, y: int) -> Array:
    """By products, which NumPy's own power is many times slower than."""
    product = functools.reduce(np.multiply, [x] * abs(y)) if y else np.ones_like(x)
    return 1 / product if y < 0 else product


def _gather(x: Array, places: Array, *, dimension_numbers: Any, **_: Any) -> Array:
    return np.take(x, places[..., 0], dimension_numbers.start_index_map[0], mode="clip")


def _takes_along_one_axis(equation: JaxprEqn) -> bool:
    """Whether a gather is `numpy.take`, of places that cannot lie outside."""
    numbers, sizes = equation.params["dimension_numbers"], equation.params["slice_sizes"]
    shape, places = (atom.aval.shape for atom in equation.invars)  # type: ignore[attr-defined]
    axis, added = numbers.start_index_map[0], len(places) - 1
    others = tuple(k if k < axis else k + added - 1 for k in range(len(shape)) if k != axis)
    return (
        tuple(numbers) == (others, (axis,), (axis,), (), ())
        and tuple(sizes) == (*shape[:axis], 1, *shape[axis + 1 :])
        and equation.params["mode"] in (GatherScatterMode.CLIP, GatherScatterMode.PROMISE_IN_BOUNDS)
    )


def _split(x: Array, *, sizes: Sequence[int], axis: int) -> list[Array]:
    return np.split(x, np.cumsum(sizes)[:-1], axis)


ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "acos": np.arccos,
    "add": np.add,
    "add_any": np.add,
    "and": np.bitwise_and,
    "asin": np.arcsin,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "convert_element_type": np.asarray,  # every result is given its type afterwards
    "copy": np.asarray,
    "cos": np.cos,
    "cosh": np.cosh,
    "div": _divide,
    "eq": np.equal,
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "exp": np.exp,
    "expm1": np.expm1,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "log": np.log,
    "log1p": np.log1p,
    "logistic": scipy.special.expit,
    "lt": np.less,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "not": np.invert,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "or": np.bitwise_or,
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "select_n": _select_n,
    "sign": np.sign,
    "sin": np.sin,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "square": np.square,
    "stop_gradient": np.asarray,
    "sub": np.subtract,
    "tanh": np.tanh,
}

VIEWS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "dynamic_slice": _dynamic_slice,
    "optimization_barrier": lambda *arrays: arrays,
    "slice": _slice,
    "split": _split,
    "squeeze": lambda x, *, dimensions: x.squeeze(tuple(dimensions)),
    "transpose": lambda x, *, permutation: x.transpose(permutation),
    "unstack": lambda x, *, axis: np.unstack(x, axis=axis),
}
"""The primitives whose cost does not depend on the size of their arrays."""

WITH_PARAMETERS: dict[str, Callable[..., Any]] = {
    **VIEWS,
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "dot_general": _dot_general,
    "gather": _gather,
    "integer_pow": _integer_power,
    "iota": _iota,
    "pad": _pad,
    "reduce_max": _reduction(np.max),
    "reduce_min": _reduction(np.min),
    "reduce_prod": _reduction(np.prod),
    "reduce_sum": _reduction(np.sum),
    "reshape": _reshape,
    "stack": lambda *arrays, axis: np.stack(arrays, axis),
    "tile": lambda x, *, reps: np.tile(x, reps),
}


def is_plain(array_type: Any) -> bool:
    """Whether an array of this type holds ordinary real numbers or truth values."""
    return getattr(getattr(array_type, "dtype", None), "kind", "V") in "biuf"


def is_known(equation: JaxprEqn) -> bool:
    """Whether NumPy can do this equation, on arrays of ordinary numbers."""
    name = equation.primitive.name
    is_listed = name in ELEMENTWISE or name in WITH_PARAMETERS
    if not (is_listed and all(is_plain(atom.aval) for atom in equation.outvars)):
        return False
    inputs: list[Any] = [atom.aval for atom in equation.invars]
    if name in ("reduce_max", "reduce_min"):
        return inputs[0].size > 0
    if name == "dot_general":  # which may sum in a wider type
        return equation.outvars[0].aval.dtype == inputs[0].dtype  # type: ignore[attr-defined]
    if name == "convert_element_type":  # NumPy and XLA make other integers of a NaN
        return inputs[0].dtype.kind != "f" or np.dtype(equation.params["new_dtype"]).kind in "fb"
    return name != "gather" or _takes_along_one_axis(equation)
