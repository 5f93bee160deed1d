"""The norm in which a network's error is measured.

It is the L2 norm over each field's support, after the best shift of any level that the terms leave
free. With Q an orthonormal basis of those shifts, it measures e − Q Qᵀ e in place of the error e.
"""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float
from numpy.polynomial import legendre

from pinntk.error.basis import highest_degree
from pinntk.error.estimate import ErrorEstimate
from pinntk.error.free_levels import FreeLevels
from pinntk.operators import indices as multi
from pinntk.problem.support import Support

Values = Float[np.ndarray, "outputs *more"]
"""Dimensionless values of the fields, by field and then by point."""

TRIED_FUNCTIONS = 160  # the most polynomials among which a change that no term notices is sought
_POINTS_PER_FUNCTION = 24  # so that a level that drifts cannot absorb a real error
_FUNCTIONS = 21, 48  # the fewest and the most for a level that drifts


@dataclasses.dataclass(frozen=True)
class ErrorNorm:
    """The norm for one problem and one kind of model.

    `units` are the sizes of the fields, by which values are made dimensionless. `forbidden` is a
    pair (N, W) of matrices: the columns of N are changes that no term notices but that the model
    cannot make, and Wᵀ u is the same for all the model's parameters.
    """

    support: Support
    levels: FreeLevels
    units: Float[np.ndarray, " fields"]
    forbidden: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def counts(self) -> np.ndarray:
        """The mask of the points at which each field counts."""
        return self.support.counts

    @property
    def is_plain(self) -> bool:
        """Whether this is the usual L2 norm of every field over the whole region."""
        return self.support.is_whole and not self.levels.shifted.any() and self.forbidden is None

    @functools.cached_property
    def shifts(self) -> Float[np.ndarray, "outputs shifts"]:
        """The orthonormal basis Q of the shifts that the terms leave free."""
        steady = self.counts & ~self.levels.drifting[:, None]
        columns = [(shift / self.units)[:, None] * steady for shift in self.levels.constants]
        for field in np.flatnonzero(self.levels.drifting).tolist():
            for function in self._drifts_of(field):
                columns.append(np.zeros(self.counts.shape))
                columns[-1][field] = function * self.counts[field]
        columns = [column.ravel() for column in columns if column.any()]
        if not columns:
            return np.zeros((self.counts.size, 0))
        return np.linalg.qr(np.transpose(columns))[0]

    def _drifts_of(self, field: int) -> Float[np.ndarray, "functions points"]:
        """Legendre polynomials in the coordinates along which a field's level drifts.

        Their degree is at least that at which `identifiability` seeks a change that no term
        notices, so that it does not report the drift as one.
        """
        places = self.support.points[field][:, self.levels.drifts[field]]
        counted, axes = places[self.counts[field]], places.shape[1]
        if not len(counted):
            return np.zeros((0, len(places)))
        count = int(np.clip(len(counted) // _POINTS_PER_FUNCTION, *_FUNCTIONS))
        tried = highest_degree(self.levels.drifts.shape[1], TRIED_FUNCTIONS)
        degree = max(highest_degree(axes, count), tried)
        distinct = [len(np.unique(column)) for column in counted.T]
        degrees = [one for one in multi.up_to(degree, axes) if np.less(one, distinct).all()]
        sides = np.ptp(counted, axis=0)
        shares = 2 * (places - counted.min(axis=0)) / np.where(sides > 0, sides, 1) - 1
        tables = legendre.legvander(shares, degree)  # by point, coordinate and degree
        return np.array([tables[:, range(axes), one].prod(axis=1) for one in degrees])

    def project(self, values: Values) -> Values:
        """The part of `values` that the norm measures."""
        counted = (values.T * self.counts.ravel()).T
        return counted - self.shifts @ (self.shifts.T @ counted)

    def project_error(self, error: Values) -> Values:
        """The measured part of an `error`, against the solution that the model can approach."""
        error = self.project(error)
        if self.forbidden is None:
            return error
        changes, invariants = self.forbidden
        return error - changes @ np.linalg.lstsq(invariants.T @ changes, invariants.T @ error)[0]

    def of(self, estimate: ErrorEstimate) -> ErrorEstimate:
        """A dimensionless `estimate`, reduced to the part that this norm measures."""
        by_term = {name: self.project_error(part) for name, part in estimate.by_term.items()}
        total = self.project_error(estimate.total)
        return dataclasses.replace(estimate, total=total, by_term=by_term)

    def visible(self, fields: Float[np.ndarray, "fields points"]) -> np.ndarray:
        """The part of `fields`, in their own units, that the norm measures."""
        units = self.units[:, None]
        return units * self.project((fields / units).ravel()).reshape(fields.shape)

    def sizes(self, values: np.ndarray) -> Float[np.ndarray, " fields"]:
        """The root mean square of each field's `values` over the points that count."""
        squares = (values.reshape(self.counts.shape) * self.counts) ** 2
        return np.sqrt(squares.sum(axis=1) / np.maximum(self.counts.sum(axis=1), 1))

    def on(self, support: Support) -> "ErrorNorm":
        """This norm, on the points of another `support`."""
        return dataclasses.replace(self, support=support, forbidden=None)

    def without(self, fields: np.ndarray) -> "ErrorNorm":
        """The norm in which the fields of this mask count nowhere."""
        counts = self.counts & ~fields[:, None]
        return self.on(dataclasses.replace(self.support, counts=counts))
