"""Residuals as functions of the fields' derivatives at one point.

Formulas and JAX functions both end here, as a `rule` and the per-point `data` that it reads.
Whatever does not involve a field or an unknown is data, so changing it never recompiles.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import sympy
from jaxtyping import Array, ArrayLike, Float

from pinntk.errors import InputError
from pinntk.operators import calculus, long_sums
from pinntk.operators import indices as multi
from pinntk.operators.expressions import Switch, evaluate, size, symbols_of
from pinntk.operators.formulas import Scope
from pinntk.operators.interpolation import Tabulated
from pinntk.util.devices import placed
from pinntk.util.programs.choice import cheaply
from pinntk.util.pytrees import pytree, static

Unknowns = Mapping[str, Array]
Columns = Mapping[str, Float[np.ndarray, " points"]]
Rule = Callable[[Any, Float[Array, "fields indices"], Unknowns], Float[Array, " equations"]]
Coefficients = dict[tuple[int, int, int], Array]  # by equation, field and place among the indices

_VALUES_AT_ONCE = 20_000_000


@pytree
@dataclasses.dataclass(frozen=True)
class Pointwise:
    """A term's residuals at its points, as a function of the fields' derivatives there.

    Those at point i are rule(data[i], D, unknowns), where D[f, α] = D^α u_f at that point. An
    entry of `unknowns` may also have a value for each point, as an integral in the rule has.
    """

    data: Any
    rule: Rule = static()
    indices: multi.Indices = static()
    fields: int = static()
    equations: int = static()

    @property
    def linear(self) -> bool:
        """Whether the residuals are affine in the fields and free of unknowns."""
        return self.rule is affine_rule

    def __call__(
        self, values: Float[Array, "points fields indices"], unknowns: Unknowns
    ) -> Float[Array, "points equations"]:
        return jax.vmap(self.rule, (0, 0, _axes_of(unknowns)))(self.data, values, unknowns)

    def tangent(
        self, values: Float[ArrayLike, "points fields indices"], unknowns: Unknowns
    ) -> tuple[Array, Float[Array, "points equations fields indices"], Unknowns]:
        """The residuals, and their derivatives in `values` and in each unknown, from one pass."""
        return cheaply(_tangent, self, values, unknowns)

    def linear_part(self, unknowns: Unknowns) -> Coefficients:
        """The coefficients at each point of the derivatives that nonlinear residuals are affine in.

        In u_t + u u_x = ν u_xx, these are 1 for u_t and −ν for u_xx. A multi-index is listed for
        every equation and field that reads it, or for none. Only a formula's are found.
        """
        if not jax.tree.leaves(self.data):  # a function's rule may have none
            return {}
        return jax.vmap(lambda data: _linear_part(self.rule, data, unknowns))(self.data)


def _axes_of(unknowns: Unknowns) -> dict[str, int | None] | None:
    axes = {name: 0 if np.ndim(value) else None for name, value in unknowns.items()}
    return axes if 0 in axes.values() else None


@jax.jit
def _tangent(rule: Pointwise, values: Array, unknowns: Unknowns) -> tuple[Array, Array, Unknowns]:
    def twice(*at: Any) -> tuple[Array, Array]:
        residuals = rule.rule(*at)
        return residuals, residuals

    with_slopes = jax.vmap(jax.jacrev(twice, (1, 2), has_aux=True), (0, 0, _axes_of(unknowns)))
    slopes, residuals = with_slopes(rule.data, values, unknowns)
    return residuals, *slopes


def _linear_part(rule: Any, data: Any, unknowns: Unknowns) -> Coefficients:
    return rule.linear_part(data, unknowns) if hasattr(rule, "linear_part") else {}


def affine_rule(data: tuple[Array, Array], values: Array, unknowns: Unknowns) -> Array:
    """The residual of a linear term: Σ coefficients · values + offsets."""
    coefficients, offsets = data
    return (coefficients * values).sum(axis=(1, 2)) + offsets


def affine(coefficients: Any, offsets: Any, indices: multi.Indices) -> Pointwise:
    """Linear residuals with `coefficients` [points, equations, fields, indices] and `offsets`."""
    _, equations, fields, _ = coefficients.shape
    data = placed(coefficients), placed(offsets)
    return Pointwise(data, affine_rule, indices, fields, equations)


@dataclasses.dataclass(frozen=True)
class _ShiftedRule:
    inner: Rule

    def __call__(self, data: Any, values: Array, unknowns: Unknowns) -> Array:
        return self.inner(data[0], values, unknowns) - data[1]

    def linear_part(self, data: Any, unknowns: Unknowns) -> Coefficients:
        return _linear_part(self.inner, data[0], unknowns)


def minus(rule: Pointwise, right: Float[np.ndarray, "points equations"]) -> Pointwise:
    """Subtract from the residuals `rule` a right side that is known at each point."""
    if rule.linear:
        return affine(rule.data[0], np.asarray(rule.data[1]) - right, rule.indices)
    data = rule.data, placed(right)
    return dataclasses.replace(rule, data=data, rule=_ShiftedRule(rule.rule))


def divided(rule: Pointwise, sizes: Float[np.ndarray, " equations"]) -> Pointwise:
    """Divide each equation of the linear `rule` by its own size."""
    coefficients, offsets = map(np.asarray, rule.data)
    return affine(coefficients / sizes[:, None, None], offsets / sizes, rule.indices)


@dataclasses.dataclass(frozen=True)
class _ScaledRule:
    inner: Rule

    def __call__(self, data: Any, values: Array, unknowns: Unknowns) -> Array:
        return self.inner(data[0], values * data[1], unknowns)

    def linear_part(self, data: Any, unknowns: Unknowns) -> Coefficients:
        inner = _linear_part(self.inner, data[0], unknowns)
        return {key: coefficient * data[1][key[2]] for key, coefficient in inner.items()}


def scaled(rule: Pointwise, factors: Float[Any, " indices"]) -> Pointwise:
    """Multiply each derivative that `rule` reads by its own factor. It works under `jit`."""
    xp: Any = np if isinstance(factors, np.ndarray) else jnp  # NumPy compiles nothing
    if rule.linear:
        coefficients = placed(xp.asarray(rule.data[0]) * factors)
        return dataclasses.replace(rule, data=(coefficients, rule.data[1]))
    count = len(jax.tree.leaves(rule.data)[0])
    data = rule.data, placed(xp.tile(factors, (count, 1)))
    return dataclasses.replace(rule, data=data, rule=_ScaledRule(rule.rule))


@dataclasses.dataclass(frozen=True)
class _SymbolicRule:
    expressions: tuple[sympy.Expr, ...]
    data: tuple[sympy.Symbol, ...]
    places: tuple[tuple[sympy.Symbol, int, int], ...]

    def __call__(self, data: Array, values: Array, unknowns: Unknowns) -> Array:
        named = {(field, index): symbol for symbol, field, index in self.places}
        of_values = (named.get(at, sympy.Symbol(f"unused {at}")) for at in np.ndindex(values.shape))
        parts = {self.data: data, tuple(of_values): values.ravel()}
        parts |= {(sympy.Symbol(name),): jnp.reshape(k, 1) for name, k in unknowns.items()}
        return jnp.stack(long_sums.evaluated(self.expressions, parts))

    def linear_part(self, data: Array, unknowns: Unknowns) -> Coefficients:
        parts = {self.data: data}
        parts |= {(sympy.Symbol(name),): jnp.reshape(k, 1) for name, k in unknowns.items()}
        formulas = self._linear_formulas
        values = long_sums.evaluated(list(formulas.values()), parts)
        return {key: jnp.asarray(v, data.dtype) for key, v in zip(formulas, values, strict=True)}

    @functools.cached_property
    def _linear_formulas(self) -> dict[tuple[int, int, int], sympy.Expr]:
        variables = frozenset(symbol for symbol, _, _ in self.places)
        found = {
            (equation, field, place): calculus.coefficient(expression, symbol, variables)
            for equation, expression in enumerate(self.expressions)
            for symbol, field, place in self.places
            if symbol in symbols_of(expression)
        }
        nonlinear = {place for (_, _, place), formula in found.items() if formula is None}
        return {key: formula for key, formula in found.items() if key[2] not in nonlinear}


def tabulate(
    scope: Scope,
    expressions: list[sympy.Expr],
    points: Float[np.ndarray, "points dim"],
    normals: Float[np.ndarray, "points dim"] | None = None,
    columns: Columns | None = None,
    state: Mapping[sympy.Symbol, Float[np.ndarray, " points"]] | None = None,
) -> Float[np.ndarray, "points expressions"]:
    """Evaluate expressions at `points` in float64. `state` gives any fields and unknowns."""
    symbols = set().union(*map(symbols_of, expressions))
    known = dict(zip(scope.coordinates.values(), points.T, strict=True)) | dict(state or {})
    if symbols & set(scope.normals):
        if normals is None:
            raise InputError(
                'dn(...) needs a face for each point; say which with on = "x = 0" or a shape\'s '
                "name, or give your own points their `normals`. The same holds for nx and normal"
            )
        known |= dict(zip(scope.normals, normals.T, strict=True))
    for symbol in symbols & set(scope.columns):
        name = scope.columns[symbol]
        if name not in (columns or {}):
            if name in scope.normal_names and normals is not None:  # another term's column
                known[symbol] = normals[:, scope.normals.index(scope.normal_names[name])]
                continue
            raise InputError(
                f"unknown name {name!r}; a column can be used only by the term whose points have it"
            )
        known[symbol] = (columns or {})[name]
    table = np.zeros((len(points), len(expressions)))
    for column, expression in enumerate(expressions):
        batch = max(_VALUES_AT_ONCE // size(expression), 1024)  # every part's values are kept
        for start in range(0, len(points), batch):
            some = {s: known[s][start : start + batch] for s in symbols_of(expression)}
            table[start : start + batch, column] = evaluate(expression, some)
        undefined = np.isnan(table[:, column])
        if undefined.any():
            for part in sorted(expression.atoms(Tabulated), key=str):
                where = np.column_stack([known[x][undefined] for x in part.args])
                part.interpolant.require_reach(where)
    return table


def from_expressions(
    scope: Scope,
    expressions: list[sympy.Expr],
    points: Float[np.ndarray, "points dim"],
    normals: Float[np.ndarray, "points dim"] | None = None,
    columns: Columns | None = None,
    known: Mapping[sympy.Symbol, Float[np.ndarray, " points"]] | None = None,
    at_least: multi.Indices = (),
) -> Pointwise:
    """The residuals that SymPy `expressions` define at `points`, tabulated if they are linear.

    `known` has the values of further symbols. The rule takes any other integral or jump among its
    unknowns, and reads `at_least` these derivatives.
    """
    at_points = functools.partial(
        tabulate, scope, points=points, normals=normals, columns=columns, state=known
    )
    symbols = set().union(*map(symbols_of, expressions))
    used = {s: scope.field_symbols[s] for s in sorted(symbols & set(scope.field_symbols), key=str)}
    indices = multi.ordered([*at_least, *(index for _, index in used.values())])
    indices = indices or ((0,) * points.shape[1],)
    position = {index: place for place, index in enumerate(indices)}
    places = tuple((s, field, position[index]) for s, (field, index) in used.items())
    others = {*scope.unknowns.values(), *scope.summed} - set(known or ())
    variables = {*used, *others}
    slopes = [calculus.slopes(e, used) for e in expressions]
    if symbols & others or not is_affine(variables, expressions, slopes):
        data: list[sympy.Expr] = []
        skeletons = tuple(_skeleton(e, variables, data) for e in expressions)
        rule = _SymbolicRule(skeletons, tuple(map(_slot, range(len(data)))), places)
        values = placed(at_points(data))
        return Pointwise(values, rule, indices, len(scope.fields), len(expressions))

    coefficients = np.zeros((len(points), len(expressions), len(scope.fields), len(indices)))
    for equation, row in enumerate(slopes):
        table = at_points(list(row.values()))
        for column, (field, index) in enumerate(map(used.__getitem__, row)):
            coefficients[:, equation, field, position[index]] = table[:, column]
    at_zero = [e.xreplace(dict.fromkeys(used, sympy.S.Zero)) for e in expressions]
    return affine(coefficients, at_points(at_zero), indices)


def is_affine(
    variables: set[sympy.Symbol], expressions: list[sympy.Expr], slopes: list[dict[Any, sympy.Expr]]
) -> bool:
    """Whether `expressions`, which have these `slopes`, are affine in the `variables`."""
    # A step in a field has slope 0, so the slopes alone would call it affine.
    switches = (s for e in expressions for s in e.atoms(Switch))
    rates = (slope for row in slopes for slope in row.values())
    return not any(symbols_of(e) & variables for e in (*switches, *rates))


def _slot(number: int) -> sympy.Symbol:
    return sympy.Symbol(f"slot {number}")


def _skeleton(
    expression: sympy.Expr, variables: set[sympy.Symbol], data: list[sympy.Expr]
) -> sympy.Expr:
    """Move each largest part of `expression` without a `variables` symbol into `data`.

    What remains has a slot in the place of each, so it is the same for any coefficients.
    """
    if not symbols_of(expression) & variables:
        data.append(expression)
        return _slot(len(data) - 1)
    if expression.is_Atom:
        return expression
    if expression.is_Pow and expression.exp.is_Number:
        return _skeleton(expression.base, variables, data) ** expression.exp
    parts = list(expression.args)
    if expression.is_Add or expression.is_Mul:
        fixed = [part for part in parts if not symbols_of(part) & variables]
        # Always one factor or summand of data, so that 1·u and 2·u have the same skeleton.
        parts = [expression.func(*fixed), *(part for part in parts if symbols_of(part) & variables)]
    return expression.func(*(_skeleton(part, variables, data) for part in parts))
