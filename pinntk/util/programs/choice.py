"""Chooses the quickest way to run a program: in NumPy, compiled roughly, or compiled in full.

The choice rests on the program and its shapes, and never on a clock or on what has been compiled
before. So the same job always rounds in the same way.
"""

import contextlib
import contextvars
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from pinntk.util.devices import is_traced, is_tracing
from pinntk.util.programs.rough import roughly
from pinntk.util.programs.size import Size, size_of
from pinntk.util.programs.steps import Steps, Unknown, steps_of

# Times are counted in entries that NumPy computes, which take a little over a nanosecond each.
_COMPILING = 30_000_000  # any program, however short
_ROUGHLY, _IN_FULL = 350_000, 1_100_000  # compiling one equation
_PYTHON_STEP = 3000
_OPTIMISED_ENTRY = 0.2  # roughly compiled code is about as fast as NumPy
_LARGEST = 2**21  # entries of one array in NumPy, which keeps many alive

FEW = 6
"""About how often the analysis of one run uses each of its programs."""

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


def is_seldom() -> bool:
    """Whether the caller is inside `seldom`, where `cheaply` may avoid compiling in full."""
    return _uses.get() is not None and not _compiles_all.get()


def cheaply(program: Any, *arguments: Any, calls: int = 1, **static: Any) -> Any:
    """The result of a jitted `program`, from NumPy or from compiled code, as is quickest.

    Its `static` arguments are given by name, and one use of it takes so many `calls`. Outside
    `seldom`, every program is compiled in full.
    """
    run = cheapest(program, *arguments, calls=calls, **static)
    return jax.device_put(run(*arguments)) if isinstance(run, InNumpy) else run(*arguments)


def cheapest(program: Any, *like: Any, calls: int = 1, **static: Any) -> Callable[..., Any]:
    """The function that `cheaply` calls, for arguments of the same shapes and types as `like`.

    If it is `InNumpy`, its results are NumPy's arrays.
    """
    uses = _uses.get() if is_seldom() else None
    compiled = functools.partial(program, **static)
    if uses is None or jax.config.values["jax_disable_jit"] or is_traced(like):
        return compiled
    traced = program.trace(*like, **static)
    if is_traced(traced.jaxpr.consts):
        return compiled
    in_numpy, rough, in_full = _times(size_of(traced.jaxpr.jaxpr), uses * calls)
    if in_numpy < min(rough, in_full) and (steps := _steps_if_known(traced.jaxpr)):
        return InNumpy(steps, jax.tree.structure(traced.out_info))
    if rough < in_full and not is_tracing():
        return functools.partial(roughly(program, tuple(static)), **static)
    return compiled


@dataclasses.dataclass(frozen=True)
class InNumpy:
    """A program that runs in NumPy. It holds Python's lock, so threads would only slow it."""

    steps: Steps
    results: Any  # the structure of their tree

    def __call__(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            found = self.steps(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(self.results, found)


def _times(size: Size, calls: int) -> tuple[float, float, float]:
    """The time of so many `calls` in NumPy, compiled roughly, and compiled in full."""
    work = calls * size.work
    in_numpy = work + calls * _PYTHON_STEP * size.steps if size.largest <= _LARGEST else np.inf
    rough = _COMPILING + _ROUGHLY * size.equations + work
    in_full = _COMPILING + _IN_FULL * size.equations + _OPTIMISED_ENTRY * work
    return in_numpy, rough, in_full


@functools.lru_cache(256)
def _steps_if_known(jaxpr: Any) -> Steps | None:
    try:
        return steps_of(jaxpr)
    except Unknown:
        return None
