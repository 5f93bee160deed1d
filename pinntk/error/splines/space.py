"""Tensor products of B-splines over a box, numbered so that their normal matrix is banded."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.interpolate import BSpline

from pinntk.operators.indices import Indices

_OVERSAMPLING = 1.6  # points for each function, along an axis


@dataclasses.dataclass(frozen=True)
class LocalBasis:
    """The B-splines that are not zero at each of some points.

    `columns` has their numbers in the space. `tables[axis][n]` has the n-th derivatives of their
    factors along that axis.
    """

    columns: Int[np.ndarray, "points fields local"]
    tables: list[dict[int, Float[np.ndarray, "points side"]]]

    def derivative(self, index: Sequence[int]) -> Float[np.ndarray, "points local"]:
        """One partial derivative of each of these B-splines."""
        return functools.reduce(_outer, (t[n] for t, n in zip(self.tables, index, strict=True)))

    def values(self, weights: np.ndarray, indices: Indices) -> Float[np.ndarray, "points fields n"]:
        """The derivatives `indices` of the fields that have these `weights`."""
        near = weights[self.columns]
        return np.stack([np.einsum("pfl,pl->pf", near, self.derivative(i)) for i in indices], -1)


def _outer(left: np.ndarray, right: np.ndarray, how: np.ufunc = np.multiply) -> np.ndarray:
    return how(left[:, :, None], right[:, None]).reshape(len(left), left.shape[1] * right.shape[1])


@dataclasses.dataclass(frozen=True, eq=False)
class SplineSpace:
    """The splines of one `degree` on a rectangular mesh, with one copy for each of the `fields`.

    `breaks` are the edges of the cells along each axis. The two ends of a `periodic` axis are
    numbered next to each other, since rows couple them.
    """

    breaks: tuple[np.ndarray, ...]
    degree: int
    fields: int
    periodic: frozenset[int] = frozenset()

    @property
    def cells(self) -> int:
        return math.prod(len(edges) - 1 for edges in self.breaks)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of B-splines along each axis."""
        return tuple(len(edges) - 1 + self.degree for edges in self.breaks)

    @property
    def size(self) -> int:
        return self.fields * math.prod(self.shape)

    @functools.cached_property
    def _places(self) -> list[np.ndarray]:
        """What each function along an axis adds to a column's number. The fields run fastest."""

        def band(axes: tuple[int, ...]) -> int:
            width = math.prod(self.shape[a] for a in axes[:-1])
            return 2 * width if axes[-1] in self.periodic else width

        places, stride = {}, self.fields
        for axis in min(itertools.permutations(range(len(self.shape))), key=band):
            count = self.shape[axis]
            rank = np.arange(count)
            if axis in self.periodic:  # first, last, second, ...
                rank = np.minimum(2 * rank, 2 * (count - rank) - 1)
            places[axis] = rank * stride
            stride *= count
        return [places[axis] for axis in range(len(self.shape))]

    @functools.cached_property
    def numbers(self) -> Int[np.ndarray, "*shape fields"]:
        """The column of each B-spline of each field."""
        return functools.reduce(np.add.outer, [*self._places, np.arange(self.fields)])

    @functools.cached_property
    def _splines(self) -> list[BSpline]:
        """The B-splines of each axis, summed into degree + 1 groups whose members never overlap."""
        side = self.degree + 1
        return [
            BSpline(np.pad(edges, self.degree, "edge"), np.eye(side)[np.arange(n) % side], side - 1)
            for edges, n in zip(self.breaks, self.shape, strict=True)
        ]

    def at(self, points: Float[np.ndarray, "points dim"], indices: Indices) -> LocalBasis:
        """The B-splines at `points`, with what the derivatives `indices` need."""
        side = self.degree + 1
        columns, tables = [], []
        for axis, (x, edges) in enumerate(zip(points.T, self.breaks, strict=True)):
            cell = np.clip(np.searchsorted(edges, x, "right") - 1, 0, len(edges) - 2)[:, None]
            columns.append(self._places[axis][cell + (np.arange(side) - cell) % side])
            tables.append({n: self._splines[axis](x, n) for n in {i[axis] for i in indices}})
        first = functools.reduce(functools.partial(_outer, how=np.add), columns)
        return LocalBasis(
            (first[:, None] + np.arange(self.fields)[:, None]).astype(np.int32), tables
        )

    def quadrature(self, fixed: dict[int, float]) -> tuple[np.ndarray, np.ndarray]:
        """Gauss points in every cell, and their weights. The axes in `fixed` get one place."""
        fewest = 3 if len(self.shape) == 1 else 2
        lines, lengths = [], []
        for axis, (edges, count) in enumerate(zip(self.breaks, self.shape, strict=True)):
            each = max(math.ceil(_OVERSAMPLING * count / (len(edges) - 1)), fewest)
            nodes, shares = np.polynomial.legendre.leggauss(each)
            halves = np.diff(edges)[:, None] / 2
            line = (edges[:-1, None] + halves * (nodes + 1)).ravel()
            length = (halves * shares).ravel()
            lines.append(np.array([fixed[axis]]) if axis in fixed else line)
            lengths.append(np.ones(1) if axis in fixed else length)
        return grid(lines), grid(lengths).prod(axis=1)


def grid(lines: Sequence[np.ndarray]) -> Float[np.ndarray, "points dim"]:
    return np.stack([line.ravel() for line in np.meshgrid(*lines, indexing="ij")], axis=1)
