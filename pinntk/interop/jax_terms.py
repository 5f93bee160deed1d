"""A user's JAX function of the parameters and the points, as the equation of a term.

Such a function never shows the fields, but it moves with them: along any change of the parameters,
ṙ = Σ c_α D^α u̇ at each point. A few random changes therefore give the operator's coefficients c.
"""

import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from pinntk.errors import InputError, cause_of
from pinntk.networks.adapters import libraries
from pinntk.networks.adapters.arguments import required
from pinntk.networks.model import Model
from pinntk.operators import indices as multi
from pinntk.operators.derivatives import derivatives
from pinntk.operators.foreign import Foreign, Tangent
from pinntk.util.precision import float_type

_MOST_ORDER = 4
_CHUNK = 509  # points, a number that no array in a closure is likely to fit by chance


def equation_of(function: Any, given: Any, model: Model, points: np.ndarray) -> Foreign:
    """The equation that `function` states at `points`. `model` is the one that was `given`."""
    return _Linearised(_Call.of(function, given, model, points), model, points)


@dataclasses.dataclass(frozen=True)
class _Call:
    """A term as a function of the model and a batch, that gives [points, equations]."""

    function: Callable[..., Any]
    kind: str
    batched: bool

    @classmethod
    def of(cls, function: Any, given: Any, model: Model, points: np.ndarray) -> "_Call":
        """Finds by trial whether `function` takes one point or a batch."""
        if isinstance(given, nnx.Module):
            kind = "nnx"
        elif "equinox" in libraries(given):
            kind = "equinox"
        elif isinstance(given, tuple | list):
            kind = "variables" if isinstance(given[1], Mapping) and "params" in given[1] else "bare"
        else:
            raise InputError("give the model as (apply, params), or as an NNX or Equinox module")
        failures = []
        for batched in (False, True):
            try:
                call = cls(function, kind, batched)
                if jax.eval_shape(call, model, points).shape[1] < max(len(points), 8):
                    return call
                failures.append("it gives a table where one number for each point is due")
            except Exception as error:  # the user's code, so any kind
                failures.append(cause_of(error))
        raise InputError(f"it cannot be called on its points: {failures[-1]}")

    def __call__(self, model: Model, points: Array) -> Array:
        params = model.as_given(self.kind)

        def residual(x: Array) -> Any:
            apart = required(self.function) > 2
            found = self.function(params, *x.T) if apart else self.function(params, x)
            return jax.tree.leaves(found)

        parts = residual(points) if self.batched else jax.vmap(residual)(points)
        return jnp.hstack([jnp.reshape(part, (len(points), -1)) for part in parts])


class _Linearised(Foreign):
    """A user's residual function as an operator, whose coefficients are fitted about one model."""

    def __init__(self, call: _Call, model: Model, points: np.ndarray) -> None:
        self._call, self._model, self._own = call, model, points
        self.__qualname__ = getattr(call.function, "__name__", "function")
        for order in range(_MOST_ORDER + 1):
            self.indices = multi.up_to(order, points.shape[1])
            _, slopes, left = self._fitted(model, points)
            if left < np.finfo(float_type()).eps ** 0.45:
                break
        else:
            raise InputError(
                "it depends on the parameters other than through the model and its derivatives at "
                "its own point, as a periodic pair or a trained coefficient does; "
                "state it in a study"
            )
        random = np.random.default_rng(1)
        moved = jax.tree.map(
            lambda p: p + random.normal(0, 0.05, p.shape).astype(p.dtype), model.params
        )
        other = self._fitted(model.with_params(moved), points)[1]
        sizes, slack = np.abs(slopes).max(axis=(0, 1, 2)), np.finfo(float_type()).eps ** 0.35
        self.linear = bool(np.abs(other - slopes).max() <= slack * sizes.max())
        self.local, (self.equations, self.fields) = not self.linear, slopes.shape[1:3]
        self._noise = np.abs(slopes).max(axis=0) <= 1e-3 * slack * sizes.max()

    def about(self, model: Model) -> Foreign:
        moved = copy.copy(self)
        moved._model = model
        return moved

    def tangent(self, points: np.ndarray, values: np.ndarray, unknowns: Any) -> Tangent:
        chunks = np.resize(np.arange(len(points)), (-(-len(points) // _CHUNK), _CHUNK))
        own = np.array_equal(points, self._own)
        parts = [self._fitted(self._model, x)[:2] for x in ([points] if own else points[chunks])]
        offsets, slopes = (np.concatenate(each)[: len(points)] for each in zip(*parts, strict=True))
        slopes = np.where(self._noise, 0, slopes)
        residuals = offsets + np.einsum("pefi,pfi->pe", slopes, values)
        return Tangent(residuals, slopes, np.zeros((*residuals.shape, 0)))

    def _fitted(self, model: Model, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The operator's offsets and coefficients, and the share of the changes unexplained."""
        random, count = np.random.default_rng(0), 8 + 2 * len(self.indices) * _fields(model, points)
        changes = jax.tree.map(
            lambda p: random.standard_normal((count, *p.shape)).astype(p.dtype), model.params
        )
        try:
            found = jax.device_get(_moves(self._call, self.indices, model, points, changes))
        except Exception as error:  # as where it holds data for its own points
            raise InputError(f"it cannot be called on other points: {cause_of(error)}") from None
        (residuals, values), (moved, basis) = jax.tree.map(np.float64, found)
        table = np.moveaxis(basis, 0, 1).reshape(len(points), count, -1)
        norms = np.linalg.norm(table, axis=1, keepdims=True)
        norms = np.maximum(norms, 1e-10 * norms.max())
        moved = np.moveaxis(moved, 0, 1)
        weights = np.linalg.pinv(table / norms, 1e-11) @ moved / norms.mT
        left = np.linalg.norm(table @ weights - moved) / (np.linalg.norm(moved) or 1)
        slopes = weights.mT.reshape(*residuals.shape, *values.shape[1:])
        return residuals - np.einsum("pefi,pfi->pe", slopes, values), slopes, float(left)


def _fields(model: Model, points: np.ndarray) -> int:
    return int(jax.eval_shape(Model.__call__, model, points[0].astype(float_type())).size)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _moves(call: _Call, indices: multi.Indices, model: Model, points: Array, changes: Any) -> Any:
    """The residuals and the model's derivatives, with their slopes along each of the `changes`."""

    def both(params: Any) -> tuple[Array, Array]:
        now = model.with_params(params)
        return call(now, points), jax.vmap(lambda x: derivatives(now, x, indices).T)(points)

    return jax.vmap(lambda by: jax.jvp(both, (model.params,), (by,)), out_axes=(None, 0))(changes)
