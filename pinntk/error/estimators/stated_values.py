"""Bounds the error from below by the values that a condition or the data state outright."""

from collections.abc import Iterator, Sequence

import numpy as np

from pinntk.error.consistency import has_a_thin_layer
from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, Turn
from pinntk.error.exact import root_mean_square
from pinntk.error.formulation import Formulation
from pinntk.error.thresholds import THRESHOLDS
from pinntk.problem.terms import blocks
from pinntk.training.least_squares.noise import neighbour_correlation


class StatedValues(Estimator):
    """Takes a gross miss of a stated value for an error of that size nearby.

    A solution that no second solver can reach is usually far beyond the network too, which then
    gives up its initial values, its boundary values or its data. This confirms nothing.
    """

    def turn(self, formulation: Formulation) -> Turn:
        return Turn.LATE

    def is_worth_trying(self, formulation: Formulation, so_far: Sequence[ErrorEstimate]) -> bool:
        """A network that ignores a thin boundary layer can be right everywhere else."""
        return not has_a_thin_layer(formulation.dimensionless)

    def __call__(self, formulation: Formulation) -> ErrorEstimate:
        fields = formulation.fields
        misses = np.zeros(len(fields))
        for field, miss in _misses(formulation):
            if miss > THRESHOLDS.gross_miss * root_mean_square(fields[field]):
                misses[field] = max(misses[field], miss)
        norms = misses * np.sqrt(formulation.norm.counts.sum(axis=1)) / formulation.units.fields
        return ErrorEstimate(np.zeros(fields.size), at_least=norms / THRESHOLDS.unconfirmed_factor)


def _misses(formulation: Formulation) -> Iterator[tuple[int, float]]:
    """Each field whose stated values are grossly missed, with the root mean square of the miss."""
    roles, terms = formulation.roles, formulation.problem.held_out.terms
    for term, rows in zip(terms, blocks(terms).values(), strict=True):
        if term.sums or not term.pointwise.linear:
            continue
        residuals = formulation.network.held_out_residuals[rows].reshape(-1, term.count)
        stated = np.asarray(term.pointwise.data[1]).T
        for slopes, missed, values in zip(roles.slopes(term.name), residuals, stated, strict=True):
            if len(slopes) != 1:
                continue
            (((field, derivative), slope),) = slopes.items()
            miss = root_mean_square(missed)
            is_gross = miss > THRESHOLDS.gross_miss * root_mean_square(values)
            is_noise = neighbour_correlation(term, missed) < THRESHOLDS.noise_correlation
            if is_gross and not any(derivative) and not is_noise:
                yield field, miss / abs(slope)
