"""The posterior of `solve`, which is queried with the study's own formulas."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Array

from pinntk.errors import InputError, located
from pinntk.gp.gaussian_process import GaussianProcess
from pinntk.operators.functionals import Functionals
from pinntk.operators.functions import Operator
from pinntk.problem.space import Space
from pinntk.util.masks import require_unmasked
from pinntk.util.precision import computing

Query = str | Operator | None


@dataclasses.dataclass(frozen=True, repr=False)
class Posterior:
    """Statistics of the fields at `points`, or of a linear `operator` applied to them.

    `points` has shape [count, dim], or [count] in one dimension, and lies in the domain. The
    operator is a formula such as "kappa*u_x", or a JAX function `operator(u, x)`. Results have
    shape [count], or [outputs, count] for several fields or components.
    """

    process: GaussianProcess
    space: Space
    precision: str
    memory: int

    def mean(self, points: Any, operator: Query = None) -> np.ndarray:
        """The posterior mean of the fields, or of `operator`, at `points`."""
        with computing(self.precision, self.memory):
            rows, offsets, shape = self._rows(points, operator)
            return np.reshape(np.asarray(self.process.mean(rows) + offsets), shape)

    def variance(self, points: Any, operator: Query = None) -> np.ndarray:
        """The posterior variance at `points`, without the noise of an observation."""
        with computing(self.precision, self.memory):
            rows, _, shape = self._rows(points, operator)
            return np.reshape(np.asarray(self.process.variance(rows)), shape)

    def covariance(self, points: Any, operator: Query = None) -> np.ndarray:
        """The posterior covariance matrix, whose rows run by output and then by point."""
        with computing(self.precision, self.memory):
            return np.asarray(self.process.covariance(self._rows(points, operator)[0]))

    def samples(
        self, points: Any, operator: Query = None, *, count: int = 1, seed: int = 0
    ) -> np.ndarray:
        """Draws from the posterior, jointly over these points, along a new first axis."""
        with computing(self.precision, self.memory):
            rows, offsets, shape = self._rows(points, operator)
            draws = self.process.samples(rows, count, seed) + offsets
            return np.reshape(np.asarray(draws), (count, *shape))

    def _rows(self, points: Any, operator: Query) -> tuple[Functionals, Array, tuple[int, ...]]:
        require_unmasked(points)
        try:
            points = np.atleast_1d(np.array(points, float))
        except (TypeError, ValueError):
            raise InputError("points: expected an array of numbers") from None
        if not points.size:
            raise InputError("points: there are none")
        if operator is None:
            fields = self.space.fields
            operator = f"[{', '.join(fields)}]" if fields[1:] else fields[0]
        with located("posterior"):
            rows, offsets = self.space.rows(operator, points)
        count = len(points)
        return rows, offsets, (count,) if len(rows) == count else (len(rows) // count, count)
