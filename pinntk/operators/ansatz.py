"""Hard constraints u = A(x) + B(x) · net, which a network meets whatever its parameters.

A residual of u becomes one of the network by Leibniz's rule:
D^α u = D^α A + Σ_{β ≤ α} binom(α, β) · D^(α−β) B · D^β net.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import sympy
from jaxtyping import Array, Float

from pinntk.errors import InputError, located
from pinntk.operators import indices as multi
from pinntk.operators.calculus import differentiate
from pinntk.operators.derivatives import derivatives
from pinntk.operators.expressions import Switch, evaluate
from pinntk.operators.formulas import Scope
from pinntk.operators.pointwise import Pointwise, Rule, Unknowns, affine, tabulate
from pinntk.util.devices import placed

NET = sympy.Symbol("net")


@dataclasses.dataclass(frozen=True)
class _ConstrainedRule:
    inner: Rule

    def __call__(self, data: Any, values: Array, unknowns: Unknowns) -> Array:
        inner, offset, mix = data
        return self.inner(inner, offset + (mix * values[:, None]).sum(axis=2), unknowns)


def constrained(
    rule: Pointwise,
    ansatz: Mapping[str, Any],
    scope: Scope,
    points: Float[np.ndarray, "points dim"],
) -> Pointwise:
    """Rewrite the residuals `rule` in terms of the network's derivatives, under `ansatz`."""
    keys = multi.lower_set(rule.indices)
    a, b = _parts(ansatz, scope, points, keys)
    offset = a[..., [keys.index(alpha) for alpha in rule.indices]]
    places, binomials = multi.leibniz_table(rule.indices)
    mix = b[..., places] * binomials  # D^α u = offset[α] + Σ mix[α, β] · D^β net
    if not rule.linear:
        data = rule.data, placed(offset), placed(mix)
        return Pointwise(data, _ConstrainedRule(rule.rule), keys, rule.fields, rule.equations)
    slopes, constant = map(np.asarray, rule.data)
    constant = constant + np.einsum("nefa,nfa->ne", slopes, offset)
    return affine(np.einsum("nefa,nfab->nefb", slopes, mix), constant, keys)


def gains(ansatz: Mapping[str, Any], scope: Scope, points: np.ndarray) -> Array:
    """The factor B that multiplies the network at each point, as [points, fields]."""
    return placed(_parts(ansatz, scope, points, ((0,) * points.shape[1],))[1, :, :, 0])


def _parts(
    ansatz: Mapping[str, Any], scope: Scope, points: np.ndarray, keys: multi.Indices
) -> Float[np.ndarray, "2 points fields keys"]:
    """The derivatives `keys` of A and of B. A field with no ansatz has A = 0 and B = 1."""
    parts = np.zeros((2, len(points), len(scope.fields), len(keys)))
    parts[1, :, :, 0] = 1
    for name, given in ansatz.items():
        with located(f"ansatz.{name}"):
            parts[:, :, scope.fields.index(name)] = (
                _parts_of_function(given, points, keys)
                if callable(given)
                else _parts_of_formula(given, scope, points, keys)
            )
    return parts


def as_function(ansatz: Mapping[str, Any], scope: Scope) -> Callable[[Array, Array], Array]:
    """The ansatz as a JAX function from a point and the network's outputs there to the fields."""

    def field(given: Any, x: Array, net: Array) -> Array:
        if callable(given):
            return jnp.reshape(given(x, net), ())
        known = dict(zip(scope.coordinates.values(), x, strict=True)) | {NET: net}
        return evaluate(scope.scalar_with(given, "net", NET), known, jnp, jax.scipy.special)

    def fields(x: Array, outputs: Array) -> Array:
        pairs = zip(scope.fields, outputs, strict=True)
        return jnp.stack([field(ansatz[f], x, net) if f in ansatz else net for f, net in pairs])

    return fields


_WRONG_FORM = "it must have the form A + B*net, with A and B depending on the coordinates only"


def _parts_of_formula(
    formula: Any, scope: Scope, points: np.ndarray, keys: multi.Indices
) -> list[Any]:
    whole = scope.scalar_with(formula, "net", NET)
    parts = whole.xreplace({NET: sympy.S.Zero}), differentiate(whole, {NET: sympy.S.One})
    stray = set().union(*(part.free_symbols for part in parts)) - set(scope.coordinates.values())
    if stray or parts[1] == 0 or any(switch.has(NET) for switch in whole.atoms(Switch)):
        raise InputError(_WRONG_FORM)
    derived = ([scope.derivative(part, multi.to_axes(key)) for key in keys] for part in parts)
    return [tabulate(scope, expressions, points) for expressions in derived]


def _parts_of_function(
    function: Callable[..., Any], points: np.ndarray, keys: multi.Indices
) -> list[Any]:
    def at_trials(x: Array) -> Array:
        return jnp.stack([jnp.reshape(function(x, jnp.asarray(n)), ()) for n in (0.0, 1.0, -3.0)])

    # Two values of net give A and B, and the third checks that the function is affine in net.
    table = jax.jit(jax.vmap(lambda x: derivatives(at_trials, x, keys)))(placed(points))
    zero, one, other = np.moveaxis(np.asarray(table), -1, 0)
    if np.abs(other - (4 * zero - 3 * one)).max() > 1e-4 * np.abs(table).max():
        raise InputError(_WRONG_FORM)
    return [zero, one - zero]
