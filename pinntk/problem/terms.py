"""A loss term at its points: its residuals for a model, and its linearisation."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pinntk.operators import combinations
from pinntk.operators.functionals import Atoms, Functionals, concatenate
from pinntk.operators.pointwise import Coefficients, Pointwise, Unknowns
from pinntk.util.devices import is_traced
from pinntk.util.programs.choice import cheaply
from pinntk.util.pytrees import pytree, static

Fields = Callable[[Float[Array, " dim"]], Float[Array, " fields"]]

_POINTS_AT_ONCE = 4096


@pytree
@dataclasses.dataclass(frozen=True)
class LossTerm:
    """One term of the loss at its points. Its rows run by equation, and then by point.

    In a `paired` term the second half of `points` holds the partners of the first, and a row is
    the value at a point minus the value at its partner. Under an ansatz, `gains` are the slopes of
    the fields in the network's outputs.
    """

    points: Float[Array, "points dim"]
    pointwise: Pointwise
    weight: Float[Array, ""]
    name: str = static()
    paired: bool = static(default=False)
    gains: Float[Array, "points fields"] | None = None

    def __len__(self) -> int:
        return self.pointwise.equations * self.count

    @property
    def count(self) -> int:
        """The number of its points, where a periodic pair counts as one."""
        return len(self.points) // 2 if self.paired else len(self.points)

    def take(self, which: Any) -> "LossTerm":
        """This term at the points numbered `which`. It works under `jit`."""
        xp = jnp if is_traced((self, which)) else np
        which = xp.concatenate([which, which + self.count]) if self.paired else which
        points, rule, gains = jax.tree.map(
            lambda x: xp.asarray(x)[which], (self.points, self.pointwise, self.gains)
        )
        return dataclasses.replace(self, points=points, pointwise=rule, gains=gains)

    def residuals(self, u: Fields, unknowns: Unknowns) -> Float[Array, " rows"]:
        """The residual of each row, for the fields `u`."""
        rule = self.pointwise
        if not rule.linear:
            return self._rows(self._nonlinear(u, unknowns))

        def applied(x: Array, coefficients: Array) -> Array:
            return combinations.apply(u, x, rule.indices, coefficients)

        return self._rows(self._at_points(u, applied, rule.data[0]) + rule.data[1])

    def linearise(
        self, u: Fields | None = None, unknowns: Unknowns | None = None
    ) -> tuple[Functionals, Float[Array, " rows"]]:
        """Rows L and targets y such that the residuals of v near `u` are L v − y.

        A linear term ignores the state. Otherwise it is taken as u = 0 if not given.
        """
        return cheaply(_linearise, self, None if self.pointwise.linear else u, unknowns or {})

    def derivatives(self, u: Fields) -> Float[Array, "points fields indices"]:
        """The derivatives of `u` that the term reads, at its points."""
        return self._at_points(u, lambda x: combinations.table(u, x, self.pointwise.indices))

    def _nonlinear(self, u: Fields, unknowns: Unknowns) -> Float[Array, "points equations"]:
        """The residuals as the rule of some derivatives, plus weighted sums of the others."""
        rule = self.pointwise

        def derivatives(x: Array, coefficients: Coefficients) -> tuple[Array, dict[int, Array]]:
            return combinations.table_and_sums(u, x, rule.indices, coefficients)

        linear_part = rule.linear_part(unknowns) if combinations.streamed(u, rule.indices) else {}
        values, sums = self._at_points(u, derivatives, linear_part)
        rest = rule(values, unknowns)
        if not sums:
            return rest
        zeros = jnp.zeros(len(rest), rest.dtype)
        return rest + jnp.stack([sums.get(k, zeros) for k in range(rule.equations)], axis=1)

    def _at_points(self, u: Fields, f: Callable[..., Any], *data: Any) -> Any:
        """f(x, data) at each point. The data and the result are trees of arrays.

        Many points go in chunks, which a gradient computes again instead of keeping their
        intermediate values.
        """

        def at_all(arrays: Any) -> Any:
            if not combinations.streamed(u, self.pointwise.indices):
                return jax.vmap(f)(*arrays)
            found = f(*jax.tree.map(lambda array: jnp.moveaxis(array, 0, -1), arrays))
            return jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), found)

        arrays, count = (self.points, *data), len(self.points)
        chunks = math.ceil(count / _POINTS_AT_ONCE)
        if chunks < 2:
            return at_all(arrays)
        size = math.ceil(count / chunks)
        places = jnp.minimum(jnp.arange(chunks * size), count - 1).reshape(chunks, size)
        in_chunks = jax.tree.map(lambda array: jnp.asarray(array)[places], arrays)
        found = lax.map(jax.checkpoint(at_all, prevent_cse=False), in_chunks)
        return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:])[:count], found)

    def _rows(self, values: Float[Array, "points equations"]) -> Float[Array, " rows"]:
        return (jnp.subtract(*jnp.split(values, 2)) if self.paired else values).T.ravel()


@jax.jit
def _linearise(term: LossTerm, u: Fields | None, unknowns: Unknowns) -> tuple[Functionals, Array]:
    rule = term.pointwise
    shape = (len(term.points), rule.fields, len(rule.indices))
    values = jnp.zeros(shape, term.points.dtype) if u is None else term.derivatives(u)
    residuals, slopes, by_unknown = rule.tangent(values, unknowns)
    targets = term._rows((slopes * values[:, None]).sum(axis=(2, 3)) - residuals)
    sides = 2 if term.paired else 1
    halves = zip((1, -1), jnp.split(slopes, sides), strict=False)
    coefficients = [sign * half[:, e] for sign, half in halves for e in range(rule.equations)]
    points = [half for half in jnp.split(term.points, sides) for _ in range(rule.equations)]
    columns = [term._rows(by_unknown[name])[:, None] for name in sorted(unknowns)]
    rows = Functionals(
        Atoms(jnp.concatenate(points), jnp.concatenate(coefficients), rule.indices),
        jnp.arange(len(term) if term.paired else 0),
        jnp.concatenate([jnp.zeros((len(term), 0)), *columns], axis=1),
    )
    return rows, targets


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
