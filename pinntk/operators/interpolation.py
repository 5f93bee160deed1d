"""Functions of the coordinates that are known from a table, and their place in formulas."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.interpolate
import scipy.spatial
import sympy
from jaxtyping import Array, Float

from pinntk.errors import InputError
from pinntk.util import limits

DEGREES = {"nearest": 0, "linear": 1, "cubic": 3, "quintic": 5}
ROUNDING = 1e-5  # of a side's length: how far six printed digits can move a point

Points = Float[np.ndarray, "points dim"]


@dataclasses.dataclass(frozen=True, eq=False)
class Interpolant:
    """A function of the coordinates `names` that interpolates a table, and is NaN outside it.

    With no `method`, it is defined at the table's own `points` only.
    """

    label: str
    method: str | None
    names: tuple[str, ...]
    points: Points
    function: Callable[..., np.ndarray]

    @property
    def scattered(self) -> bool:
        return not isinstance(self.function, _Spline)

    def expression(self) -> sympy.Expr:
        return _tabulated(self, (0,) * len(self.names))(*map(sympy.Symbol, self.names))

    def near(self, points: Points) -> np.ndarray:
        """Whether each point is no further from the table than the table's own spacing there."""
        scale = _extent(self.points)
        return _near(scipy.spatial.KDTree(self.points / scale), points / scale)

    def require_smooth(self, order: int, name: str) -> None:
        """Refuse a derivative of `order` in the coordinate `name` that the method cannot give."""
        if self.method is None:
            raise self.not_interpolated(f"is differentiated in {name}")
        if order < DEGREES[self.method]:
            return
        enough = [method for method, degree in DEGREES.items() if degree > order]
        remedy = (
            f'use interpolation = "{enough[0]}"' if enough else "tabulate the derivative itself"
        )
        if enough and self.scattered:
            remedy = f'give the values on a full grid, with interpolation = "{enough[0]}"'
        raise InputError(
            f"{self.label} is differentiated to order {order} in {name}, and its {self.method} "
            f"interpolation is not smooth enough for that; {remedy}, or write the equation in "
            "first-order flux form, with the flux as one more field"
        )

    def require_reach(self, points: Points) -> None:
        """Refuse `points` at which the function is not defined."""
        beyond = np.isnan(self.function(points))
        if beyond.any():
            need = f"is needed at {_place(self.names, points[beyond.argmax()])}"
            if self.method is None:
                raise self.not_interpolated(need)
            raise InputError(
                f"{self.label} {need}, outside its table's points ({self.span}), and is never "
                "extrapolated; extend the table or shrink the domain"
            )

    @property
    def span(self) -> str:
        spans = zip(self.names, self.points.min(axis=0), self.points.max(axis=0), strict=True)
        return ", ".join(f"{name} from {low:.6g} to {high:.6g}" for name, low, high in spans)

    def not_interpolated(self, need: str) -> InputError:
        return InputError(
            f"{self.label} {need}, but is known at its table's own points only; state an "
            'interpolation beside table = "..."'
        )


class Tabulated(sympy.Function):
    """An interpolant in a SymPy expression, differentiated `orders` times in each coordinate."""

    interpolant: ClassVar[Interpolant]
    orders: ClassVar[tuple[int, ...]]

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        axis = argindex - 1
        orders = tuple(n + (a == axis) for a, n in enumerate(self.orders))
        self.interpolant.require_smooth(orders[axis], self.interpolant.names[axis])
        return _tabulated(self.interpolant, orders)(*self.args)

    def at(self, coordinates: Sequence[Any]) -> Any:
        function = self.interpolant.function
        if not any(isinstance(x, jax.Array) for x in coordinates):
            points = np.stack(np.broadcast_arrays(*coordinates), axis=-1)
            return function(points, self.orders) if any(self.orders) else function(points)
        if self.interpolant.method is None:
            raise self.interpolant.not_interpolated("is needed as a function")
        if not isinstance(function, _Spline):
            raise InputError(f"here {self.interpolant.label} needs its values on a full grid")
        return function.traceable(jnp.stack(coordinates), self.orders)


@functools.lru_cache(maxsize=256)
def _tabulated(interpolant: Interpolant, orders: tuple[int, ...]) -> Any:
    # SymPy sorts functions by their names, so two tables need two names.
    name = f"{interpolant.label} {orders}"
    return type(name, (Tabulated,), {"interpolant": interpolant, "orders": orders})


def interpolant(
    label: str, method: str | None, names: Sequence[str], points: Points, values: np.ndarray
) -> Interpolant:
    """Interpolate a table: by a spline if its rows fill a grid, and otherwise over triangles."""
    lines, places = zip(*map(_grid_line, points.T), strict=True)
    for name, line in zip(names, lines, strict=True):
        least = max(DEGREES[method] + 1, 2) if method else 0
        if len(line) < least:
            raise InputError(
                f"{method} interpolation needs at least {least} values of {name}, and the table "
                f"has {len(line)}"
            )
    cells, first, cell = np.unique(
        np.stack(places, axis=1), axis=0, return_index=True, return_inverse=True
    )
    # A mesh lists a node once for each part that has it, with values that differ by rounding.
    slack = ROUNDING * np.ptp(values) + 1e-12 * np.abs(values)
    conflicting = np.abs(values - values[first][cell]) > slack
    if conflicting.any():
        row = conflicting.argmax()
        raise InputError(
            f"the table has two values at {_place(names, points[row])}, "
            f"{values[first][cell[row]]:g} and {values[row]:g}; keep one, or add the column of "
            "the coordinate that differs"
        )
    points, values = points[first], values[first]
    shape = [len(line) for line in lines]
    function: Callable[..., np.ndarray]
    if method is None:
        function = _lookup(points, values)
    elif len(cells) == math.prod(shape):
        function = _spline(lines, values.reshape(shape), DEGREES[method])
    elif DEGREES[method] > 1:
        raise InputError(
            f"{method} interpolation needs a full grid, and the table has {len(cells):,} of the "
            f"{' × '.join(map(str, shape))} combinations of {', '.join(names)}; scattered points "
            'can be "linear" or "nearest"'
        )
    else:
        function = _scattered(points, values, method)
    return Interpolant(label, method, tuple(names), points, function)


