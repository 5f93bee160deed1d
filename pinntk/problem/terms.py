"""A loss term at its points: its residuals for a model, and its linearisation."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pinntk.operators import combinations
from pinntk.operators.functionals import Atoms, Functionals, concatenate
from pinntk.operators.indices import Indices
from pinntk.operators.pointwise import Coefficients, Pointwise, Unknowns, scaled
from pinntk.operators.sparse_weights import SparseWeights
from pinntk.problem.node_sums import NodeSums, Table
from pinntk.util.devices import is_traced, placed
from pinntk.util.programs.choice import cheaply
from pinntk.util.pytrees import pytree, static

Fields = Callable[[Float[Array, " dim"]], Float[Array, " fields"]]

_POINTS_AT_ONCE = 4096


@pytree
@dataclasses.dataclass(frozen=True)
class LossTerm:
    """One term of the loss at its points. Its rows run by equation, and then by point.

    A residual is the `pointwise` rule of the fields' derivatives at the row's point, and of any
    `sums` over other points. That rule lists every derivative that the term reads anywhere, and is
    linear only if the whole term is. Under an ansatz, `gains` are the slopes of the fields in the
    network's outputs.
    """

    points: Float[Array, "points dim"]
    pointwise: Pointwise
    weight: Float[Array, ""]
    name: str = static()
    sums: tuple[NodeSums, ...] = ()
    gains: Float[Array, "points fields"] | None = None

    def __len__(self) -> int:
        return self.pointwise.equations * self.count

    @property
    def count(self) -> int:
        """The number of its points."""
        return len(self.points)

    @property
    def atom_count(self) -> int:
        """The number of functionals of one point that its rows are made of."""
        sizes = self.count, self.pointwise.equations
        return len(self) + sum(sums.atom_count(*sizes) for sums in self.sums)

    @property
    def node_count(self) -> int:
        """The number of points at which it evaluates the fields, with those of its sums."""
        return self.count + sum(len(sums.nodes) * sums.width for sums in self.sums)

    def take(self, which: Any) -> "LossTerm":
        """This term at the points numbered `which`. It works under `jit`."""
        xp = jnp if is_traced((self, which)) else np
        points, rule, gains = jax.tree.map(
            lambda x: xp.asarray(x)[which], (self.points, self.pointwise, self.gains)
        )
        sums = tuple(one.take(which, xp) for one in self.sums)
        return dataclasses.replace(self, points=points, pointwise=rule, sums=sums, gains=gains)

    def at_times(self, axis: int, times: Float[np.ndarray, " points"]) -> "LossTerm":
        """The same rows, read at other `times` along an `axis` that no sum runs over."""

        def moved(places: Any) -> Array:
            places = np.array(places)
            places[..., axis] = np.expand_dims(times, tuple(range(1, places.ndim - 1)))
            return placed(places)

        sums = tuple(dataclasses.replace(one, nodes=moved(one.nodes)) for one in self.sums)
        return dataclasses.replace(self, points=moved(self.points), sums=sums)

    def scaled(self, factors: Float[Any, " indices"]) -> "LossTerm":
        """This term with each derivative times its own factor. It works under `jit`."""
        sums = tuple(
            dataclasses.replace(one, summands=scaled(one.summands, factors[self.places_of(one)]))
            for one in self.sums
        )
        return dataclasses.replace(self, pointwise=scaled(self.pointwise, factors), sums=sums)

    def residuals(self, u: Fields, unknowns: Unknowns) -> Float[Array, " rows"]:
        """The residual of each row, for the fields `u`."""
        rule = self.pointwise
        if self.sums:
            return _as_rows(_of_tables(self, *self._tables(u), unknowns))
        if not rule.linear:
            return _as_rows(self._nonlinear(u, unknowns))

        def applied(x: Array, coefficients: Array) -> Array:
            return combinations.apply(u, x, rule.indices, coefficients)

        parts = _at_points(u, rule.indices, applied, self.points, rule.data[0])
        return _as_rows(parts + rule.data[1])

    def linearise(
        self, u: Fields | None = None, unknowns: Unknowns | None = None
    ) -> tuple[Functionals, Float[Array, " rows"]]:
        """Rows L and targets y such that the residuals of v near `u` are L v − y.

        A linear term ignores the state. Otherwise it is taken as u = 0 if not given.
        """
        return cheaply(_linearise, self, None if self.pointwise.linear else u, unknowns or {})

    def derivatives(self, u: Fields) -> Float[Array, "points fields indices"]:
        """The derivatives of `u` that the term reads, at its points."""
        return _table(u, self.pointwise.indices, self.points)

    def local_tangent(
        self, values: Float[ArrayLike, "points fields indices"], unknowns: Unknowns
    ) -> tuple[Array, Float[Array, "points equations fields indices"], Unknowns]:
        """The `Pointwise.tangent` of fields that have each row's `values` at all its nodes too.

        It shows which derivatives a term reads, and how strongly. So a slope that is only in the
        sums is the sum of the nodes' sizes, since in a jump they would cancel.
        """
        if not self.sums:
            return self.pointwise.tangent(values, unknowns)
        return cheaply(_local_tangent, self, values, unknowns)

    def places_of(self, sums: NodeSums) -> np.ndarray:
        """The place of each derivative that some `sums` read, among those of the whole term."""
        return np.array([self.pointwise.indices.index(index) for index in sums.summands.indices])

    def tables(self, table_at: Callable[[Indices, Any], Any]) -> tuple[Array, list[Table]]:
        """The derivatives at its points and at each sum's nodes, in as few passes as may be.

        `table_at(indices, points)` gives those of some fields, as [points, fields, indices].
        """
        wanted = [(self.pointwise.indices, self.points)]
        wanted += [(sums.summands.indices, sums.places) for sums in self.sums]
        passes = {}
        for indices in dict(wanted):
            places = [points for own, points in wanted if own == indices]
            whole = table_at(indices, jnp.concatenate(places))
            passes[indices] = iter(jnp.split(whole, np.cumsum(list(map(len, places)))[:-1]))
        values, *tables = (next(passes[indices]) for indices, _ in wanted)
        pairs = zip(self.sums, tables, strict=True)
        return values, [x.reshape(-1, sums.width, *x.shape[1:]) for sums, x in pairs]

    def of_tables(
        self, values: Array, tables: list[Table], unknowns: Unknowns
    ) -> Float[Array, "points equations"]:
        """The residuals of fields that are given by their `tables`."""
        return cheaply(_compiled_of_tables, self, values, tables, unknowns)

    def _tables(self, u: Fields | None) -> tuple[Array, list[Table]]:
        """The `tables` of `u`, or of fields that are zero."""

        def zeros(indices: Indices, points: Array) -> Array:
            return jnp.zeros((len(points), self.pointwise.fields, len(indices)), points.dtype)

        return self.tables(zeros if u is None else functools.partial(_table, u))

    def _named(self, totals: list[Array], unknowns: Unknowns) -> Unknowns:
        """The unknowns, with the value at each point of each sum that the rule takes by name."""
        return dict(unknowns) | {
            name: jnp.broadcast_to(column, self.count)
            for sums, total in zip(self.sums, totals, strict=True)
            for name, column in zip(sums.names, total.T, strict=False)
        }

    def _with_added(self, residuals: Array, totals: list[Array]) -> Array:
        for sums, total in zip(self.sums, totals, strict=True):
            if sums.factors is not None:
                residuals += (sums.factors * total[:, None]).sum(axis=2)
        return residuals

    def _tangent(
        self, values: Array, tables: list[Table], unknowns: Unknowns
    ) -> tuple[Array, Array, Unknowns, list[Float[Array, "points equations nodes fields indices"]]]:
        """The residuals, with their slopes in the `values`, the unknowns and each of `tables`."""
        inner = [sums.tangent(x, unknowns) for sums, x in zip(self.sums, tables, strict=True)]
        totals = [total for total, _, _ in inner]
        residuals, slopes, by_name = self.pointwise.tangent(values, self._named(totals, unknowns))
        by_unknown, at_nodes = {name: by_name[name] for name in unknowns}, []
        for sums, (_, own_slopes, own_by_unknown) in zip(self.sums, inner, strict=True):
            factors = sums.factors
            if factors is None:
                factors = jnp.stack([by_name[name] for name in sums.names], axis=2)
            factors = jnp.broadcast_to(factors, (*residuals.shape, factors.shape[2]))
            at_nodes.append((factors[:, :, None, :, None, None] * own_slopes[:, None]).sum(axis=3))
            for name, slope in own_by_unknown.items():
                by_unknown[name] += (factors * slope[:, None]).sum(axis=2)
        return self._with_added(residuals, totals), slopes, by_unknown, at_nodes

    def _nonlinear(self, u: Fields, unknowns: Unknowns) -> Float[Array, "points equations"]:
        """The residuals as the rule of some derivatives, plus weighted sums of the others."""
        rule = self.pointwise

        def derivatives(x: Array, coefficients: Coefficients) -> tuple[Array, dict[int, Array]]:
            return combinations.table_and_sums(u, x, rule.indices, coefficients)

        linear_part = rule.linear_part(unknowns) if combinations.streamed(u, rule.indices) else {}
        values, sums = _at_points(u, rule.indices, derivatives, self.points, linear_part)
        rest = rule(values, unknowns)
        if not sums:
            return rest
        zeros = jnp.zeros(len(rest), rest.dtype)
        return rest + jnp.stack([sums.get(k, zeros) for k in range(rule.equations)], axis=1)


def in_pairs(term: LossTerm) -> LossTerm:
    """The rows at the first half of a term's points, less those at the second half."""
    first, second = (term.take(half) for half in np.split(np.arange(term.count), 2))
    dtype = first.points.dtype
    weights, factors = np.full((first.count, 1), -1, dtype), np.eye(len(first) // first.count)
    sums = NodeSums(second.points[:, None], weights, second.pointwise, factors[None].astype(dtype))  # type: ignore[arg-type]
    return jax.device_put(dataclasses.replace(first, sums=(sums,)))


def _table(u: Fields, indices: Indices, points: Array) -> Float[Array, "points fields indices"]:
    return _at_points(u, indices, lambda x: combinations.table(u, x, indices), points)


def _at_points(u: Fields, indices: Indices, f: Callable[..., Any], *arrays: Any) -> Any:
    """f(x, data) at each point. The data and the result are trees of arrays.

    Many points go in chunks, which a gradient computes again instead of keeping their
    intermediate values.
    """

    def at_all(arrays: Any) -> Any:
        if not combinations.streamed(u, indices):
            return jax.vmap(f)(*arrays)
        found = f(*jax.tree.map(lambda array: jnp.moveaxis(array, 0, -1), arrays))
        return jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), found)

    count = len(arrays[0])
    chunks = math.ceil(count / _POINTS_AT_ONCE)
    if chunks < 2:
        return at_all(arrays)
    size = math.ceil(count / chunks)
    places = jnp.minimum(jnp.arange(chunks * size), count - 1).reshape(chunks, size)
    in_chunks = jax.tree.map(lambda array: jnp.asarray(array)[places], arrays)
    found = lax.map(jax.checkpoint(at_all, prevent_cse=False), in_chunks)
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:])[:count], found)


