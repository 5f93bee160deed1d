"""Turns another framework's equation with integrals into a rule and its sums."""

import jax
import numpy as np

from pinntk.geometry.sampling import Points
from pinntk.operators import pointwise
from pinntk.operators.foreign_integral import ForeignIntegral
from pinntk.operators.pointwise import Pointwise, Unknowns
from pinntk.problem.node_sums import NodeSums
from pinntk.problem.summed_rules import at_zero, linear_part
from pinntk.util.devices import placed


def foreign_rule(
    equation: ForeignIntegral, points: Points, unknowns: Unknowns, count: int
) -> tuple[Pointwise, tuple[NodeSums, ...]]:
    """The rule and the sums of an equation, with `count` nodes for each of the `points`."""
    nodes, weights = equation.quadrature(points, count)
    summands = equation.integrands.at(nodes.reshape(-1, 1), unknowns)
    sums = NodeSums(placed(nodes), placed(weights), summands, names=equation.names)
    rule = equation.at(points, unknowns)
    if not equation.linear:
        return rule, (sums,)
    named = dict(zip(equation.names, placed(at_zero(sums, len(points)).T), strict=True))
    zeros = placed(np.zeros((len(points), rule.fields, len(rule.indices))))
    offsets, slopes, by_name = jax.device_get(rule.tangent(zeros, named))
    factors = np.stack([by_name[name] for name in equation.names], axis=2)
    return pointwise.affine(slopes, offsets, rule.indices), (linear_part(sums, factors),)
