"""Turns formulas that have integrals or jumps into a rule at the rows' points, and its sums."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence

import jax
import numpy as np
import sympy

from pinntk.errors import InputError
from pinntk.geometry.sampling import Points
from pinntk.operators import calculus, integrals, pointwise
from pinntk.operators import indices as multi
from pinntk.operators.expressions import symbols_of
from pinntk.operators.functions import require_finite
from pinntk.operators.integrals import Nodes, Sides
from pinntk.operators.jumps import steps_in
from pinntk.operators.pointwise import Pointwise
from pinntk.problem.node_sums import NodeSums
from pinntk.problem.nodes import Known, NodePlacer, beside
from pinntk.util.devices import placed

Constrain = Callable[[Pointwise, Points], Pointwise]  # applies the ansatz to a rule at its points


def summed_rule(
    residuals: list[sympy.Expr], placer: NodePlacer, constrain: Constrain
) -> tuple[Pointwise, tuple[NodeSums, ...]]:
    """The rule and the sums of `residuals`. The rule is linear only if the whole term is."""
    scope = placer.scope
    groups: dict[tuple[Nodes, bool], list[sympy.Symbol]] = defaultdict(list)
    for symbol, (nodes, summand) in scope.sums_in(residuals).items():
        groups[nodes, scope.is_live(summand)].append(symbol)
    known: Known = {}
    live = []
    for (nodes, is_live), symbols in groups.items():
        sums = _sums(nodes, symbols, placer, constrain)
        if is_live:
            live.append((symbols, sums))
        else:
            known |= dict(zip(symbols, at_zero(sums, len(placer.points)).T, strict=True))

    where = placer.points, placer.normals, placer.columns
    indices = multi.ordered(index for _, sums in live for index in sums.summands.indices)
    variables = {*scope.field_symbols, *(symbol for symbols, _ in live for symbol in symbols)}
    slopes = [calculus.slopes(residual, variables) for residual in residuals]
    has_unknowns = any(symbols_of(one) & set(scope.unknowns.values()) for one in residuals)
    is_linear = not has_unknowns and all(sums.summands.linear for _, sums in live)
    if not (is_linear and pointwise.is_affine(variables, residuals, slopes)):
        rule = pointwise.from_expressions(scope, residuals, *where, known, indices)
        return constrain(rule, placer.points), tuple(sums for _, sums in live)

    # The sums keep only their linear part, so that the rule's offsets are the whole right side.
    linear = []
    for symbols, sums in live:
        known |= dict(zip(symbols, at_zero(sums, len(placer.points)).T, strict=True))
        formulas = [row.get(symbol, sympy.S.Zero) for row in slopes for symbol in symbols]
        table = pointwise.tabulate(scope, formulas, *where, known)
        require_finite(table, placer.points, placer.region.box.names)
        linear.append(linear_part(sums, table.reshape(-1, len(residuals), len(symbols))))
    rule = pointwise.from_expressions(scope, residuals, *where, known, indices)
    return constrain(rule, placer.points), tuple(linear)


def _sums(
    kind: Nodes, symbols: Sequence[sympy.Symbol], placer: NodePlacer, constrain: Constrain
) -> NodeSums:
    """The sums that these `symbols` stand for, which are all over the same nodes."""
    scope, coordinates = placer.scope, list(placer.scope.coordinates.values())
    summands = [scope.summed[symbol].summand for symbol in symbols]
    nodes, weights, known = placer(kind, summands)
    if not weights.any(axis=1).all() and not getattr(kind, "limits", ()):
        place = placer.points[weights.any(axis=1).argmin()].tolist()
        raise InputError(f"the quadrature for the point {place} finds none of the region")
    if isinstance(kind, Sides):
        off = {x: beside(x) for x in coordinates}
        stepped = {step: step.xreplace(off) for step in steps_in(summands, scope)}
        summands = [summand.xreplace(stepped) for summand in summands]

    known |= {integrals.outer(x): placer.points[:, k, None] for k, x in enumerate(coordinates)}
    of_the_row = {*known, *scope.columns}
    varies = any(symbols_of(summand) & of_the_row for summand in summands)
    shape = len(placer.points) if varies else len(nodes), nodes.shape[1]

    def at_nodes(values: np.ndarray) -> np.ndarray:
        whole = np.broadcast_to(values[: shape[0]], (*shape, *values.shape[2:]))
        return whole.reshape(-1, *values.shape[2:])

    places = at_nodes(nodes)
    normals = None if placer.normals is None else at_nodes(placer.normals[:, None])
    columns = {name: at_nodes(column[:, None]) for name, column in placer.columns.items()}
    known = {symbol: at_nodes(values) for symbol, values in known.items()}
    rule = pointwise.from_expressions(scope, summands, places, normals, columns, known)
    rule = _without_idle(rule, at_nodes(weights) == 0)
    require_finite(rule.data, places, placer.region.box.names)
    rule = constrain(rule, places)
    return NodeSums(placed(nodes), placed(weights), rule, names=tuple(map(str, symbols)))


def _without_idle(rule: Pointwise, is_idle: np.ndarray) -> Pointwise:
    """A rule with finite data at the nodes of no weight, such as those from t to t."""
    if not is_idle.any():
        return rule

    def finite(data: np.ndarray) -> np.ndarray:
        data = np.array(data)
        data[is_idle] = np.nan_to_num(data[is_idle], nan=1, posinf=1, neginf=1)
        return data

    return jax.device_put(jax.tree.map(finite, rule))


def linear_part(sums: NodeSums, factors: np.ndarray) -> NodeSums:
    """Linear sums without their offsets, as they are added to the residuals with `factors`."""
    coefficients, offsets = map(np.asarray, sums.summands.data)
    summands = pointwise.affine(coefficients, 0 * offsets, sums.summands.indices)
    return dataclasses.replace(sums, summands=summands, factors=placed(factors), names=())


def at_zero(sums: NodeSums, points: int) -> np.ndarray:
    """The values of linear sums for fields of zero, as [points, sums]."""
    offsets = np.asarray(sums.summands.data[1], np.float64)
    offsets = offsets.reshape(-1, sums.width, offsets.shape[1])
    totals = (np.asarray(sums.weights, np.float64)[..., None] * offsets).sum(axis=1)
    return np.broadcast_to(totals, (points, totals.shape[1]))