def _of_tables(term: LossTerm, values: Array, tables: list[Table], unknowns: Unknowns) -> Array:
    totals = [sums.totals(x, unknowns) for sums, x in zip(term.sums, tables, strict=True)]
    return term._with_added(term.pointwise(values, term._named(totals, unknowns)), totals)


_compiled_of_tables = jax.jit(_of_tables)


def _as_rows(values: Float[Array, "points equations"]) -> Float[Array, " rows"]:
    return values.T.ravel()


@jax.jit
def _linearise(term: LossTerm, u: Fields | None, unknowns: Unknowns) -> tuple[Functionals, Array]:
    rule = term.pointwise
    values, tables = term._tables(u)
    residuals, slopes, by_unknown, at_nodes = term._tangent(values, tables, unknowns)
    applied = (slopes * values[:, None]).sum(axis=(2, 3))
    coefficients = jnp.swapaxes(slopes, 0, 1).reshape(-1, *slopes.shape[2:])
    columns = [_as_rows(by_unknown[name])[:, None] for name in sorted(unknowns)]
    rows = Functionals(
        Atoms(jnp.tile(term.points, (rule.equations, 1)), coefficients, rule.indices),
        SparseWeights.none(),
        jnp.concatenate([jnp.zeros((len(term), 0)), *columns], axis=1),
    )
    for sums, table, own in zip(term.sums, tables, at_nodes, strict=True):
        applied += (own * table[:, None]).sum(axis=(2, 3, 4))
        rows = rows.with_extra(*sums.atoms(jnp.swapaxes(own, 0, 1)))
    return rows, _as_rows(applied - residuals)


