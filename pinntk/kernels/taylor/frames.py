"""The three choices of variables in which the Taylor engine expands the kernel.

A frame gives the series of |e|², e·e′ and |e′|² for the embedded inputs e, e′, and applies two
batches of functionals to a finished series.
"""

import dataclasses
import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.kernels.taylor.jets import Algebra, Jet, product_cost
from pinntk.networks.embedding import Embedding
from pinntk.operators import indices as multi
from pinntk.operators.derivatives import derivatives
from pinntk.operators.functionals import Atoms
from pinntk.operators.indices import Index, Indices

# Coordinates lose fewer digits where the activation saturates, so invariants must win clearly.
_ADVANTAGE = 1.35
_LARGEST_COLLAPSED = 250  # multiplications in a product, all of which are unrolled


@functools.cache
def frame(
    left: Indices, right: Indices, affine: bool, fields: int = 1
) -> "Coordinates | Collapsed | Invariants":
    """The cheapest frame for this pair of operators. The choice is symmetric in the two."""
    left, right = multi.lower_set(left), multi.lower_set(right)
    if len(left[0]) == fields == 1:  # no other is cheaper, and a separable kernel relies on it
        return Coordinates(left, right)
    invariants = Invariants(left, right)
    collapsed = Collapsed(left, right, fields)
    costs: dict[Any, float] = {Coordinates(left, right): product_cost(left) * product_cost(right)}
    if multi.order(left + right) <= 2 and collapsed.cost <= _LARGEST_COLLAPSED:
        costs[collapsed] = collapsed.cost
    if affine:
        costs[invariants] = _ADVANTAGE * product_cost(invariants.algebra.keys)
    return min(costs, key=costs.__getitem__)


@dataclasses.dataclass(frozen=True)
class Coordinates:
    """The frame of series in δx and δx′, with just the monomials that the two operators reach."""

    left: Indices
    right: Indices

    @functools.cached_property
    def algebra(self) -> Algebra:
        return Algebra(multi.ordered(a + b for a in self.left for b in self.right))

    def left_key(self, key: Index) -> Index:
        return key + self.right[0]

    def right_key(self, key: Index) -> Index:
        return self.left[0] + key

    def rows(self, embedding: Embedding, atoms: Atoms) -> tuple[Jet, Any]:
        """The series of |e|² for rows on the left, and what the other methods need of them."""
        factorials = np.array([multi.factorial(key) for key in self.left], atoms.points.dtype)
        streams = jax.vmap(lambda x: derivatives(embedding, x, self.left))(atoms.points)
        streams = {key: streams[:, i] / factorials[i] for i, key in enumerate(self.left)}
        if embedding.affine:
            streams = {key: value for key, value in streams.items() if sum(key) < 2}
        e = Algebra(self.left).jet(streams)
        square = jax.tree.map(lambda value: value.sum(axis=-1), e * e)
        weights = {
            key: atoms.coefficients[:, :, i] * multi.factorial(key)
            for i, key in enumerate(atoms.indices)
        }
        return square, (streams, weights)

    def product(self, left: Any, right: Any) -> Jet:
        pairs = itertools.product(left[0].items(), right[0].items())
        return self.algebra.jet({a + b: _inner(u, v) for (a, u), (b, v) in pairs})

    def table(self, series: Jet) -> Array:
        """Every derivative that the series holds, as [left keys, right keys, rows, columns]."""
        rows = [[series[a + b] * multi.factorial(a + b) for b in self.right] for a in self.left]
        return jnp.stack([jnp.stack(row) for row in rows])

    def apply(self, series: Jet, left: Any, right: Any) -> Array:
        pairs = itertools.product(left[1].items(), right[1].items())
        return sum(series[a + b] * _inner(u, v) for (a, u), (b, v) in pairs)  # type: ignore[return-value]


def _inner(u: Array, v: Array) -> Array:
    """The product u vᵀ. A short sum is written out, so that it fuses with its neighbours."""
    if u.shape[1] > 3:
        return u @ v.T
    return sum(u[:, k, None] * v[None, :, k] for k in range(u.shape[1]))  # type: ignore[return-value]


