"""Chooses between compiling a program and running it in NumPy.

The choice rests on the program and its shapes, and never on a clock or on what has been compiled
before. So the same job always rounds in the same way.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from pinntk.util.devices import is_traced
from pinntk.util.uncompiled.steps import Steps, Unknown, steps_of

# The entries that NumPy computes in the time that XLA takes for a program, and for each equation.
_PER_PROGRAM, _PER_EQUATION = 20_000_000, 200_000
_LARGEST = 2**21  # entries of one array

_uses = contextvars.ContextVar[int | None]("uses", default=None)
_compiles_all = contextvars.ContextVar("compiles_all", default=False)


@contextlib.contextmanager
def seldom(uses: int | None = 1) -> Iterator[None]:
    """Declare that each program in a block is used only so many times, or with None, often."""
    token = _uses.set(uses)
    try:
        yield
    finally:
        _uses.reset(token)


@contextlib.contextmanager
def compiling_all() -> Iterator[None]:
    """Compile every program in a block, whatever `seldom` declares, so as to test the device."""
    token = _compiles_all.set(True)
    try:
        yield
    finally:
        _compiles_all.reset(token)


def cheaply(program: Any, *arguments: Any, calls: int = 1, **static: Any) -> Any:
    """The result of a jitted `program`, which is compiled unless NumPy is quicker.

    Its `static` arguments are given by name, and one use of it takes so many `calls`. Outside
    `seldom`, every program is compiled.
    """
    uses = _uses.get()
    if (
        uses is None
        or _compiles_all.get()
        or jax.config.values["jax_disable_jit"]
        or is_traced(arguments)
    ):
        return program(*arguments, **static)
    traced = program.trace(*arguments, **static)
    steps = _if_quicker(traced.jaxpr, uses * calls)
    if steps is None:
        return program(*arguments, **static)
    with np.errstate(all="ignore"):
        results = steps(*jax.tree.leaves(arguments))
    return jax.tree.unflatten(jax.tree.structure(traced.out_info), jax.device_put(results))


def _if_quicker(jaxpr: Any, calls: int) -> Steps | None:
    if is_traced(jaxpr.consts):
        return None
    try:
        steps = steps_of(jaxpr)
    except Unknown:
        return None
    equations, work, largest = steps.size
    is_quicker = calls * work < _PER_PROGRAM + _PER_EQUATION * equations
    return steps if is_quicker and largest <= _LARGEST else None
