"""The infinite-width kernels of a perceptron whose hidden layers are gated by its first."""

import dataclasses
from typing import Any

import jax
from jax import lax
from jaxtyping import Array

from pinntk.kernels.taylor.duals import Dual, RowSeries
from pinntk.kernels.taylor.engine import TaylorKernel, each_jet
from pinntk.kernels.taylor.jets import Jet
from pinntk.networks.wide import Gate, Units
from pinntk.util.pytrees import pytree, static


@pytree
@dataclasses.dataclass(frozen=True)
class GatedKernel(TaylorKernel):
    """A `TaylorKernel` in which each layer's activations pass through a `gate`.

    The gate also reads the first layer's activations. So the recursion has a memory, which starts
    at zero and gains those activations in the first turn of the scan.
    """

    gate: Gate = static()

    def _row_layers(self, activation: Dual, first: Jet) -> RowSeries:
        def layer(state: tuple[Jet, ...], inputs: Any) -> tuple[tuple[Jet, ...], RowSeries]:
            (w, b, *_), is_first = inputs
            q, first_square, first_mean = state
            side, mean = activation.side(q), activation.mean(q)
            square, _ = activation.pair(side, q, side)
            first_square += square.scaled(is_first)
            first_mean += mean.scaled(is_first)
            own = Units(mean, mean, square, square)
            gated, _ = self.gate(own, Units(first_mean, first_mean, first_square, first_square))
            kept = {"dual": side, "mean": mean, "first_mean": first_mean}
            return (gated.scaled(w).shifted(b), first_square, first_mean), each_jet(kept, Jet.bare)

        zero = first.scaled(0.0)
        state: tuple[Jet, ...] = first, zero, activation.mean(first).scaled(0.0)
        return lax.scan(layer, state, (self.table[1:], self._is_first))[1]

    def _start(self, first: tuple[Jet, ...]) -> tuple[Any, ...]:
        zeros = tuple(series.scaled(0.0) for series in first)
        return *first, zeros, 1 + 0 * self.table[0, 0]

    def _layer(
        self, activation: Dual, state: tuple[Any, ...], row: Array, left: Any, right: Any
    ) -> tuple[Any, ...]:
        *kernels, firsts, is_first = state
        w, b, w_ntk, b_ntk, _ = row
        value, slope = activation.pair(left["dual"], kernels[0], right["dual"])
        own = (value, slope * kernels[-1])[: len(kernels)]
        firsts = tuple(old + new.scaled(is_first) for old, new in zip(firsts, own, strict=True))
        nngp, ntk = self.gate(
            Units(left["mean"], right["mean"], own[0], own[-1]),
            Units(left["first_mean"], right["first_mean"], firsts[0], firsts[-1]),
        )
        after = nngp.scaled(w).shifted(b), nngp.scaled(w_ntk).shifted(b_ntk) + ntk.scaled(w)
        return *after[: len(kernels)], firsts, 0 * is_first

    @property
    def _is_first(self) -> Array:
        return jax.nn.one_hot(0, len(self.table) - 1, dtype=self.table.dtype)