@dataclasses.dataclass(frozen=True)
class Collapsed:
    """A frame for operators up to order 2, in which a row's sum of derivatives is a single term.

    Beside it a side carries only the first derivatives that its product rule needs: d + 2 terms
    for a Laplacian, and 3 for u_t − u_xx. A side's variables are δx, then one for each field's sum.
    """

    left: Indices
    right: Indices
    fields: int

    @functools.cached_property
    def algebra(self) -> Algebra:
        """The algebra of the series, without the weights of its folds, which the rows supply."""
        left, right = self._side(self.left), self._side(self.right)

        def pairs(first: Indices, second: Indices) -> Indices:
            # Fields are independent, so the sum for one never meets the sum for another.
            return multi.ordered(
                a + b
                for a, b in itertools.product(first, second)
                if np.count_nonzero(multi.add(a, b)[-self.fields :]) < 2
            )

        folds = [tuple(map(self.right_key, fold)) for fold in right.folds]
        folds += [tuple(map(self.left_key, fold)) for fold in left.folds]
        unfolded = pairs(left.unfolded, right.unfolded)
        return Algebra(pairs(left.keys, right.keys), unfolded, tuple(folds))  # type: ignore[arg-type]

    @property
    def cost(self) -> int:
        """The number of multiplications in a product. Those of a sum recur for each field."""
        lower, sums = [], []
        for keys in (self.left, self.right):
            seconds = [key for key in keys if sum(key) == 2]
            lower.append(1 + 2 * np.count_nonzero(np.sum(seconds, axis=0)))
            sums.append((2 if len(keys) > 1 else 0) + sum(map(np.count_nonzero, seconds)))
        whole = (lower[0] + sums[0]) * (lower[1] + sums[1])
        return int(math.prod(lower) + self.fields * (whole - math.prod(lower)))

    def _sums(self, keys: Indices) -> list[Index]:
        """The key of each field's sum, whose degree is that of the operator."""
        order = multi.order(keys)
        return [keys[0] + multi.from_axes([f] * order, self.fields) for f in range(self.fields)]

    def _side(self, keys: Indices) -> Algebra:
        seconds = tuple(key + (0,) * self.fields for key in keys if sum(key) == 2)
        sums = self._sums(keys)
        unfolded = multi.ordered([(0,) * len(sums[0]), *multi.lower_set(seconds), *sums])
        kept = tuple(key for key in unfolded if key not in seconds)
        return Algebra(kept, unfolded, tuple(itertools.product(seconds, sums)))

    def left_key(self, key: Index) -> Index:
        return key + (0,) * len(key)

    def right_key(self, key: Index) -> Index:
        return (0,) * len(key) + key

    def rows(self, embedding: Embedding, atoms: Atoms) -> tuple[Jet, Any]:
        """The series of |e|² for rows on the left, and their streams, values and folds' weights."""
        keys, sums = self.left, self._sums(self.left)
        table = jax.vmap(lambda x: derivatives(embedding, x, keys))(atoms.points)
        coefficients = atoms.over(keys).coefficients.astype(table.dtype)
        weights = tuple(
            coefficients[:, f, i] * multi.factorial(key)
            for i, key in enumerate(keys)
            if sum(key) == 2
            for f in range(self.fields)
        )
        side = dataclasses.replace(self._side(keys), weights=weights)
        streams = {
            key: table[:, keys.index(key[: len(keys[0])])]
            for key in side.keys
            if not any(key[-self.fields :])
        }
        # An affine embedding has no second derivatives, and leaving out zeros spares their loops.
        if any(sum(key) == 1 or (any(key) and not embedding.affine) for key in atoms.indices):
            streams |= {
                key: (coefficients[:, f, 1:, None] * table[:, 1:]).sum(axis=1)
                for f, key in enumerate(sums)
            }
        e = jax.tree.map(lambda weight: weight[:, None], side).jet(streams)
        square = e * e
        square = Jet([value.sum(axis=-1) for value in square.values], square.keys, side)
        plain = coefficients[:, :, 0] if keys[0] in atoms.indices else None
        return square, (streams, plain, weights)

    def product(self, left: Any, right: Any) -> Jet:
        weights = (*(w[None] for w in right[2]), *(w[:, None] for w in left[2]))
        algebra = dataclasses.replace(self.algebra, weights=weights)
        pairs = itertools.product(left[0].items(), right[0].items())
        return algebra.jet(
            {a + b: _inner(u, v) for (a, u), (b, v) in pairs if a + b in algebra.keys}
        )

    def apply(self, series: Jet, left: Any, right: Any) -> Array:
        def parts(keys: Indices, plain: Array | None, f: int, axis: int) -> dict[Index, Any]:
            key = self._sums(keys)[f]
            value = {} if plain is None else {(0,) * len(key): jnp.expand_dims(plain[:, f], axis)}
            return {key: 1} | value

        return sum(  # type: ignore[return-value]
            series[a + b] * u * v
            for f in range(self.fields)
            for a, u in parts(self.left, left[1], f, 1).items()
            for b, v in parts(self.right, right[1], f, 0).items()
        )