def _grid_line(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of `x`, with 0.1 + 0.2 the same as 0.3, and the place of each entry."""
    exact, place = np.unique(x, return_inverse=True)
    new = np.append(True, np.diff(exact) > 1e-12 * np.ptp(exact))
    return exact[new], (np.cumsum(new) - 1)[place]


@dataclasses.dataclass(frozen=True, eq=False)
class _Spline:
    """A tensor product of B-splines, with not-a-knot ends."""

    knots: tuple[np.ndarray, ...]
    coefficients: np.ndarray
    degree: int

    def __call__(self, points: Points, orders: tuple[int, ...] | None = None) -> np.ndarray:
        spline = scipy.interpolate.NdBSpline(self.knots, self.coefficients, self.degree)
        low, high = np.array([knots[[0, -1]] for knots in self.knots]).T
        inside = np.abs(points - np.clip(points, low, high)) <= ROUNDING * (high - low)
        return np.where(inside.all(axis=-1), spline(points, nu=orders), np.nan)

    def traceable(self, x: Float[Array, " dim"], orders: tuple[int, ...]) -> Array:
        """The value at one point, by de Boor's algorithm, which JAX can differentiate."""
        if any(orders):
            axis = int(np.flatnonzero(orders)[0])
            lower = tuple(n - (a == axis) for a, n in enumerate(orders))
            return jax.jacfwd(self.traceable)(x, lower)[axis]
        k = self.degree
        value = jnp.asarray(self.coefficients)
        for y, t in zip(x, map(jnp.asarray, self.knots), strict=True):
            span = jnp.clip(jnp.searchsorted(t, y, side="right") - 1, k, len(value) - 1)
            parts = [value[span - k + j] for j in range(k + 1)]
            for r in range(1, k + 1):
                for j in range(k, r - 1, -1):
                    share = (y - t[span - k + j]) / (t[span + 1 + j - r] - t[span - k + j])
                    parts[j] = (1 - share) * parts[j - 1] + share * parts[j]
            value = parts[k]
        return value


def _spline(lines: Sequence[np.ndarray], values: np.ndarray, degree: int) -> _Spline:
    knots = []
    for axis, x in enumerate(lines):
        if degree:
            along = scipy.interpolate.make_interp_spline(x, values, degree, axis=axis)
            values = np.moveaxis(along.c, 0, axis)
            knots.append(along.t)
        else:  # each value holds over its own cell, so the cells at the ends reach past it
            padded = np.concatenate([[2 * x[0] - x[1]], x, [2 * x[-1] - x[-2]]])
            knots.append((padded[:-1] + padded[1:]) / 2)
    return _Spline(tuple(knots), np.ascontiguousarray(values), degree)


def _lookup(points: Points, values: np.ndarray) -> Callable[[Points], np.ndarray]:
    scale = _extent(points)
    padded = np.append(values, np.nan)  # the tree gives the number after the last for no match
    tree = scipy.spatial.KDTree(points / scale)

    def function(where: Points) -> np.ndarray:
        return padded[tree.query(where / scale, p=np.inf, distance_upper_bound=ROUNDING)[1]]

    return function


def _extent(points: Points) -> np.ndarray:
    """The table's length along each coordinate, or the size of a coordinate that is constant."""
    extent = np.ptp(points, axis=0)
    extent = np.where(extent > 1e-12 * np.abs(points[0]), extent, np.abs(points[0]))
    return np.where(extent > 0, extent, 1)


def _scattered(points: Points, values: np.ndarray, method: str) -> Callable[[Points], np.ndarray]:
    if points.shape[1] > limits.SCATTERED_DIMENSION:
        raise InputError(
            f"in more than {limits.SCATTERED_DIMENSION} coordinates, a table must be a full grid"
        )
    centre, scale = points.mean(axis=0), np.ptp(points, axis=0)
    unit = (points - centre) / scale
    try:
        linear = scipy.interpolate.LinearNDInterpolator(unit, values)
    except scipy.spatial.QhullError:
        raise InputError(
            "the table's points lie on a line or a plane; keep only the columns of the coordinates "
            "that it depends on, or use it as a term's points"
        ) from None
    tree = scipy.spatial.KDTree(unit)

    def function(where: Points) -> np.ndarray:
        at = (where - centre) / scale
        found = linear(at)
        found = np.where(np.isnan(found), linear(at * (1 - 4 * ROUNDING)), found)
        if method == "linear":  # a thin or missing triangle must not change a point's own value
            distance, own = tree.query(at, distance_upper_bound=1e-12)
            return np.where(np.isfinite(distance), values.take(own, mode="clip"), found)
        reached = ~np.isnan(found) | _near(tree, at)
        return np.where(reached, values[tree.query(at)[1]], np.nan)

    return function


def _near(tree: scipy.spatial.KDTree, points: Points) -> np.ndarray:
    distance, nearest = tree.query(points)
    neighbours = min(2 * tree.m, tree.n - 1) if tree.m > 1 else 1
    return distance <= tree.query(tree.data[nearest], k=[neighbours + 1])[0][..., 0]


def _place(names: Sequence[str], point: np.ndarray) -> str:
    return ", ".join(f"{name} = {x:.6g}" for name, x in zip(names, point, strict=True))
