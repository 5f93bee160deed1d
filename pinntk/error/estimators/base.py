"""What an estimator of a network's error must provide, and how one of them is chosen."""

import dataclasses
import enum
import functools
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pinntk.error import growth
from pinntk.error.copies.agreement import judged_values
from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators import ESTIMATORS
from pinntk.error.formulation import Formulation
from pinntk.error.quadrature import dense_points, root_mean_squares
from pinntk.error.thresholds import THRESHOLDS
from pinntk.networks.model import Model


class Turn(enum.IntEnum):
    """The place of an estimator in the order in which they are tried."""

    FIRST, USUAL, LATE = range(3)


class Estimator(Protocol):
    """A way to estimate a network's error without an exact solution.

    Subclass it, and write `__call__`. The network and its kernel are `formulation.network`, and the
    held-out residuals are `formulation.dimensionless`. Long work should watch
    `pinntk.util.deadline.seconds_left()`.
    """

    def turn(self, formulation: Formulation) -> Turn:
        """When it is tried on this problem. Those with the same turn keep the table's order."""
        return Turn.USUAL

    def is_worth_trying(self, formulation: Formulation, so_far: Sequence[ErrorEstimate]) -> bool:
        """Whether it may add anything to the estimates `so_far`, none of which is confirmed."""
        return True

    def __call__(self, formulation: Formulation) -> ErrorEstimate | None:
        """The error, divided by `formulation.units.fields`, or None if the method does not apply.

        Giving the estimate `margins` confirms it.
        """


def estimate_error(formulation: Formulation) -> ErrorEstimate:
    """The first estimate that is confirmed, in the fields' own units.

    If none is, the one that explains most of the residual is reported, with the best lower bound
    that any has found.
    """
    estimators: dict[str, Estimator] = {name: ESTIMATORS.load(name)() for name in ESTIMATORS}
    unconfirmed: list[ErrorEstimate] = []
    for name in sorted(estimators, key=lambda name: estimators[name].turn(formulation)):
        if not estimators[name].is_worth_trying(formulation, unconfirmed):
            continue
        if (found := estimators[name](formulation)) is None:
            continue
        found = dataclasses.replace(found, method=name)
        if found.confirmed and growth.may_hide_growth(found, formulation):
            found = dataclasses.replace(found, margins=None, converged=False, doubt=growth.DOUBT)
        if found.confirmed or found.converged:
            return found.in_units(formulation.units.fields)
        unconfirmed.append(found)
    best = min(unconfirmed, key=lambda one: one.relative_residual)
    at_least = functools.reduce(np.maximum, [one.at_least for one in unconfirmed])
    doubt = next((one.doubt for one in unconfirmed if one.doubt), None)
    found = dataclasses.replace(best, at_least=at_least, doubt=doubt)
    return found.in_units(formulation.units.fields)


def distance(copy: Model, left: float, formulation: Formulation) -> ErrorEstimate:
    """The network's distance from a `copy`, at the test points and between them.

    The copy has `left` this share of the network's residual.
    """
    network, units = formulation.network, formulation.units.fields[:, None]
    error = formulation.fields / units - judged_values(formulation, copy)
    found = formulation.norm.of(ErrorEstimate(error.ravel(), relative_residual=left))

    points = dense_points(formulation.problem)
    solution = network.values(copy, points) / units
    error = network.values(network.model, points) / units - solution
    sizes = root_mean_squares(formulation, formulation.norm, points, 1.0, error, solution)
    return dataclasses.replace(found, on_mesh=sizes, copy=copy)


def from_held_out_points(found: ErrorEstimate, formulation: Formulation) -> ErrorEstimate:
    """Qualifies an estimate that rests on the terms as linearised at the held-out points alone.

    These points can miss a narrow source, so nothing is confirmed for a problem that has one. Nor
    does such an estimate show whether the data determine a function that they stand in for.
    """
    if found.confirmed and formulation.rests_on_data:
        return dataclasses.replace(found, margins=None)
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