@dataclasses.dataclass(frozen=True)
class Invariants:
    """The frame of series in the changes of q = |z|², c = z·z′ and q′ = |z′|², for z affine in x.

    Their size depends on the operators' orders but not on the dimension: 27 terms at order 2.
    """

    left: Indices
    right: Indices

    @functools.cached_property
    def algebra(self) -> Algebra:
        m, n = multi.order(self.left), multi.order(self.right)
        box = multi.below((m, m + n, n))
        return Algebra(multi.ordered(key for key in box if sum(key) <= m + n))

    def left_key(self, key: Index) -> Index:
        return (*key, 0, 0)

    def right_key(self, key: Index) -> Index:
        return (0, 0, *key)

    def rows(self, embedding: Embedding, atoms: Atoms) -> tuple[Jet, Any]:
        """The series of q, with z, its monomials, and the moments L[δqⁱ δz^γ] for i = 0, 1, …"""
        z = jax.vmap(embedding)(atoms.points)
        order = multi.order(self.left)
        factorials = np.array([multi.factorial(key) for key in self.left], z.dtype)
        chain_rule = _monomials(embedding.scale[None], self.left) * factorials
        moments = [atoms.over(self.left).coefficients * chain_rule]
        for _ in range(order):
            moments.append(_times_square(moments[-1], z, self.left))
        square = (z * z).sum(axis=1)
        terms: dict[Index, Array] = {(0,): square}
        if order:
            terms[1,] = jnp.ones_like(square)
        series = Algebra(multi.up_to(order, 1)).jet(terms)
        return series, (z, _monomials(z, self._both), moments)

    @property
    def _both(self) -> Indices:
        return multi.ordered(self.left + self.right)

    def product(self, left: Any, right: Any) -> Jet:
        c = left[0] @ right[0].T
        return self.algebra.jet({(0, 0, 0): c, (0, 1, 0): jnp.ones_like(c)})

    def apply(self, series: Jet, left: Any, right: Any) -> Array:
        """Apply the rows, by expanding δc = z′·δz + z·δz′ + δz·δz′ in powers a, b and n."""
        (_, monomials, moments), (_, monomials_right, moments_right) = left, right
        orders = multi.order(self.left), multi.order(self.right)

        @functools.cache
        def unshared(on_left: bool, i: int, a: int) -> Array:
            """The values L[δqⁱ (z′·δz)ᵃ], as [fields, left rows, right rows]."""
            keys = self.left if on_left else self.right
            (moment, monomial), weights = _splits(keys, self._both, a)
            if on_left:
                own, other, axes = moments[i], monomials_right, "ifk,jk->fij"
            else:
                own, other, axes = moments_right[i], monomials, "jfk,ik->fij"
            return jnp.einsum(
                axes, own[..., moment] * weights.astype(own.dtype), other[:, monomial]
            )

        def shared(i: int, a: int, k: int, b: int, n: int) -> Array:
            places, weights = _shared_splits(self.left, self.right, self._both, a, b, n)
            u = moments[i][..., places[0]] * monomials[:, None, places[1]]
            v = moments_right[k][..., places[2]] * monomials_right[:, None, places[3]]
            return jnp.einsum("ifk,jfk->ij", u * weights.astype(u.dtype), v)

        total = jnp.zeros_like(series.constant)
        for i, j, k in self.algebra.keys:
            for a, b in itertools.product(range(j + 1), repeat=2):
                n = j - a - b
                if n < 0 or i + a + n > orders[0] or k + b + n > orders[1]:
                    continue
                if n:
                    geometry = shared(i, a, k, b, n)
                else:
                    geometry = functools.reduce(
                        jnp.add, unshared(True, i, a) * unshared(False, k, b)
                    )
                total += (
                    series[i, j, k] * geometry * (math.factorial(j) // multi.factorial((a, b, n)))
                )
        return total


def _monomials(z: Array, keys: Indices) -> Array:
    """The monomials z^γ for each γ of `keys`, as [rows, keys]."""
    degree = max(multi.order(keys), 1)
    ones = z.shape[1]  # the number of a column of ones, which pads the lower degrees
    axes = np.array([multi.to_axes(key) + (ones,) * (degree - sum(key)) for key in keys])
    padded = jnp.concatenate([z, jnp.ones_like(z[:, :1])], axis=1)
    return math.prod(padded[:, column] for column in axes.T)  # type: ignore[return-value]


def _times_square(moments: Array, z: Array, keys: Indices) -> Array:
    """Turn the moments L[f δz^γ] into L[f δq δz^γ], where δq = Σ (2 z_e δz_e + δz_e²)."""
    place = {key: i for i, key in enumerate(keys)}
    factors = jnp.concatenate([2 * z, jnp.ones_like(z)], axis=1)
    steps = [
        (place[(*key[:e], key[e] - n, *key[e + 1 :])], place[key], e + (n - 1) * len(key))
        for key in keys
        for e in range(len(key))
        for n in (1, 2)
        if key[e] >= n
    ]
    target, source, factor = np.array(steps).T
    terms = moments[..., source] * factors[:, None, factor]
    return jnp.zeros_like(moments).at[..., target].add(terms)


def _multinomial(key: Index) -> int:
    return math.factorial(sum(key)) // multi.factorial(key)


@functools.cache
def _splits(keys: Indices, both: Indices, a: int) -> tuple[np.ndarray, np.ndarray]:
    """The terms of (z′·δz)ᵃ: their places among moments and monomials, and their weights."""
    chosen = [key for key in keys if sum(key) == a]
    places = [(keys.index(key), both.index(key)) for key in chosen]
    return np.array(places).T, np.array([_multinomial(key) for key in chosen])


@functools.cache
def _shared_splits(
    left: Indices, right: Indices, both: Indices, a: int, b: int, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """The terms δz^(μ+γ) z^ν δz′^(ν+γ) z′^μ of (z′·δz)ᵃ (z·δz′)ᵇ (δz·δz′)ⁿ, as in `_splits`."""
    in_right, in_both = ({key: i for i, key in enumerate(keys)} for keys in (right, both))
    tails = [key for key in right if sum(key) == b]
    places, weights = [], []
    for i, key in enumerate(left):
        if sum(key) != a + n:
            continue
        for gamma, nu in itertools.product(multi.below(key), tails):
            j = in_right.get(multi.add(nu, gamma))
            if sum(gamma) == n and j is not None:
                mu = multi.subtract(key, gamma)
                places.append((i, in_both[nu], j, in_both[mu]))
                weights.append(_multinomial(mu) * _multinomial(nu) * _multinomial(gamma))
    return np.array(places, int).reshape(-1, 4).T, np.array(weights)
