"""DeepXDE's boundary and initial conditions as terms.

Their own `error` methods are not called: those cache by the identity of an array, and would keep
values for points that are long gone.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import deepxde
import numpy as np
from deepxde import icbc

from pinntk.errors import InputError
from pinntk.geometry.box import Face
from pinntk.operators import indices as multi
from pinntk.operators.foreign import Foreign, Tangent
from pinntk.problem.space import Space

_PROBED_POINTS = 64

Table = dict[str, Any]


class Read(NamedTuple):
    """One of DeepXDE's conditions as the `table` of a term.

    `points` are those that it is trained on, if the table has others. `share` is the share of
    DeepXDE's rows that are not zero by construction.
    """

    table: Table
    points: np.ndarray | None = None
    share: float = 1.0


@dataclasses.dataclass(frozen=True)
class Reader:
    """Turns DeepXDE's conditions into terms on the region of `frame`.

    `operator` makes an operator of a function that the user wrote for their `backend`.
    """

    frame: Space
    model: Any
    backend: Any
    operator: Callable[[Any, np.ndarray], Foreign]

    def read(self, bc: Any, points: np.ndarray) -> Read:
        """The term for the condition `bc`, which DeepXDE trains on these `points`."""
        if isinstance(bc, icbc.PeriodicBC):
            return self._periodic(bc, points)
        if isinstance(bc, icbc.PointSetBC | icbc.PointSetOperatorBC):
            return self._measured(bc, points)
        equation = self._equation(bc, points)
        shares = {part: _takes(bc, x).mean() for part, x in self._parts().items()}
        parts = [part for part, share in shares.items() if share > 2 / _PROBED_POINTS]
        if not parts or not self.frame.region.on_edge(self._inside(points)).all():
            return Read({"equation": equation, "points": self._inside(points)})
        if min(shares[part] for part in parts) < 1:
            equation = _Masked(equation, bc)
        return Read(
            {"equation": equation, "on": parts, "points": max(len(points), 8 * len(parts))}, points
        )

    def _equation(self, bc: Any, points: np.ndarray) -> Foreign:
        fields = len(self.frame.fields)
        if isinstance(bc, icbc.DirichletBC | icbc.IC | icbc.NeumannBC):
            function = bc.func.__wrapped__.__wrapped__  # without the cache
            right = functools.partial(self.backend.stated_values, self.model, function)
            return _Stated(bc, right, fields, points.shape[1])
        if isinstance(bc, icbc.RobinBC):

            def robin(x: Any, y: Any, at: np.ndarray) -> Any:
                slope = self.backend.normal_derivative(x, y, bc.component, _normals(bc, at))
                return slope - bc.func(at, y)

            return self.operator(robin, points)
        if isinstance(bc, icbc.OperatorBC):
            return self.operator(bc.func, points)
        raise InputError("this kind of condition is not supported")

    def _inside(self, points: np.ndarray) -> np.ndarray:
        """The points, moved into the box. In float32 one on the edge can lie just outside."""
        return np.clip(points, self.frame.box.low, self.frame.box.high)

    def _parts(self) -> dict[str, np.ndarray]:
        """Points on each part of the boundary, by its name in `on`."""
        box, region, found = self.frame.box, self.frame.region, {}
        faces = [Face(axis, high) for axis in range(len(box.names)) for high in (False, True)]
        names = [f"{box.names[face.axis]} = {box.position(face)!r}" for face in faces]
        shapes = getattr(region, "shape_names", [])
        for name in shapes + [n for n in names if not shapes or n.startswith("t ")]:
            try:
                parts = region.parts([name], self.frame.scope)
            except InputError:  # it bounds nothing
                continue
            found[name] = region.sample(parts, _PROBED_POINTS, None, np.random.default_rng(0))[0]
        return found

    def _periodic(self, bc: Any, points: np.ndarray) -> Read:
        first, second = np.split(points, 2)
        apart, name = (first != second).any(axis=1), self.frame.box.names[bc.component_x]
        field = self.frame.fields[bc.component]
        match = f"diff({field}, {name})" if bc.derivative_order else field
        table = {"periodic": name, "match": match, "points": max(int(apart.sum()), 1)}
        return Read(table, first[apart], float(apart.mean()))

    def _measured(self, bc: Any, points: np.ndarray) -> Read:
        values = self.backend.as_constant(self.model, bc.values)
        if values.ndim and bc.batch_size is not None:
            values = values[bc.batch_indices]
        values = (
            np.reshape(values, (len(points), -1)) if values.size > 1 else values + 0 * points[:, :1]
        )
        names = [f"seen{k}" for k in range(values.shape[1])]
        columns = dict(
            zip(
                [*self.frame.box.names, *names],
                np.hstack([self._inside(points), values]).T,
                strict=True,
            )
        )
        # These are the points that the user trains on, so their units are not in doubt.
        table = {"columns": columns, "scale": dict.fromkeys(self.frame.box.names, 1.0)}
        if isinstance(bc, icbc.PointSetOperatorBC):
            equation = self.operator(bc.func, points)
            return Read({"equation": equation, "rhs": "seen0", "points": table})
        fields = [self.frame.fields[k] for k in np.atleast_1d(bc.component)]
        equations = [f"{f} = {names[k % len(names)]}" for k, f in enumerate(fields)]
        return Read({"equation": equations, "points": table})


def _native(points: np.ndarray) -> np.ndarray:
    return np.asarray(points, deepxde.config.real(np))


def _takes(bc: Any, points: np.ndarray) -> np.ndarray:
    """The mask of the `points` that a condition's own filter accepts."""
    x = _native(points)
    if isinstance(bc, icbc.IC):
        return np.ravel(bc.on_initial(x, bc.geom.on_initial(x))).astype(bool)
    return np.ravel(bc.on_boundary(x, bc.geom.on_boundary(x))).astype(bool)


