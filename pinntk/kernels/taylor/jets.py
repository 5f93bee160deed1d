"""Truncated Taylor series in several variables, with arrays as coefficients.

Small algebras are unrolled, one array per coefficient, which XLA turns into vectorised loops about
25 times faster than anything that gathers. Large ones would take minutes to compile that way, so
they are packed into one array.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from pinntk.operators import indices as multi
from pinntk.operators.indices import Index, Indices
from pinntk.util.fusion import stored
from pinntk.util.pytrees import pytree, static

_LARGEST_UNROLLED = 200  # multiplications in one product


@pytree
@dataclasses.dataclass(frozen=True)
class Algebra:
    """An algebra of truncated series, which keep only the monomials with exponents in `keys`.

    Where only a weighted sum of some monomials matters, one key holds that sum: `folds` has pairs
    of such a monomial and its key, and `weights` follows them. A product then first has any of
    the exponents in `unfolded`.
    """

    keys: Indices = static()
    unfolded: Indices = static(default=())
    folds: tuple[tuple[Index, Index], ...] = static(default=())
    weights: tuple[Array, ...] = ()

    @property
    def product_keys(self) -> Indices:
        return self.unfolded or self.keys

    @functools.cached_property
    def degree(self) -> int:
        return multi.order(self.keys)

    @functools.cached_property
    def packed(self) -> bool:
        return not self.unfolded and product_cost(self.keys) > _LARGEST_UNROLLED

    def jet(self, terms: Mapping[Index, Array]) -> "Jet":
        keys = multi.ordered(terms)
        values = [terms[key] for key in keys]
        return Jet(jnp.stack(jnp.broadcast_arrays(*values)) if self.packed else values, keys, self)

    def folded(self, terms: dict[Index, Array]) -> "Jet":
        """The series with these `terms`, after each folded monomial is added to its sum."""
        for (monomial, total), weight in zip(self.folds, self.weights, strict=True):
            for key, value in list(terms.items()):
                rest = multi.subtract(key, monomial)
                target = multi.add(rest, total)
                if min(rest) >= 0 and target in self.unfolded:
                    term = lax.mul(weight, value)
                    terms[target] = lax.add(terms[target], term) if target in terms else term
        return self.jet({key: terms[key] for key in self.keys if key in terms})


def product_cost(keys: Indices) -> int:
    """The number of multiplications in the product of two full series."""
    return sum(math.prod(n + 1 for n in key) for key in keys)


@pytree
@dataclasses.dataclass(frozen=True)
class Jet:
    """A truncated series Σ values[i] · ε^keys[i], whose values all have the same rank."""

    values: Any
    keys: Indices = dataclasses.field(metadata={"static": True})
    algebra: Algebra

    @property
    def constant(self) -> Array:
        return self.values[0]

    def __getitem__(self, key: Index) -> Array:
        return self.values[self.keys.index(key)]

    def _map(self, f: Callable[[Array], Array]) -> "Jet":
        return dataclasses.replace(self, values=jax.tree.map(f, self.values))

    def stored(self) -> "Jet":
        return self if self.algebra.packed else Jet(stored(self.values), self.keys, self.algebra)

    def bare(self) -> "Jet":
        """This series without the arrays of its algebra, to be kept until it is `moved`."""
        return Jet(self.values, self.keys, Algebra(self.algebra.keys))

    def scaled(self, factor: Array | float) -> "Jet":
        if self.algebra.packed:
            return self._map(lambda values: values * factor)
        factor = jnp.asarray(factor, self.constant.dtype)
        return self._map(lambda value: lax.mul(value, factor))

    def shifted(self, constant: Array | float) -> "Jet":
        constant = jnp.asarray(constant, self.constant.dtype)
        padded = lax.expand_dims(constant, range(self.constant.ndim - constant.ndim))
        return self + self.algebra.jet({self.algebra.keys[0]: padded})

    def moved(self, algebra: Algebra, rename: Callable[[Index], Index], axis: int) -> "Jet":
        """This series in a larger algebra, with a new axis in every value."""
        terms = zip(self.keys, self.values, strict=True)
        return algebra.jet({rename(key): lax.expand_dims(value, [axis]) for key, value in terms})

    def filled(self, shape: tuple[int, ...]) -> "Jet":
        """This series with every key and one shape, as the carry of a `scan` must have."""
        zero = jnp.zeros(shape, self.constant.dtype)
        keys = self.algebra.keys
        if self.algebra.packed:
            return self + Jet(jnp.broadcast_to(zero, (len(keys), *shape)), keys, self.algebra)
        terms = dict(zip(self.keys, self.values, strict=True))
        return self.algebra.jet({k: jnp.broadcast_to(terms.get(k, zero), shape) for k in keys})

    def __add__(self, other: "Jet") -> "Jet":
        keys = multi.ordered(self.keys + other.keys)
        if self.algebra.packed:
            return Jet(self._spread(keys) + other._spread(keys), keys, self.algebra)
        terms = dict(zip(self.keys, self.values, strict=True))
        for key, value in zip(other.keys, other.values, strict=True):
            terms[key] = lax.add(terms[key], value) if key in terms else value
        return Jet([terms[key] for key in keys], keys, self.algebra)

    def __sub__(self, other: "Jet") -> "Jet":
        return self + other.scaled(-1.0)

    def _spread(self, keys: Indices) -> Array:
        if keys == self.keys:
            return self.values
        place = {key: i for i, key in enumerate(self.keys)}
        padded = jnp.concatenate([self.values, jnp.zeros_like(self.values[:1])])
        return padded[np.array([place.get(key, len(place)) for key in keys])]

    def __mul__(self, other: "Jet") -> "Jet":
        keys, table = _product_table(self.algebra.product_keys, self.keys, other.keys)
        if self.algebra.packed:
            out, left, right = np.array(table).T
            terms = self.values[left] * other.values[right]
            summed = jax.ops.segment_sum(terms, out, len(keys), indices_are_sorted=True)
            return Jet(summed, keys, self.algebra)
        values: dict[int, Array] = {}
        for o, i, j in table:
            term = lax.mul(self.values[i], other.values[j])
            values[o] = lax.add(values[o], term) if o in values else term
        return self.algebra.folded(dict(zip(keys, values.values(), strict=True)))

    def powers(self) -> list["Jet"]:
        """The powers δ, δ², … up to the algebra's degree, of this series less its constant."""
        if len(self.keys) == 1:
            return []
        powers = [Jet(self.values[1:], self.keys[1:], self.algebra)]
        for n in range(2, self.algebra.degree + 1):
            a, b = powers[n // 2 - 1], powers[(n + 1) // 2 - 1]
            if not _product_table(self.algebra.product_keys, a.keys, b.keys)[0]:
                break
            powers.append(a * b)
        return powers


def compose(algebra: Algebra, derivatives: Sequence[Array], powers: Sequence[Jet]) -> Jet:
    """The series f(a + δ) = Σ f⁽ⁿ⁾(a) δⁿ / n!, from `derivatives` at a and `powers` of δ."""
    total = algebra.jet({algebra.keys[0]: derivatives[0]})
    for n, (derivative, power) in enumerate(zip(derivatives[1:], powers, strict=False), start=1):
        total += power.scaled(derivative / math.factorial(n))
    return total


def raised(jet: Jet, exponent: float, powers: Sequence[Jet]) -> Jet:
    """Raise `jet` to a half-integer `exponent`, given its `powers()`."""
    inverse_root = lax.rsqrt(jet.constant)
    derivatives = [lax.integer_pow(inverse_root, round(-2 * exponent))]
    for n in range(len(powers)):
        derivatives.append(derivatives[-1] * (exponent - n) / jet.constant)
    return compose(jet.algebra, derivatives, powers)


@functools.cache
def _product_table(
    kept: Indices, left: Indices, right: Indices
) -> tuple[Indices, list[tuple[int, int, int]]]:
    """The keys of a product, and for each multiplication its (output, left, right) positions."""
    in_left, in_right = ({key: i for i, key in enumerate(keys)} for keys in (left, right))
    keys: list[Index] = []
    table = []
    for key in kept:
        splits = ((a, multi.subtract(key, a)) for a in multi.below(key) if a in in_left)
        pairs = [(len(keys), in_left[a], in_right[b]) for a, b in splits if b in in_right]
        if pairs:
            keys.append(key)
            table += pairs
    return tuple(keys), table
