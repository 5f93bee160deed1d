"""The search for steps in the Python coefficients that a named operator differentiates.

JAX differentiates a step to 0, which would silently turn ∇·(κ ∇u) into κ Δu. The two have the same
values, so a named operator has to `declare` which coefficients stand under its derivative.

A step is then found by value. Over a segment [a, b], the trapezoid rule's defect

    |κ(b) − κ(a) − (b − a) (κ′(a) + κ′(b)) / 2|

vanishes with b − a unless κ jumps. So segments are bisected towards the larger defect, down to
round-off, where a coefficient that is steep but smooth has none left.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.stats import qmc

from pinntk.operators.pointwise import Unknowns

_SEGMENTS = 2048
_LENGTH = 1 / 16  # of a segment, relative to the box
_LEAST_STEP = 1e-4  # relative to the coefficient, so that float32's round-off inside it is no step
_STEEPER = 32  # how many times a step exceeds the change that the slopes at its ends explain


class Applicable(Protocol):
    """An operator that is hashable, so that the search compiles once for it."""

    def apply(
        self, fields: Callable[[Array], Array], x: Array, normal: Array, unknowns: Unknowns
    ) -> Array: ...


class Declared(NamedTuple):
    """A coefficient under a divergence at `x`, which runs over the axes of `space`.

    If its value is a tensor, the divergence runs over that tensor's `axis`.
    """

    function: Callable[[Array], Any]
    x: Array
    space: np.ndarray
    axis: int


class Jump(NamedTuple):
    """A `point` at which a coefficient jumps, along an `axis` in which it is differentiated."""

    point: np.ndarray
    axis: int


_declared: contextvars.ContextVar[list[Declared] | None] = contextvars.ContextVar(
    "declared", default=None
)


def declare(coefficient: Any, x: Array, space: np.ndarray, axis: int = 0) -> None:
    """Report that the running operator takes a divergence of `coefficient` at its point `x`."""
    found = _declared.get()
    if found is not None and callable(coefficient):
        found.append(Declared(coefficient, x, space, axis))


@contextlib.contextmanager
def declarations() -> Iterator[list[Declared]]:
    """Collect what the operators that run inside this context `declare`."""
    found: list[Declared] = []
    token = _declared.set(found)
    try:
        yield found
    finally:
        _declared.reset(token)


def find_step(
    operator: Applicable,
    fields: int,
    unknowns: Unknowns,
    bounds: Float[np.ndarray, "2 dim"],
    encloses: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Jump | None:
    """Find a step in a declared coefficient, within `bounds` and at a point that is enclosed."""
    gaps = 4 * np.spacing(np.abs(bounds).max(axis=0))
    sides = np.maximum(bounds[1] - bounds[0], gaps)
    axes, a, b = _segments(bounds, gaps)
    directions = np.eye(len(sides), dtype=bounds.dtype)[axes]

    def at(points: np.ndarray) -> np.ndarray:
        return np.array(_values(operator, fields, points, directions, sides, unknowns), np.float64)

    def lengths(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return (end - start).sum(axis=1, keepdims=True)

    try:
        at_a, at_b = at(a), at(b)
    except jax.errors.UnexpectedTracerError:  # it exists only within the operator's own `vmap`
        return None
    sizes = np.nan_to_num(np.fmax(np.abs(at_a[0]), np.abs(at_b[0])), posinf=0)
    # Cancellation leaves tiny steps where a smooth coefficient, such as 1 + tanh(x), is near 0.
    least = _LEAST_STEP * sizes + 16 * np.finfo(bounds.dtype).eps * sizes.max(axis=0)
    while (lengths(a, b)[:, 0] > gaps[axes]).any():
        middle = (a + b) / 2
        at_middle = at(middle)
        first = _defects(at_a, at_middle, lengths(a, middle), least)
        second = _defects(at_middle, at_b, lengths(middle, b), least)
        if not (np.maximum(first, second) > 1).any():
            return None
        in_first = (first > second)[:, None]
        a, at_a = np.where(in_first, a, middle), np.where(in_first, at_a, at_middle)
        b, at_b = np.where(in_first, middle, b), np.where(in_first, at_middle, at_b)

    with np.errstate(invalid="ignore"):
        explained = np.maximum(np.abs(at_a[1]), np.abs(at_b[1])) * gaps[axes, None]
        jumps = (np.abs(at_b[0] - at_a[0]) > least + _STEEPER * explained).any(axis=1)
    if encloses:
        jumps &= encloses(a.astype(np.float64))
    return Jump(a[jumps.argmax()], int(axes[jumps.argmax()])) if jumps.any() else None


def _segments(bounds: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Well-spread segments that each run along one coordinate: that axis, and their two ends."""
    low, high = bounds
    centres = low + qmc.Sobol(len(low), rng=0).random(_SEGMENTS) * (high - low)
    axes = np.random.default_rng(0).integers(len(low), size=_SEGMENTS)
    halves = np.eye(len(low))[axes] * (high - low) * _LENGTH / 2
    # A step on the boundary itself, as in x < 1 on [0, 1], divides nothing.
    a, b = (np.clip(centres + step, low + gaps, high - gaps) for step in (-halves, halves))
    return axes, a.astype(bounds.dtype), b.astype(bounds.dtype)


@np.errstate(all="ignore")  # a coefficient need not be defined all over the box
def _defects(
    start: np.ndarray, end: np.ndarray, lengths: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """Each segment's largest defect in units of the `least` step, from (values, slopes)."""
    defects = np.abs(end[0] - start[0] - lengths * (start[1] + end[1]) / 2)
    return np.nan_to_num(defects / least).max(axis=1, initial=0)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _values(
    operator: Applicable,
    fields: int,
    points: Array,
    directions: Array,
    sides: Array,
    unknowns: Unknowns,
) -> tuple[Array, Array]:
    """The coefficients' entries that are differentiated in each direction, and those slopes."""

    def trial_fields(y: Array) -> Array:  # for a coefficient that depends on u
        return 3 * jnp.sin(7 * jnp.sum(y / sides) + jnp.arange(fields))

    def entries(x: Array, direction: Array) -> Array:
        with declarations() as found:
            operator.apply(trial_fields, x, jnp.full_like(x, jnp.nan), unknowns)
        parts = [jnp.zeros(0, x.dtype)]
        for coefficient in found:
            if coefficient.x is not x:  # the operator was applied at some other point
                continue
            space = coefficient.space
            value = jnp.asarray(coefficient.function(x), x.dtype)
            if value.size == 1:
                value = jnp.full((len(space),) * (coefficient.axis + 1), value.reshape(()))
            parts.append(jnp.tensordot(direction[space], value, (0, coefficient.axis)).ravel())
        return jnp.concatenate(parts)

    def along(x: Array, direction: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda y: entries(y, direction), (x,), (direction,))

    return jax.vmap(along)(points, directions)
