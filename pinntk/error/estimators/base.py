"""What an estimator of a network's error must provide, and how one of them is chosen."""

import dataclasses
from typing import Protocol

import numpy as np

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators import ESTIMATORS
from pinntk.error.formulation import Formulation
from pinntk.error.thresholds import THRESHOLDS


class Estimator(Protocol):
    """A way to estimate a network's error without an exact solution.

    Subclass it, and write `__call__`. The network and its kernel are `formulation.network`, and the
    held-out residuals are `formulation.dimensionless`. Long work should watch
    `pinntk.util.deadline.seconds_left()`.

    Attributes:
        reported_unconfirmed: whether its estimate is worth reporting when none is confirmed.
    """

    reported_unconfirmed: bool = True

    def __call__(self, formulation: Formulation) -> ErrorEstimate | None:
        """The error, divided by `formulation.units.fields`, or None if the method does not apply.

        Giving the estimate `margins` confirms it.
        """


def estimate_error(formulation: Formulation) -> ErrorEstimate:
    """The first estimate that is confirmed, in the fields' own units.

    If none is, the largest is reported, since each tends to be too low. The lower bound then comes
    from the first.
    """
    reportable = []
    for name in ESTIMATORS:
        estimator: Estimator = ESTIMATORS.load(name)()
        found = estimator(formulation)
        if found is None:
            continue
        found = dataclasses.replace(found, method=name)
        if found.confirmed or found.converged:
            return found.in_units(formulation.units.fields)
        if estimator.reported_unconfirmed:
            reportable.append(found)
    largest = max(reportable, key=lambda one: one.size)
    at_least = reportable[0].unconfirmed(len(formulation.fields)).at_least
    return dataclasses.replace(largest, at_least=at_least).in_units(formulation.units.fields)


def from_held_out_points(found: ErrorEstimate, formulation: Formulation) -> ErrorEstimate:
    """Qualifies an estimate that rests on the terms as linearised at the held-out points alone.

    These points can miss a narrow source, so nothing is confirmed for a problem that has one.
    """
    if found.confirmed and formulation.spikes:
        return found.unconfirmed(len(formulation.fields))
    return to_first_order(found, formulation)


def to_first_order(found: ErrorEstimate, formulation: Formulation) -> ErrorEstimate:
    """Qualifies an estimate from a linearisation, which holds only while the error is small.

    The margins of a small error grow by a term of second order. A large one is not confirmed.
    """
    if found.margins is None or formulation.problem.linear:
        return found
    fields = formulation.fields / formulation.units.fields[:, None]
    share = found.size / (np.linalg.norm(formulation.norm.project(fields.ravel())) or 1e-300)
    most = THRESHOLDS.first_order_error
    if share > most or any(margin > most * abs(value) for value, margin in found.unknowns.values()):
        return found.unconfirmed(len(fields))
    second_order = THRESHOLDS.second_order_margin * share * found.size
    return dataclasses.replace(found, margins=found.margins + second_order)
