"""The parts of a formula that read the fields at other points than the row's own.

Each is a weighted sum over some nodes, S = Σ_q w_q f(x_q), and stands in its formula as one symbol.
An integral sums over a quadrature's nodes, and a jump over a node on each side of a wall.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import sympy

from pinntk.operators.expressions import Step, Where

SIDE = sympy.Symbol("side of the wall")  # 1 at the node outside, and −1 at that inside

# The summands of what a term on a joint may ask for. A formula alone stands for its average.
SIDED = {
    "jump": lambda f: SIDE * f,
    "outside": lambda f: Where(Step(SIDE), f, 0),
    "inside": lambda f: Where(Step(SIDE), 0, f),
}
NAMES = ("integral", "outer", *SIDED)


@dataclasses.dataclass(frozen=True)
class Integral:
    """A quadrature along some `axes`, across the region or between two `limits`."""

    axes: tuple[int, ...]
    limits: tuple[sympy.Expr, ...] = ()


@dataclasses.dataclass(frozen=True)
class Sides:
    """The two nodes that lie a rounding error inside and outside a wall."""


@dataclasses.dataclass(frozen=True)
class Tested:
    """A quadrature over the support of a row's test function, along the `axes` of space."""

    axes: tuple[int, ...]


Nodes = Integral | Sides | Tested


class Summed(NamedTuple):
    """A `summand`, and the `nodes` over which it is summed."""

    nodes: Nodes
    summand: sympy.Expr


def outer(coordinate: sympy.Symbol) -> sympy.Symbol:
    """The symbol of the row's own value of a coordinate, within an integral along it."""
    return sympy.Symbol(f"outer {coordinate}")


def tested_by(axis: int | None = None) -> sympy.Symbol:
    """The symbol of a row's test function, or of its derivative along an `axis`."""
    return sympy.Symbol(f"test function {axis}")


def of_kind(sums: Mapping[sympy.Symbol, Summed], *kinds: type) -> dict[sympy.Symbol, Summed]:
    """Those of the `sums` whose nodes are of one of these `kinds`."""
    return {symbol: one for symbol, one in sums.items() if isinstance(one.nodes, kinds)}
