"""Control over what XLA's CPU backend keeps in memory."""

from typing import TypeVar

import jax
from jax import lax

from pinntk.util.devices import on_cpu

T = TypeVar("T")


def stored(tree: T) -> T:
    """Make XLA compute each array of `tree` once and store it. The values are unchanged.

    On a CPU, XLA gives each result its own loop and repeats in it all the cheap arithmetic behind
    that result. It drops optimisation barriers before it decides, but it never repeats a division.
    So divide by a 1 that a barrier hides until then, and that costs nothing afterwards.
    """
    if not on_cpu():
        return tree
    ones = jax.tree.map(lambda x: lax.full(x.shape, 1, x.dtype), tree)
    return jax.tree.map(lax.div, *lax.optimization_barrier((tree, ones)))
