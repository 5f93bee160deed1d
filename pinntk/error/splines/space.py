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
    """The functions that reach some points: their `columns`, and tables by axis and order."""

    columns: Int[np.ndarray, "points fields local"]
    tables: list[dict[int, Float[np.ndarray, "points side"]]]

    def derivative(self, index: Sequence[int]) -> Float[np.ndarray, "points local"]:
        return functools.reduce(_outer, (t[n] for t, n in zip(self.tables, index, strict=True)))

    def values(self, weights: np.ndarray, indices: Indices) -> Float[np.ndarray, "points fields n"]:
        near = weights[self.columns]
        return np.stack([np.einsum("pfl,pl->pf", near, self.derivative(i)) for i in indices], -1)


def _outer(left: np.ndarray, right: np.ndarray, how: np.ufunc = np.multiply) -> np.ndarray:
    return how(left[:, :, None], right[:, None]).reshape(len(left), left.shape[1] * right.shape[1])


@dataclasses.dataclass(frozen=True, eq=False)
class SplineSpace:
    """`breaks` are the cells' edges along each axis. Rows tie the two ends of a `folded` axis."""

    breaks: tuple[np.ndarray, ...]
    degree: int
    fields: int
    folded: frozenset[int] = frozenset()

    @property
    def cells(self) -> int:
        return math.prod(len(edges) - 1 for edges in self.breaks)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 + self.degree for edges in self.breaks)

    @property
    def size(self) -> int:
        return self.fields * math.prod(self.shape)

    @functools.cached_property
    def _places(self) -> list[np.ndarray]:
        """What each function along an axis adds to a column's number. The fields run fastest."""

        def band(axes: tuple[int, ...]) -> int:
            return math.prod(self.shape[a] for a in axes[:-1]) * (1 + (axes[-1] in self.folded))

        places, stride = {}, self.fields
        for axis in min(itertools.permutations(range(len(self.shape))), key=band):
            rank = np.arange(count := self.shape[axis])
            if axis in self.folded:  # first, last, second, ...
                rank = np.minimum(2 * rank, 2 * (count - rank) - 1)
            places[axis], stride = rank * stride, stride * count
        return [places[axis] for axis in range(len(self.shape))]

    @functools.cached_property
    def numbers(self) -> Int[np.ndarray, "*shape fields"]:
        return functools.reduce(np.add.outer, [*self._places, np.arange(self.fields)])

    @functools.cached_property
    def _splines(self) -> list[BSpline]:
        """Every (degree + 1)-th function is added up, so a point's few fit in a short row."""
        side = self.degree + 1
        return [
            BSpline(np.pad(edges, self.degree, "edge"), np.eye(side)[np.arange(n) % side], side - 1)
            for edges, n in zip(self.breaks, self.shape, strict=True)
        ]

    def at(self, points: Float[np.ndarray, "points dim"], indices: Indices) -> LocalBasis:
        side, columns, tables = self.degree + 1, [], []
        for axis, (x, edges) in enumerate(zip(points.T, self.breaks, strict=True)):
            cell = np.clip(np.searchsorted(edges, x, "right") - 1, 0, len(edges) - 2)[:, None]
            columns.append(self._places[axis][cell + (np.arange(side) - cell) % side])
            tables.append({n: self._splines[axis](x, n) for n in {i[axis] for i in indices}})
        first = functools.reduce(functools.partial(_outer, how=np.add), columns)
        return LocalBasis(
            (first[:, None] + np.arange(self.fields)[:, None]).astype(np.int32), tables
        )

    def quadrature(self, fixed: dict[int, float]) -> tuple[np.ndarray, np.ndarray]:
        """Gauss points in every cell, or on a face, and the volume that each stands for."""
        lines, lengths = [], []
        for axis, (edges, count) in enumerate(zip(self.breaks, self.shape, strict=True)):
            each = max(
                math.ceil(_OVERSAMPLING * count / (len(edges) - 1)), 2 + (len(self.shape) == 1)
            )
            nodes, shares = np.polynomial.legendre.leggauss(each)
            halves = np.diff(edges)[:, None] / 2
            line, length = (
                (edges[:-1, None] + halves * (nodes + 1)).ravel(),
                (halves * shares).ravel(),
            )
            lines.append(np.array([fixed[axis]]) if axis in fixed else line)
            lengths.append(np.ones(1) if axis in fixed else length)
        return grid(lines), grid(lengths).prod(axis=1)


def grid(lines: Sequence[np.ndarray]) -> Float[np.ndarray, "points dim"]:
    return np.stack([line.ravel() for line in np.meshgrid(*lines, indexing="ij")], axis=1)
