"""Operators in another framework's code, which JAX cannot trace.

Such code is run on the host, for given derivatives of the fields at each point. A linear operator
is tabulated once, and any other is called back.
"""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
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
_BYTES_OF_A_PIECE, _MOST_PIECES = 90_000, 16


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

    def residuals(
        self, keys: np.ndarray, values: np.ndarray, unknowns: Mapping[str, float], /
    ) -> Float[np.ndarray, "points equations"]:
        """The residuals alone, which may be quicker than the whole `tangent`."""
        return self.tangent(keys, values, unknowns).residuals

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


def _on_host(
    function: Callable[..., Sequence[np.ndarray]],
    numbers: int,
    names: tuple[str, ...],
    *given: Array,
) -> Array:
    """So many `numbers` that a method of `Foreign` gives at one point, for (x, values, unknowns).

    Numbers travel as their bits, since the host's thread may have JAX set to float32.
    """
    dtype, shape = given[1].dtype, given[1].shape
    cuts = np.cumsum([part.size for part in given[:2]])

    def host(bits: Any) -> np.ndarray:
        table = np.ascontiguousarray(bits).view(dtype).reshape(len(bits), -1)
        x, values, known = np.split(table.astype(np.float64), cuts, axis=1)
        unknowns = dict(zip(names, known[0].tolist(), strict=True))
        found = function(x, values.reshape(-1, *shape), unknowns)
        flat = np.hstack([part.reshape(len(x), -1) for part in found])
        return np.ascontiguousarray(flat, dtype).view(np.uint16).reshape(len(x), numbers, -1)

    bits = jax.lax.bitcast_convert_type(jnp.concatenate([a.ravel() for a in given]), np.uint16)
    return jax.lax.bitcast_convert_type(_chunked_callback(host, numbers)(bits[None])[0], dtype)


def _chunked_callback(host: Callable[[Any], np.ndarray], numbers: int) -> Callable[[Array], Array]:
    """Wrap `host` as a callback that takes many rows at a time, also under `vmap`.

    They travel in small pieces. JAX copies a large argument of a callback on its own threads, which
    may all be waiting for it.
    """

    def joined(*pieces: Any) -> np.ndarray:
        return host(np.concatenate(pieces))

    @jax.custom_batching.custom_vmap
    def at_all(bits: Array) -> Array:
        needed = math.ceil(len(bits) / max(_BYTES_OF_A_PIECE // (2 * bits[0].size), 1))
        calls = math.ceil(needed / _MOST_PIECES)
        pieces = math.ceil(needed / calls)
        size = math.ceil(len(bits) / calls / pieces)
        chunks = np.resize(np.arange(len(bits)), (calls, pieces, size))
        shape = jax.ShapeDtypeStruct((pieces * size, numbers, bits.shape[-1]), np.uint16)
        found = jax.lax.map(lambda some: jax.pure_callback(joined, shape, *some), bits[chunks])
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
    return _on_host(
        lambda *at: [operator.residuals(*at)], operator.equations, names, x, values, known
    )


@_residuals.defjvp
def _residuals_jvp(
    operator: Foreign, names: tuple[str, ...], at: Any, by: Any
) -> tuple[Array, Array]:
    count = operator.equations
    ends = count * np.cumsum([1, at[1].size, len(names)])
    found = _on_host(operator.tangent, int(ends[-1]), names, *at)
    residuals, slopes, by_unknown = jnp.split(found, ends[:2])
    in_fields = (slopes.reshape(count, -1) * by[1].ravel()).sum(axis=1)
    return residuals, in_fields + by_unknown.reshape(count, len(names)) @ by[2]
