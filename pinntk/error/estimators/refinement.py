"""Estimates the error as the network's distance from copies that Gauss–Newton has trained."""

import dataclasses

import numpy as np

from pinntk.error.copies.agreement import judged_values
from pinntk.error.copies.pair import Pair, pair_for
from pinntk.error.copies.spread import Spread, deviation, spread_of
from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, Turn, distance, to_first_order
from pinntk.error.formulation import Formulation
from pinntk.errors import InputError


class Refinement(Estimator):
    """Trains two copies on fresh points: one from the network, and one from an unrelated start.

    It needs no grid, so it serves any number of coordinates, unknown fields and noisy data. It is
    confirmed if the copies settle and agree.
    """

    def turn(self, formulation: Formulation) -> Turn:
        """Where data stand in for an equation or a condition, only copies say what stays open."""
        lacks_conditions = bool(formulation.roles.data and formulation.bare_faces)
        return Turn.FIRST if formulation.rests_on_data or lacks_conditions else Turn.USUAL

    def __call__(self, formulation: Formulation) -> ErrorEstimate | None:
        if not formulation.roles.equations + formulation.roles.constraints:
            return None  # data alone say nothing of what lies between them
        try:
            pair = pair_for(formulation)
            if pair.best.last.residual == np.inf:
                return None
            found = _estimate(pair, formulation)
        except (InputError, FloatingPointError):  # a term is not finite at one of the fresh points
            return None
        if found.confirmed and formulation.spikes:  # which the copies' points can miss too
            return found.unconfirmed(len(formulation.fields))
        if formulation.problem.local:
            return to_first_order(dataclasses.replace(found, plausible=None), formulation)
        return found


def _estimate(pair: Pair, formulation: Formulation) -> ErrorEstimate:
    """The distance from the best copy, with its margins or with the reason why it has none."""
    descent, agreement, fields = pair.best, pair.agreement(formulation), len(formulation.fields)
    found = distance(descent.last.model, agreement.left, formulation)
    open_by, sizes = np.zeros(len(agreement.margins)), np.zeros(len(agreement.margins))
    if formulation.roles.data or descent.last.noisy or descent.last.unknowns:
        spread = spread_of(descent, formulation)
        open_by, sizes = spread.quantile * spread.sizes, spread.sizes
        points = np.maximum(formulation.norm.counts.sum(axis=1), 1)
        by_the_copy = agreement.margins[:fields] / np.sqrt(points)
        found = dataclasses.replace(
            found,
            noise=spread.noise,
            noise_std=sizes[:fields],
            band=spread.quantile * deviation(spread.changes) + by_the_copy[:, None],
            plausible=_plausible(found, spread, agreement.margins[:fields]),
            free=spread.free,
        )
    margins = agreement.margins + open_by
    values = zip(agreement.solution.unknowns.tolist(), margins[fields:].tolist(), strict=True)
    found = dataclasses.replace(
        found, unknowns=dict(zip(formulation.network.unknowns, values, strict=True))
    )
    if (doubt := agreement.doubt(sizes)) is None:
        elsewhere = judged_values(formulation, pair.elsewhere.model) if pair.elsewhere else None
        return dataclasses.replace(found, margins=margins[:fields], elsewhere=elsewhere)
    if agreement.misses_its_start:  # so the network may be right where the copy is wrong
        return dataclasses.replace(found, doubt=doubt)
    at_least = np.maximum(agreement.errors - agreement.own_margins - open_by, 0)
    return dataclasses.replace(found, at_least=at_least[:fields], doubt=doubt)


def _plausible(found: ErrorEstimate, spread: Spread, margins: np.ndarray) -> np.ndarray:
    """The least and the most that each field's error would be, for each solution in the `spread`.

    A network may also be better than the copy, whose own error is then a part of their distance.
    """
    distance = found.total.reshape(len(margins), -1)
    errors = np.linalg.norm(distance + spread.changes, axis=2)
    squares = np.sum(distance**2, axis=1) - np.sum(spread.changes**2, axis=2)
    least = np.minimum(errors, np.sqrt(np.maximum(squares, 0)))
    return np.array([np.maximum(least - margins, 0), errors + margins])
