"""Bounds the error of the best copy, and says when it cannot be bounded.

Two functions whose residuals differ by δr, and whose values differ by δu, show that the problem can
amplify a residual ‖δu‖ / ‖δr‖ times. The best copy is compared in that way with the network, with
itself a round earlier, and with a copy from another start. The largest amplification times its own
residual is an estimate of its error. That fails if both copies are stuck for the same reason, as on
a wrong branch, and then their residuals are alike.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from pinntk.error.copies.descent import Copy
from pinntk.error.copies.fresh_terms import FreshTerms
from pinntk.error.formulation import Formulation
from pinntk.error.thresholds import THRESHOLDS
from pinntk.networks.model import Model
from pinntk.operators.pointwise import Unknowns
from pinntk.problem.terms import blocks

Sizes = Float[np.ndarray, " fields+unknowns"]
"""The norm of each dimensionless field, and then the size of each unknown."""

_ROUND_OFF = 1e-12  # of a field's size

_DISAGREE = "Refined copies from two starts do not agree"
_STUCK = "Refined copies from two starts are left with the same residual, as on a wrong branch"
_MISSED_START = "The refined copies miss a small initial value, which may grow"


class Solved(NamedTuple):
    """A function's dimensionless `fields` where they are judged, `unknowns` and `residuals`."""

    fields: Float[np.ndarray, "fields points"]
    unknowns: Float[np.ndarray, " unknowns"]
    residuals: Float[np.ndarray, " rows"]


def judged_values(formulation: Formulation, model: Model) -> Float[np.ndarray, "fields points"]:
    """The dimensionless fields of any `model`, each at the points of its own support."""
    network, support = formulation.network, formulation.support
    values = network.values(model, network.reference.test_points)
    for field in np.flatnonzero(support.on_wall).tolist():
        values[field] = network.values(model, support.points[field])[field]
    return values / formulation.units.fields[:, None]


def in_order(unknowns: Unknowns) -> np.ndarray:
    return np.array([float(unknowns[name]) for name in sorted(unknowns)])