@jax.jit
def _local_tangent(
    term: LossTerm, values: Array, unknowns: Unknowns
) -> tuple[Array, Array, Unknowns]:
    tables = [jnp.repeat(values[:, None, :, term.places_of(s)], s.width, axis=1) for s in term.sums]
    residuals, slopes, by_unknown, at_nodes = term._tangent(values, tables, unknowns)
    summed = jnp.zeros_like(slopes)
    for sums, own in zip(term.sums, at_nodes, strict=True):
        sizes = jnp.copysign(jnp.abs(own).sum(axis=2), own.sum(axis=2))
        summed += sizes @ np.eye(slopes.shape[3], dtype=slopes.dtype)[term.places_of(sums)]
    return residuals, jnp.where(slopes == 0, summed, slopes), by_unknown


def linearise(
    terms: Sequence[LossTerm], u: Fields | None = None, unknowns: Unknowns | None = None
) -> tuple[Functionals, Float[Array, " rows"]]:
    """The rows and targets of all `terms`, in order."""
    about = None if all(term.pointwise.linear for term in terms) else u
    return cheaply(_linearise_all, list(terms), about, unknowns)


@jax.jit
def _linearise_all(
    terms: list[LossTerm], u: Fields | None, unknowns: Unknowns | None
) -> tuple[Functionals, Array]:
    rows, targets = zip(*(term.linearise(u, unknowns) for term in terms), strict=True)
    return concatenate(rows), jnp.concatenate(targets)


def blocks(terms: Sequence[LossTerm]) -> dict[str, slice]:
    """The slice of each term's rows among those of all terms, by the term's name."""
    ends = np.cumsum([len(term) for term in terms]).tolist()
    return {t.name: slice(end - len(t), end) for t, end in zip(terms, ends, strict=True)}


def row_weights(terms: Sequence[LossTerm]) -> Float[np.ndarray, " rows"]:
    """The diagonal of S in the loss rᵀ S r: weight / rows, for each row of each term."""
    return np.concatenate([np.full(len(term), float(term.weight) / len(term)) for term in terms])


def term_losses(terms: Sequence[LossTerm], residuals: np.ndarray) -> dict[str, Any]:
    """weight · mean(r²) for each term, from residuals whose last axis has the rows of all."""
    with np.errstate(over="ignore"):
        weighted = row_weights(terms) * residuals**2
    return {name: weighted[..., rows].sum(axis=-1) for name, rows in blocks(terms).items()}
