"""Operators in another framework's code, which JAX cannot trace.

Such code is run on the host, for given derivatives of the fields at each point. A linear operator
is tabulated once, and any other is called back.
"""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.errors import InputError
from pinntk.operators.indices import Indices
from pinntk.operators.pointwise import Pointwise, Unknowns, affine, affine_rule
from pinntk.util.devices import placed

COUPLED_POINTS = (
    "a residual at one point depends on the other points, as a mean, a sum or a slice over them "
    "does, or it is random. Such a term is not supported"
)
_BYTES_AT_ONCE = 90_000


class Tangent(NamedTuple):
    """An equation's residuals, and their slopes in the fields and in the unknowns (sorted)."""

    residuals: Float[np.ndarray, "points equations"]
    slopes: Float[np.ndarray, "points equations fields indices"]
    by_unknown: Float[np.ndarray, "points equations unknowns"]


class Foreign(abc.ABC):
    """A loss term's equation, written in another framework such as PyTorch.

    If it is `local`, only its linearisation around the present network is known.
    """

    indices: Indices
    fields: int
    equations: int
    linear: bool
    local = False

    def __call__(self, *_: Any) -> Any:
        raise InputError("it is another framework's code, which JAX cannot call")

    @abc.abstractmethod
    def tangent(
        self, keys: np.ndarray, values: np.ndarray, unknowns: Mapping[str, float], /
    ) -> Tangent:
        """Linearise the equation at the fields' derivatives `values` [points, fields, indices]."""

    def keys(self, points: np.ndarray) -> np.ndarray:
        """What `tangent` is told of each point. That is its coordinates, unless it has data too."""
        return points

    def about(self, model: Any) -> "Foreign":
        """The equation as it is known near another state of the network, if it is `local`."""
        return self

    def at(self, points: np.ndarray, unknowns: Unknowns) -> Pointwise:
        """The equation's residuals at `points`, in a form that JAX can trace."""
        keys = self.keys(points)
        if not (self.linear or self.local):
            return Pointwise(placed(keys), _Callback(self), *self._shape)
        zero = np.zeros((len(points), self.fields, len(self.indices)))
        offsets, slopes, _ = self.tangent(keys, zero, {k: float(v) for k, v in unknowns.items()})
        found = affine(slopes, offsets, self.indices)
        return found if self.linear else dataclasses.replace(found, rule=_first_order)

    @property
    def _shape(self) -> tuple[Indices, int, int]:
        return self.indices, self.fields, self.equations


class OnHost:
    """An exact solution that is one column of a NumPy function of many points."""

    def __init__(self, function: Callable[[np.ndarray], Any], column: int) -> None:
        self.function = function
        self.column = column
        self.__qualname__ = "solution"

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.reshape(self.function(points), (len(points), -1))[:, self.column]


def _first_order(data: tuple[Array, Array], values: Array, unknowns: Unknowns) -> Array:
    """Evaluate a `local` equation. It is not `affine_rule` itself, which marks a linear term."""
    return affine_rule(data, values, unknowns)


@dataclasses.dataclass(frozen=True)
class _Callback:
    operator: Foreign

    def __call__(self, x: Array, values: Array, unknowns: Unknowns) -> Array:
        names = tuple(sorted(unknowns))
        known = jnp.array([unknowns[name] for name in names], values.dtype)
        return _residuals(self.operator, names, x, values, known)


def _tangent_on_host(operator: Foreign, names: tuple[str, ...], *given: Array) -> list[Array]:
    """The operator's `Tangent` at one point, computed on the host, for (x, values, unknowns).

    Numbers travel as their bits, since the host's thread may have JAX set to float32.
    """
    dtype = given[1].dtype
    fields, indices = given[1].shape
    count = operator.equations
    cuts = np.cumsum([part.size for part in given[:2]])
    ends = count * np.cumsum([1, fields * indices, len(names)])

    def host(bits: Any) -> np.ndarray:
        table = np.ascontiguousarray(bits).view(dtype).reshape(len(bits), -1)
        x, values, known = np.split(table.astype(np.float64), cuts, axis=1)
        unknowns = dict(zip(names, known[0].tolist(), strict=True))
        found = operator.tangent(x, values.reshape(-1, fields, indices), unknowns)
        flat = np.hstack([part.reshape(len(x), -1) for part in found]).astype(dtype)
        return flat.view(np.uint16).reshape(len(x), ends[-1], -1)

    bits = jax.lax.bitcast_convert_type(jnp.concatenate([a.ravel() for a in given]), np.uint16)
    found = _chunked_callback(host, int(ends[-1]))(bits[None])[0]
    parts = jnp.split(jax.lax.bitcast_convert_type(found, dtype), ends[:2])
    return [parts[0], parts[1].reshape(count, fields, indices), parts[2].reshape(count, len(names))]


def _chunked_callback(host: Callable[[Any], np.ndarray], numbers: int) -> Callable[[Array], Array]:
    """Wrap `host` as a callback that takes a few rows at a time, also under `vmap`.

    JAX copies a large argument of a callback on its own threads, which may all be waiting for it.
    """

    @jax.custom_batching.custom_vmap
    def at_all(bits: Array) -> Array:
        count = math.ceil(len(bits) / max(_BYTES_AT_ONCE // (2 * bits[0].size), 1))
        size = math.ceil(len(bits) / count)
        chunks = np.resize(np.arange(len(bits)), (count, size))
        shape = jax.ShapeDtypeStruct((size, numbers, bits.shape[-1]), np.uint16)
        found = jax.lax.map(lambda some: jax.pure_callback(host, shape, some), bits[chunks])
        return found.reshape(-1, *shape.shape[1:])[: len(bits)]  # type: ignore[no-any-return]

    @at_all.def_vmap
    def merged(count: int, batched: Any, bits: Array) -> tuple[Array, bool]:
        found = at_all(bits.reshape(-1, *bits.shape[2:]))
        return found.reshape(count, -1, *found.shape[1:]), True

    return at_all


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _residuals(
    operator: Foreign, names: tuple[str, ...], x: Array, values: Array, known: Array
) -> Array:
    return _tangent_on_host(operator, names, x, values, known)[0]


@_residuals.defjvp
def _residuals_jvp(
    operator: Foreign, names: tuple[str, ...], at: Any, by: Any
) -> tuple[Array, Array]:
    residuals, slopes, by_unknown = _tangent_on_host(operator, names, *at)
    return residuals, (slopes * by[1]).sum(axis=(1, 2)) + by_unknown @ by[2]
