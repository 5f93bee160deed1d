"""A loss that is stated as the user's own functions of the parameters and the points.

Such a function never shows the fields, but it moves with them: along any change of the parameters,
ṙ = Σ c_α D^α u̇ at each point. A few random changes therefore give the operator's coefficients c.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from pinntk.errors import InputError, cause_of, located, suggestion
from pinntk.interop.weights import terms_in_use
from pinntk.networks.adapters import libraries
from pinntk.networks.adapters.arguments import required
from pinntk.networks.model import Model, as_model
from pinntk.operators import indices as multi
from pinntk.operators.derivatives import derivatives
from pinntk.operators.foreign import Foreign, Tangent
from pinntk.problem.problem import as_points
from pinntk.study.coordinates import listed_domain
from pinntk.study.load import load_study
from pinntk.study.schema import Study
from pinntk.util.precision import float_type

_MOST_ORDER = 4
_CHUNK = 509  # points, a number that no array in a closure is likely to fit by chance


@dataclasses.dataclass(frozen=True)
class Residuals:
    """A loss that is stated by your own residual functions, in place of a study.

    The loss is the sum over the terms of weight · mean(r²).

    Args:
        terms: a JAX function for each term, `r(params, x)` or `r(params, t, x, …)`, of one point or
            of a batch. `params` are those of `model=(apply, params)`, or else the NNX or Equinox
            module itself. A term may use the model only at its own point.
        points: each term's points, as [count, coordinates] in the order of `domain`.
        domain: the interval of each coordinate.
        fields: the names of the model's outputs.
        weights: the weights of the terms, which are 1 by default.
        training: the `[training]` table of a study.
        parameters: the coordinates that are neither space nor time, such as a viscosity.

    Example:
        >>> def line(slope, x):
        ...     return slope * x
        >>> loss = pinntk.Residuals(
        ...     terms={"fit": lambda slope, x: line(slope, x) - 2 * x},
        ...     points={"fit": [0.25, 0.5, 1.0]},
        ...     domain={"x": (0, 1)},
        ... )
        >>> pinntk.diagnose(loss, (line, 2.0))["training"]["loss"]
        {'fit': [0.0]}
    """

    terms: Mapping[str, Callable[..., Any]]
    points: Mapping[str, Any]
    domain: Mapping[str, tuple[float, float]]
    fields: tuple[str, ...] = ("u",)
    weights: Mapping[str, float] = dataclasses.field(default_factory=dict)
    training: Mapping[str, Any] = dataclasses.field(default_factory=lambda: {"optimizer": "adam"})
    parameters: tuple[str, ...] = ()

    def study(self, model: Any, points: Mapping[str, Any] | None = None) -> Study:
        """The study whose terms are these functions, linearised about `model`."""
        with located("domain"):
            domain = listed_domain(self.domain)
        network, terms = as_model(model, domain, len(self.fields)), {}
        given = {**self.points, **(points or {})}
        if lacking := set(self.terms) ^ set(given):
            raise InputError(f"points: {min(lacking)!r} needs both a function and its points")
        for name in self.weights:
            if name not in self.terms:
                raise InputError(
                    f"weights: there is no term {name!r}{suggestion(name, self.terms)}"
                )
        with located("weights"):
            in_use = terms_in_use(dict.fromkeys(self.terms, 1.0) | dict(self.weights))
        low, high = np.array(list(domain.values()), float).T
        for name in in_use:
            function = self.terms[name]
            with located(f"terms.{name}"):
                own = as_points(given[name], tuple(domain))
                rounded = np.isclose(own, np.clip(own, low, high), rtol=1e-6, atol=1e-9)
                own = np.where(rounded, np.clip(own, low, high), own)
                equation = _Linearised(_Call.of(function, model, network, own), network, own)
            terms[name] = {"equation": equation, "points": own, "weight": self.weights.get(name, 1)}
        stated = {"domain": domain, "fields": self.fields, "training": self.training}
        return load_study(stated | {"parameters": self.parameters, "terms": terms})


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
