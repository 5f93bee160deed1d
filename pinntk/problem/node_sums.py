"""The sums over nodes by which a term's rows read the fields at other points than their own.

A periodic pair, a jump, an integral and a weak form are all such sums. This is the one place where
they are evaluated, and where they become the sparse weights of a kernel's rows.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.operators.functionals import Atoms
from pinntk.operators.pointwise import Pointwise, Unknowns
from pinntk.operators.sparse_weights import SparseWeights
from pinntk.util.pytrees import pytree, static

Table = Float[Array, "rows nodes fields indices"]  # the derivatives of the fields at the nodes
Slopes = Float[Array, "rows nodes sums fields indices"]  # of each weighted summand in those


@pytree
@dataclasses.dataclass(frozen=True)
class NodeSums:
    """Some sums S = Σ_q weights[q] · summand(nodes[q]) for each point of a term, on the same nodes.

    An array that is the same for all points has a first axis of length 1.

    Attributes:
        summands: the summands as a rule, at each node of each point in turn.
        factors: the multiples of the sums that are added to each equation's residual.
        names: in place of `factors`, the names by which the term's own rule takes the sums.
    """

    nodes: Float[Array, "points nodes dim"]
    weights: Float[Array, "points nodes"]
    summands: Pointwise
    factors: Float[Array, "points equations sums"] | None = None
    names: tuple[str, ...] = static(default=())

    @property
    def width(self) -> int:
        """The number of nodes in one sum."""
        return self.nodes.shape[1]

    @property
    def places(self) -> Float[Array, "places dim"]:
        """All the nodes, as a list of points."""
        return self.nodes.reshape(-1, self.nodes.shape[2])

    def atom_count(self, points: int, equations: int) -> int:
        """The number of atoms that `atoms` gives."""
        if len(self.nodes) == points:
            return equations * points * self.width
        return self.width * self.summands.fields * len(self.summands.indices)

    def take(self, which: Any, xp: Any) -> "NodeSums":
        """These sums for the points numbered `which`."""

        def taken(array: Any) -> Any:
            return array if len(array) == 1 else xp.asarray(array)[which]

        def by_node(array: Any) -> Any:
            by_point = taken(array.reshape(len(array) // self.width, self.width, *array.shape[1:]))
            return by_point.reshape(len(by_point) * self.width, *array.shape[1:])

        summands = jax.tree.map(by_node, jax.tree.map(xp.asarray, self.summands))
        nodes, weights, factors = jax.tree.map(taken, (self.nodes, self.weights, self.factors))
        return NodeSums(nodes, weights, summands, factors, self.names)

    def totals(self, table: Table, unknowns: Unknowns) -> Float[Array, "points sums"]:
        """The value of each sum."""
        rule, values = self._aligned(table)
        return self._weighted(rule(values, unknowns)).sum(axis=1)

    def tangent(self, table: Table, unknowns: Unknowns) -> tuple[Array, Slopes, Unknowns]:
        """The `totals`, and their slopes in the `table` and in each unknown."""
        rule, values = self._aligned(table)
        totals, slopes, by_unknown = jax.tree.map(self._weighted, rule.tangent(values, unknowns))
        return totals.sum(axis=1), slopes, {k: v.sum(axis=1) for k, v in by_unknown.items()}

    def atoms(
        self, coefficients: Float[Array, "equations points nodes fields indices"]
    ) -> tuple[Atoms, SparseWeights]:
        """The atoms and the weights of rows that have these `coefficients` at their nodes.

        Nodes that all points share give one atom for each derivative, however many the rows are.
        """
        equations, points, width, *slots = coefficients.shape
        indices, rows = self.summands.indices, np.arange(equations * points, dtype=np.int32)
        if len(self.nodes) == points:
            places = jnp.tile(self.places, (equations, 1))
            columns = np.arange(len(places), dtype=np.int32)
            weights = SparseWeights(
                rows.repeat(width), columns, jnp.ones(len(places), places.dtype)
            )
            return Atoms(places, coefficients.reshape(-1, *slots), indices), weights
        size = slots[0] * slots[1]
        units = jnp.tile(jnp.eye(size, dtype=coefficients.dtype), (width, 1)).reshape(-1, *slots)
        shared = jnp.tile(jnp.arange(len(units), dtype=np.int32), len(rows))
        weights = SparseWeights(jnp.repeat(rows, len(units)), shared, coefficients.ravel())
        return Atoms(jnp.repeat(self.places, size, axis=0), units, indices), weights

    def _aligned(self, table: Table) -> tuple[Pointwise, Array]:
        """The summands and the table, each repeated for all points if the other is not shared."""
        size = max(len(table) * self.width, len(jax.tree.leaves(self.summands)[0]))

        def repeated(array: Array) -> Array:
            return jnp.tile(array, (size // len(array), *[1] * (array.ndim - 1)))

        return jax.tree.map(repeated, (self.summands, table.reshape(-1, *table.shape[2:])))

    def _weighted(self, by_node: Array) -> Array:
        by_point = by_node.reshape(-1, self.width, *by_node.shape[1:])
        return by_point * jnp.expand_dims(self.weights, range(2, by_point.ndim))
