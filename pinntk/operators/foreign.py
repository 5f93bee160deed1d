"""Operators in another framework's code, which JAX cannot trace.

Such code is run on the host, for given derivatives of the fields at each point. A linear operator
is tabulated once, and any other is called back.
"""

import abc
import dataclasses
import functools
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

_BYTES_AT_ONCE = 90_000


class Tangent(NamedTuple):
    """The unknowns are in the order of their names."""

    residuals: Float[np.ndarray, "points equations"]
    slopes: Float[np.ndarray, "points equations fields indices"]
    by_unknown: Float[np.ndarray, "points equations unknowns"]


class Foreign(abc.ABC):
    """The equation of a term. One that is `local` holds only near the network as it stands."""

    indices: Indices
    fields: int
    equations: int
    linear: bool
    local = False

    def __call__(self, *_: Any) -> Any:
        raise InputError("it is another framework's code, which JAX cannot call")

    @abc.abstractmethod
    def tangent(
        self, points: np.ndarray, values: np.ndarray, unknowns: Mapping[str, float]
    ) -> Tangent:
        """`values` are the fields' derivatives, as [points, fields, indices]."""

    def at(self, points: np.ndarray, unknowns: Unknowns) -> Pointwise:
        if not (self.linear or self.local):
            return Pointwise(placed(points), _Callback(self), *self._shape)
        zero = np.zeros((len(points), self.fields, len(self.indices)))
        offsets, slopes, _ = self.tangent(points, zero, {k: float(v) for k, v in unknowns.items()})
        found = affine(slopes, offsets, self.indices)
        return found if self.linear else dataclasses.replace(found, rule=_first_order)

    @property
    def _shape(self) -> tuple[Indices, int, int]:
        return self.indices, self.fields, self.equations


class OnHost:
    """One column of a NumPy function of many points, as an exact solution."""

    def __init__(self, function: Callable[[np.ndarray], Any], column: int) -> None:
        self.function, self.column, self.__qualname__ = function, column, "solution"

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.reshape(self.function(points), (len(points), -1))[:, self.column]


def _first_order(data: tuple[Array, Array], values: Array, unknowns: Unknowns) -> Array:
    """The rule of a linear term, under another name so that no one takes it for one."""
    return affine_rule(data, values, unknowns)


@dataclasses.dataclass(frozen=True)
class _Callback:
    operator: Foreign

    def __call__(self, x: Array, values: Array, unknowns: Unknowns) -> Array:
        names = tuple(sorted(unknowns))
        known = jnp.array([unknowns[name] for name in names], values.dtype)
        return _residuals(self.operator, names, x, values, known)


def _called(operator: Foreign, names: tuple[str, ...], *given: Array) -> list[Array]:
    """Numbers travel as their bits, since the host's thread may have JAX set to float32."""
    dtype, (fields, indices), count = given[1].dtype, given[1].shape, operator.equations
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
    found = _by_rows(host, int(ends[-1]))(bits[None])[0]
    parts = jnp.split(jax.lax.bitcast_convert_type(found, dtype), ends[:2])
    return [parts[0], parts[1].reshape(count, fields, indices), parts[2].reshape(count, len(names))]


def _by_rows(host: Callable[[Any], np.ndarray], numbers: int) -> Callable[[Array], Array]:
    """`host` on any rows, also under `vmap`, a few at a time.

    JAX copies a large argument of a callback on its own threads, which may all be waiting for it.
    """

    @jax.custom_batching.custom_vmap
    def at_all(bits: Array) -> Array:
        size = min(max(_BYTES_AT_ONCE // (2 * bits[0].size), 1), len(bits))
        chunks = np.resize(np.arange(len(bits)), (-(-len(bits) // size), size))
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
    return _called(operator, names, x, values, known)[0]


@_residuals.defjvp
def _moved(operator: Foreign, names: tuple[str, ...], at: Any, by: Any) -> tuple[Array, Array]:
    residuals, slopes, by_unknown = _called(operator, names, *at)
    return residuals, (slopes * by[1]).sum(axis=(1, 2)) + by_unknown @ by[2]