@dataclasses.dataclass(frozen=True)
class Agreement:
    """How the `best` copy compares with the network, its `earlier` self and the `other` start's."""

    formulation: Formulation
    terms: FreshTerms
    best: Copy
    earlier: Copy
    other: Copy

    @functools.cached_property
    def solution(self) -> Solved:
        return self._solved(self.best)

    @functools.cached_property
    def network(self) -> Solved:
        network, units = self.formulation.network, self.formulation.units.fields[:, None]
        residuals = np.concatenate(network.residuals(self.terms.checks))
        return Solved(self.formulation.fields / units, in_order(network.state[1]), residuals)

    @functools.cached_property
    def errors(self) -> Sizes:
        """The network's distance from the best copy."""
        return self._distances(self.network)

    @functools.cached_property
    def gaps(self) -> Sizes:
        """The distance between the copies from the two starts."""
        return self._distances(self._other)

    @property
    def left(self) -> float:
        """The share of the network's residual that the best copy has left."""
        return self.best.residual / (self.best.size_of(self.network.residuals) or 1e-300)

    @functools.cached_property
    def own_margins(self) -> Sizes:
        """The bound on the best copy's error, without the evidence of the other start."""
        return np.maximum(self._bound_by(self.network), self._bound_by(self._solved(self.earlier)))

    @functools.cached_property
    def margins(self) -> Sizes:
        """The bound on the best copy's error."""
        found = np.maximum(self.own_margins, self.gaps)
        if self.best.noisy:  # so the copies differ in what the data leave open, not by a residual
            return found
        return np.maximum(found, self._bound_by(self._other))

    @property
    def sizes(self) -> Sizes:
        """The size of the solution. A field that may be zero has a tenth of its unit."""
        norm = self.formulation.norm
        fields = np.linalg.norm(
            norm.project(self.solution.fields.ravel()).reshape(norm.counts.shape), axis=1
        )
        least = 0.1 * np.sqrt(norm.counts.sum(axis=1))
        return np.append(np.maximum(fields, least), np.abs(self.solution.unknowns))

    def is_enough(self, spread: Sizes | float = 0.0) -> bool:
        """Whether the margins are bounds, and small beside the errors or the data's `spread`.

        Where the range contains the target, they must be smaller still, to settle the verdict.
        """
        from_target = np.abs(self.errors - self.formulation.target * self.sizes)
        is_open = from_target < self.margins + 3 * spread
        shares = np.where(is_open, THRESHOLDS.least_margin, THRESHOLDS.copy_margin)
        of_spread = np.where(is_open, spread / 4, spread / 2)
        is_narrow = (self.margins <= np.maximum(shares * self.errors, of_spread)).all()
        return bool(is_narrow) and not self.doubt(spread)

    @property
    def are_two_solutions(self) -> bool:
        """Whether the copies lie far apart, and yet each has nearly met the terms."""
        if not self.formulation.may_have_branches:
            return False
        if self.formulation.has_an_unknown_field or self.best.noisy:
            return False  # they may differ in what the data leave open
        apart = (self.gaps > THRESHOLDS.other_solution * self.sizes)[self._fields].any()
        worse = max(self.best.residual, self.best.size_of(self.other.residuals))
        return bool(apart and worse < THRESHOLDS.copy_met)

    def doubt(self, spread: Sizes | float = 0.0) -> str | None:
        """Why the `margins` are no bound, if they are none. The data leave that `spread` open."""
        allowed = np.maximum(THRESHOLDS.copy_agreement * self.sizes, self.errors / 3)
        if not (self.margins <= np.maximum(allowed, 3 * spread))[self._fields].all():
            return _DISAGREE
        # Noisy data leave a small residual in the equations, which is the same for every copy.
        is_from_noise = self.best.noisy and self.best.residual < THRESHOLDS.copy_met
        if self.likeness > THRESHOLDS.copy_likeness and not is_from_noise:
            return _STUCK
        return _MISSED_START if self.misses_its_start else None

    @property
    def likeness(self) -> float:
        """The cosine between the residuals of the copies from the two starts."""
        ours, theirs = (self.best.scales * copy.residuals for copy in (self.best, self.other))
        return float(ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs) or 1))

    @property
    def misses_its_start(self) -> bool:
        """Whether an initial value that is not zero is missed by a good part of itself."""
        roles, checks = self.formulation.roles, self.terms.checks
        least = _ROUND_OFF * self.formulation.units.fields.min()
        for term, rows in zip(checks, blocks(checks).values(), strict=True):
            if term.name not in roles.at_end(high=False) or not term.pointwise.linear:
                continue
            values = np.linalg.norm(term.pointwise.data[1], axis=0)
            misses = (self.best.residuals * (self.best.scales > 0))[rows].reshape(len(values), -1)
            missed = np.linalg.norm(misses, axis=1) > THRESHOLDS.copy_agreement * values
            if (missed & (values > least)).any():
                return True
        return False

    @property
    def _fields(self) -> slice:
        """The part of any `Sizes` that is about the fields."""
        return slice(len(self.formulation.fields))

    @functools.cached_property
    def _other(self) -> Solved:
        return self._solved(self.other)

    def _solved(self, copy: Copy) -> Solved:
        fields = judged_values(self.formulation, copy.model)
        return Solved(fields, in_order(copy.unknowns), copy.residuals)

    def _distances(self, rival: Solved) -> Sizes:
        gap = self.formulation.norm.project_error((rival.fields - self.solution.fields).ravel())
        by_field = np.linalg.norm(gap.reshape(rival.fields.shape), axis=1)
        return np.append(by_field, np.abs(rival.unknowns - self.solution.unknowns))

    def _bound_by(self, rival: Solved) -> Sizes:
        """The best copy's residual, times the amplification that this `rival` shows."""
        residual = self.best.residual
        change = max(self.best.size_of(rival.residuals - self.best.residuals), residual / 2)
        return THRESHOLDS.copy_safety * self._distances(rival) * residual / (change or 1)
