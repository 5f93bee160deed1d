"""A loss term applied to a space of splines, on the host and in double precision."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from jaxtyping import Float

from pinntk.error.splines.space import LocalBasis, SplineSpace
from pinntk.operators.pointwise import Pointwise
from pinntk.util.programs.choice import seldom

_CHUNK = 2048  # points, so that one size is compiled
_USES = 300  # of a chunk's program, over all steps on all meshes
_AT_THE_END = 1e-3  # the weight of a row at the last time, against one at the first
_GAUGE = 1e-2  # the weight of a gauge row


def in_chunks(function: Callable[[np.ndarray], Any], count: int) -> Any:
    """Calls `function` on the numbers below `count`, in chunks of one size, and joins them."""
    chunks = np.resize(np.arange(count), (-(-count // _CHUNK), _CHUNK))
    parts = [function(chunk) for chunk in chunks]
    return jax.tree.map(lambda *each: np.concatenate(each, dtype=np.float64)[:count], *parts)


class TermValues(NamedTuple):
    """A term evaluated at a spline: the fields' derivatives, the residuals, and their slopes."""

    values: Float[np.ndarray, "points fields indices"]
    residuals: Float[np.ndarray, "points equations"]
    slopes: Float[np.ndarray, "points equations fields indices"]
    by_unknown: Float[np.ndarray, "points equations unknowns"]


@dataclasses.dataclass(frozen=True, eq=False)
class CollocatedTerm:
    """One term at its collocation points in a space of splines. Rows run by point, then equation.

    Attributes:
        volumes: the quadrature weight of each point.
        paired: whether each row is the difference between two points, as for periodicity.
        soft: whether the term gives way to the others, as data do to an equation.
        measured: whether it holds at these points only, and may be noisy.
        time: the axis along which the problem evolves from its initial conditions, if it does.
        gauge: whether it only fixes an additive constant that the other terms leave free.
    """

    name: str
    space: SplineSpace
    points: Float[np.ndarray, "points dim"]
    volumes: Float[np.ndarray, " points"]
    rule: Pointwise
    paired: bool = False
    soft: bool = False
    measured: bool = False
    time: int | None = None
    gauge: bool = False

    @functools.cached_property
    def local(self) -> LocalBasis:
        return self.space.at(self.points, self.rule.indices)

    @property
    def emphasis(self) -> Float[np.ndarray, " rows"] | float:
        """Row weights that fall in time, so that an unresolved feature spoils no earlier time."""
        if self.gauge:
            return _GAUGE
        if self.time is None:
            return 1.0
        edges, times = self.space.breaks[self.time], self.points[:, self.time]
        if self.paired:
            times = times[: len(times) // 2]
        shares = (times - edges[0]) / np.ptp(edges)
        return np.repeat(_AT_THE_END**shares, self.rule.equations)

    def where(self, kept: np.ndarray) -> "CollocatedTerm":
        """This term at the points of the mask `kept`."""
        points, volumes, rule = jax.tree.map(
            lambda x: np.asarray(x)[kept], (self.points, self.volumes, self.rule)
        )
        return dataclasses.replace(self, points=points, volumes=volumes, rule=rule)

    def paired_up(self, by_point: Any, sign: int = -1) -> Any:
        """Turns values by point into values by row: a pair gives its difference, or its sum."""
        half = by_point.shape[0] // 2
        return by_point[:half] + sign * by_point[half:] if self.paired else by_point

    def evaluate(self, weights: np.ndarray, unknowns: Mapping[str, float]) -> TermValues:
        """The term at the spline that has these `weights`."""
        values = self.local.values(weights, self.rule.indices)
        if self.rule.linear:
            slopes, offsets = (np.asarray(part, np.float64) for part in self.rule.data)
            residuals = np.einsum("pefi,pfi->pe", slopes, values) + offsets
            return TermValues(values, residuals, slopes, np.zeros((*offsets.shape, len(unknowns))))
        rule = jax.device_get(self.rule)
        known = {name: np.float64(value) for name, value in unknowns.items()}

        def tangent(some: np.ndarray) -> Any:
            return jax.tree.map(lambda x: x[some], rule).tangent(values[some], known)

        with seldom(_USES):
            residuals, slopes, by_name = in_chunks(tangent, len(values))
        by_unknown = np.reshape([by_name[name] for name in unknowns], (-1, *residuals.shape))
        return TermValues(values, residuals, slopes, np.moveaxis(by_unknown, 0, -1))

    def matrix(self, slopes: np.ndarray) -> scipy.sparse.csr_array:
        """The Jacobian of the residuals in the splines' weights, from the term's `slopes`."""
        local = self.local
        table = np.stack([local.derivative(index) for index in self.rule.indices], axis=1)
        entries = slopes.reshape(len(slopes), -1, slopes.shape[-1]) @ table
        width = local.columns[0].size
        count = len(slopes) * self.rule.equations
        columns = np.repeat(local.columns, self.rule.equations, axis=0).ravel()
        starts = np.arange(count + 1, dtype=np.int32) * width
        found = scipy.sparse.csr_array((entries.ravel(), columns, starts), (count, self.space.size))
        found.eliminate_zeros()
        return self.paired_up(found)

    def smooth_response(self, slopes: np.ndarray) -> Float[np.ndarray, "rows equations fields"]:
        """How strongly each row answers the smoothest wave of unit size in each field."""
        waves = np.pi / np.array([np.ptp(edges) for edges in self.space.breaks])
        derivatives = np.prod(waves ** np.array(self.rule.indices), axis=1)
        return self.paired_up(np.abs(slopes) @ derivatives, 1)
