"""An equation of another framework that has integrals of the fields from 0 to the row's own x."""

import dataclasses
from collections.abc import Callable, Mapping

import jax.numpy as jnp
import numpy as np
import sympy
from jaxtyping import Array, Float

from pinntk.operators import indices as multi
from pinntk.operators.foreign import Foreign, Tangent
from pinntk.operators.integrals import Integral, Summed
from pinntk.operators.pointwise import Pointwise, Rule, Unknowns
from pinntk.util.gauss_rule import gauss_rule


class ForeignIntegral(Foreign):
    """The residuals F(x, u, S), where each S = ∫ K(x, t) g(t, u) dt runs from 0 to x.

    Args:
        outer: F, which takes the integrals as further fields after the real ones.
        integrands: the functions g, each as one equation.
        kernel: K, for columns of x and of t.
        nodes: the number of Gauss–Legendre nodes that the user trains with.
    """

    def __init__(
        self,
        outer: Foreign,
        integrands: Foreign,
        kernel: Callable[[np.ndarray, np.ndarray], np.ndarray],
        nodes: int,
    ) -> None:
        self.outer, self.integrands, self._kernel, self.nodes = outer, integrands, kernel, nodes
        self.indices = multi.ordered([(0,), *outer.indices, *integrands.indices])
        self.fields, self.equations = integrands.fields, outer.equations
        self.linear = outer.linear and integrands.linear
        self.names = tuple(f"integral {number}" for number in range(integrands.equations))
        self.__qualname__ = outer.__qualname__  # type: ignore[attr-defined]

    def tangent(
        self, keys: np.ndarray, values: np.ndarray, unknowns: Mapping[str, float], /
    ) -> Tangent:
        raise NotImplementedError("the fields at one point do not determine an integral")

    def sums(self, x: sympy.Symbol) -> dict[sympy.Symbol, Summed]:
        """Its integrals along `x`, each with a symbol in place of the integrand's code."""
        nodes = Integral((0,), (sympy.S.Zero, x))
        return {symbol: Summed(nodes, symbol) for symbol in map(sympy.Symbol, self.names)}

    def quadrature(
        self, points: Float[np.ndarray, "points 1"], count: int
    ) -> tuple[Float[np.ndarray, "points nodes 1"], Float[np.ndarray, "points nodes"]]:
        """So many nodes for each of the `points`, and their weights with the kernel in them."""
        unit, weights = gauss_rule(count)
        nodes = points * unit
        pairs = zip(points, nodes, strict=True)
        kernel = [np.ravel(self._kernel(np.full((count, 1), x), t[:, None])) for x, t in pairs]
        return nodes[..., None], points * weights * np.array(kernel, np.float64)

    def at(self, points: np.ndarray, unknowns: Unknowns) -> Pointwise:
        """The rule F, which takes each integral by its name among the unknowns."""
        inner = self.outer.at(points, unknowns)
        places = tuple(self.indices.index(index) for index in inner.indices)
        is_value = tuple(not any(index) for index in inner.indices)
        rule = _WithIntegrals(inner.rule, self.names, places, is_value)
        return Pointwise(inner.data, rule, *self._shape)


@dataclasses.dataclass(frozen=True)
class _WithIntegrals:
    """A rule that hands the named integrals on to an `inner` one, as the values of more fields."""

    inner: Rule
    names: tuple[str, ...]
    places: tuple[int, ...]
    is_value: tuple[bool, ...]

    def __call__(self, data: Array, values: Array, unknowns: Unknowns) -> Array:
        totals = jnp.stack([unknowns[name] for name in self.names])
        integrals = jnp.outer(totals, jnp.array(self.is_value))
        table = jnp.concatenate([values[:, np.array(self.places)], integrals.astype(values.dtype)])
        return self.inner(data, table, {k: v for k, v in unknowns.items() if k not in self.names})