def _normals(bc: Any, points: np.ndarray) -> np.ndarray:
    return np.array(bc.geom.boundary_normal(_native(points)), np.float64)


class _Stated(Foreign):
    """A field or its normal derivative, less a function `right` of the points."""

    linear, equations = True, 1

    def __init__(
        self, bc: Any, right: Callable[[np.ndarray], np.ndarray], fields: int, dimension: int
    ) -> None:
        self._right = right
        self._bc, self.fields, self.__qualname__ = bc, fields, type(bc).__name__
        lowest = multi.up_to(1, dimension)
        self.indices = lowest[1:] if isinstance(bc, icbc.NeumannBC) else lowest[:1]

    def tangent(
        self, points: np.ndarray, values: np.ndarray, unknowns: Mapping[str, float]
    ) -> Tangent:
        slopes = np.zeros((len(points), 1, *values.shape[1:]))
        axes = [index.index(1) for index in self.indices if any(index)]
        slopes[:, 0, self._bc.component] = _normals(self._bc, points)[:, axes] if axes else 1
        right = np.reshape(self._right(np.asarray(points)), (-1, 1))
        residuals = np.einsum("pefi,pfi->pe", slopes, values) - right
        return Tangent(residuals, slopes, np.zeros((len(points), 1, len(unknowns))))


class _Masked(Foreign):
    """An operator that is zero at the points which its condition's own filter leaves out."""

    def __init__(self, inner: Foreign, bc: Any) -> None:
        self._inner, self._bc, self.__qualname__ = inner, bc, type(bc).__name__
        self.indices, self.fields, self.equations = inner._shape
        self.linear = inner.linear

    def tangent(
        self, points: np.ndarray, values: np.ndarray, unknowns: Mapping[str, float]
    ) -> Tangent:
        taken, found = _takes(self._bc, points), self._inner.tangent(points, values, unknowns)
        return Tangent(*(np.where(taken, part.T, 0).T for part in found))
