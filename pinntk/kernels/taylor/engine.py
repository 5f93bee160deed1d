"""The infinite-width kernels of a perceptron, with or without skips and a frozen embedding."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pinntk.kernels.base import Kernel, Smoothness, network_smoothness, square_tile
from pinntk.kernels.taylor.duals import Dual, RowSeries, dual
from pinntk.kernels.taylor.frames import Coordinates, frame
from pinntk.kernels.taylor.jets import Jet, product_cost
from pinntk.networks.activations import Activation
from pinntk.networks.embedding import Embedding
from pinntk.networks.wide import Layer
from pinntk.operators.functionals import Atoms
from pinntk.operators.indices import Indices
from pinntk.util.devices import on_cpu, placed
from pinntk.util.fusion import stored
from pinntk.util.programs.choice import is_seldom
from pinntk.util.pytrees import pytree, static

_FEW_ROWS = 256  # whose kernel is likely to run in NumPy


@pytree
@dataclasses.dataclass(frozen=True)
class _PreparedRows:
    geometry: Any
    sides: RowSeries  # stacked over the hidden layers
    indices: Indices = static()
    fields: int = static()


@pytree
@dataclasses.dataclass(frozen=True)
class TaylorKernel(Kernel):
    """The NNGP covariance c or the NTK Θ of a perceptron (Jacot, Gabriel and Hongler, 2018).

    With E = E[φ φ] and Ė = E[φ′ φ′] under the previous layer's covariance c, each layer is

        c ← w E + b + skip · c,        Θ ← w̄ E + b̄ + (w Ė + skip) · Θ,

    and a row of `table` holds its (w, b, w̄, b̄, skip). The first layer has E = e·e′, for the
    embedded inputs e and e′.
    """

    embedding: Embedding
    table: Float[Array, "layers 5"]
    activation: Activation = static()
    kind: str = static()
    skips: bool = static()

    @property
    def engine(self) -> str:
        return "taylor"

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return network_smoothness(self.activation, self.kind)

    @property
    def uses_one_core(self) -> bool:
        return True

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        chosen = frame(a.indices, b.indices, self.embedding.affine, a.coefficients.shape[1])
        size = len(chosen.algebra.keys)
        # A packed product holds all its terms at once.
        numbers = 8 * size + (3 * product_cost(chosen.algebra.keys) if chosen.algebra.packed else 0)
        # A processor's cache limits a tile, and on an accelerator only the memory does.
        fastest = (44 if size <= 64 else 12) if on_cpu() else 4096
        if is_seldom() and len(b) <= _FEW_ROWS:
            fastest *= 3  # NumPy would spend most of a small tile's time in Python
        return square_tile(fastest, numbers, a)

    def prepare(self, atoms: Atoms, partner: Indices) -> _PreparedRows:
        fields = atoms.coefficients.shape[1]
        chosen = frame(atoms.indices, partner, self.embedding.affine, fields)
        square, geometry = chosen.rows(self.embedding, atoms)
        first = square.scaled(self.table[0, 0]).shifted(self.table[0, 1]).filled((len(atoms),))
        sides = self._row_layers(dual(self.activation, atoms.points.dtype), first)
        return _PreparedRows(geometry, sides, atoms.indices, fields)

    def _row_layers(self, activation: Dual, first: Jet) -> RowSeries:
        """What each layer needs of the rows, given the variance after the `first`."""

        def layer(q: Jet, row: Array) -> tuple[Jet, RowSeries]:
            side = activation.side(q)
            value, _ = activation.pair(side, q, side)
            return self._affine(value, row[0], row[1], row[4], q), each_jet(side, Jet.bare)

        return lax.scan(layer, first, self.table[1:])[1]

    def tile(self, left: _PreparedRows, right: _PreparedRows) -> Array:
        chosen = frame(left.indices, right.indices, self.embedding.affine, left.fields)
        return chosen.apply(self._series(chosen, left, right)[-1], left.geometry, right.geometry)

    def derivative_tables(self, left: _PreparedRows, right: _PreparedRows) -> list[Array]:
        """In one coordinate, all derivatives of c, and of Θ for an NTK, up to the rows' orders."""
        chosen = Coordinates(left.indices, right.indices)
        return [chosen.table(series) for series in self._series(chosen, left, right)]

    def _series(self, chosen: Any, left: _PreparedRows, right: _PreparedRows) -> tuple[Jet, ...]:
        """The series of the output's c, and of its Θ for an NTK, in the `chosen` frame."""
        product = chosen.product(left.geometry, right.geometry)
        activation = dual(self.activation, product.constant.dtype)

        def lifted(side: RowSeries, rename: Any, axis: int) -> RowSeries:
            return each_jet(side, lambda jet: jet.moved(product.algebra, rename, axis))

        def layer(state: tuple[Any, ...], inputs: Any) -> tuple[tuple[Any, ...], None]:
            # A slice at a running index, once fused, keeps its loop from being vectorised.
            row, one, other = stored(inputs)
            sides = lifted(one, chosen.left_key, 1), lifted(other, chosen.right_key, 0)
            return self._layer(activation, state, row, *sides), None

        first = tuple(
            product.scaled(self.table[0, k])
            .shifted(self.table[0, k + 1])
            .filled(product.constant.shape)
            for k in ((0,) if self.kind == "nngp" else (0, 2))
        )
        state, _ = lax.scan(layer, self._start(first), (self.table[1:], left.sides, right.sides))
        return state[: len(first)]

    def _start(self, first: tuple[Jet, ...]) -> tuple[Any, ...]:
        """The state of the recursion after the first layer. It begins with c, and Θ for an NTK."""
        return first

    def _layer(
        self, activation: Dual, state: tuple[Any, ...], row: Array, left: Any, right: Any
    ) -> tuple[Any, ...]:
        """The state after one more layer, whose `row` of the table this is."""
        w, b, w_ntk, b_ntk, skip = row
        value, slope = activation.pair(left, state[0], right)
        c = self._affine(value, w, b, skip, state[0])
        if self.kind == "nngp":
            return (c,)
        own = self._affine(value, w_ntk, b_ntk, skip, state[1])
        return c, own + (slope * state[1]).scaled(w)

    def _affine(self, value: Jet, w: Array, b: Array, skip: Array, previous: Jet) -> Jet:
        result = value.scaled(w).shifted(b)
        return result + previous.scaled(skip) if self.skips else result


def each_jet(side: RowSeries, change: Callable[[Jet], Jet]) -> RowSeries:
    """The row's series, each after a `change`."""
    return jax.tree.map(change, side, is_leaf=lambda node: isinstance(node, Jet))


def layer_table(layers: Sequence[Layer]) -> Float[Array, "layers 5"]:
    """The `table` of a `TaylorKernel`. A layer that is not trained adds nothing to Θ."""
    table = []
    for number, layer in enumerate(layers):
        w = layer.w_gain**2 * (layer.fan_in if number else 1)
        b = layer.b_gain**2
        to_ntk = (w, b) if layer.trained else (0.0, 0.0)
        table.append((w * layer.w_init**2, b * layer.b_init**2, *to_ntk, layer.skip))
    return placed(np.array(table))
