"""A loss whose terms on grids of points are evaluated axis by axis, for a separable network."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from pinntk.operators.pointwise import Unknowns
from pinntk.problem.terms import LossTerm
from pinntk.training.objective import Objective
from pinntk.util.devices import placed
from pinntk.util.pytrees import pytree

# A node of the grid costs a few products, and a point that is alone costs every network's pass.
_MOST_NODES_PER_POINT = 32
_MOST_NODES = 2**25


@pytree
@dataclasses.dataclass(frozen=True)
class GridTerm(LossTerm):
    """A term whose points are nodes of the grid that has these `lines` as its axes.

    `nodes` has each point's number in the grid, unless the points are all the nodes in their order.
    So the faces of a box, and what a shape leaves of a grid, are such terms too. The nodes of
    the term's sums count as further points.
    """

    lines: Sequence[Float[Array, " line"]] = ()
    nodes: Int[Array, " points"] | None = None

    def take(self, which: Any) -> LossTerm:
        return LossTerm(**_plain_fields(self)).take(which)

    def residuals(self, u: Any, unknowns: Unknowns) -> Float[Array, " rows"]:
        table = u.module.on_grid(self.lines, self.pointwise.indices)
        table = table.reshape(*table.shape[:2], -1)
        if self.nodes is not None:
            table = table[:, :, self.nodes]
        ends = np.cumsum([self.count, *(len(sums.places) for sums in self.sums)])
        values, *at_nodes = jnp.split(jnp.moveaxis(table, -1, 0), ends[:-1])
        tables = [
            own[:, :, self.places_of(sums)].reshape(*sums.nodes.shape[:2], len(table), -1)
            for sums, own in zip(self.sums, at_nodes, strict=True)
        ]
        return self.of_tables(values, tables, unknowns).T.ravel()


def on_grids(objective: Objective) -> Objective:
    """The same loss, with a `GridTerm` for each term whose points suit a separable network."""
    if not objective.kernel.model.traits.is_separable:
        return objective
    return dataclasses.replace(objective, terms=[_on_grid(term) for term in objective.terms])


def _on_grid(term: LossTerm) -> LossTerm:
    points = np.vstack([term.points, *(sums.places for sums in term.sums)])
    lines, places = zip(*(np.unique(x, return_inverse=True) for x in points.T), strict=True)
    shape = [len(line) for line in lines]
    fits = math.prod(shape) <= min(_MOST_NODES_PER_POINT * len(points), _MOST_NODES)
    if not fits or 2 * sum(shape) > points.size:
        return term
    nodes = np.ravel_multi_index(places, shape)
    are_all = np.array_equal(nodes, np.arange(math.prod(shape)))
    return GridTerm(
        **_plain_fields(term),
        lines=[placed(line) for line in lines],
        nodes=None if are_all else jax.device_put(nodes.astype(np.int32)),
    )


def _plain_fields(term: LossTerm) -> dict[str, Any]:
    return {field.name: getattr(term, field.name) for field in dataclasses.fields(LossTerm)}
