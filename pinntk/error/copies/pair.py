"""Two copies of a network, from different starts, trained for as long as that narrows the range."""

import contextlib
import dataclasses
from collections.abc import Hashable

import numpy as np

from pinntk.error.copies.agreement import Agreement, Sizes
from pinntk.error.copies.descent import Copy, Descent
from pinntk.error.copies.fresh_terms import FreshTerms
from pinntk.error.copies.spread import spread_of
from pinntk.error.copies.starts import Starts
from pinntk.error.formulation import Formulation
from pinntk.error.thresholds import THRESHOLDS
from pinntk.kernels.finite import FiniteKernel
from pinntk.util.deadline import OutOfTime

_FIRST_ROUNDS = 2  # of each descent, which can show whether it settles
_MOST_ROUNDS = 16  # of both together, after those
_OWN_SHARE = 0.7  # of the margin, from which the best copy is what keeps it wide
_NEARLY_FITTED = 0.1  # of the network's residual; from there on, the effect of noise hardly changes
_TOWARDS = 0.25  # the share of the way to another solution, from which a copy must come back


@dataclasses.dataclass(frozen=True)
class Pair:
    """The descent from the start `near` the network, and that from a `second` start.

    `elsewhere` is a copy that has found another solution, if one has.
    """

    near: Descent
    second: Descent
    elsewhere: Copy | None = None

    @property
    def best(self) -> Descent:
        """The descent on the network's own branch, unless the other meets the terms far better."""
        near, second = self.near.last, self.second.last
        is_behind = near.residual > THRESHOLDS.copy_behind * near.size_of(second.residuals)
        return self.second if is_behind or near.residual == np.inf else self.near

    @property
    def other(self) -> Descent:
        return self.second if self.best is self.near else self.near

    def agreement(self, formulation: Formulation) -> Agreement:
        """How the two compare with each other and with the network of `formulation`."""
        earlier, best = self.best.copies[-2:]
        return Agreement(formulation, self.near.terms, best, earlier, self.other.last)

    def train(self, formulation: Formulation) -> None:
        """Gives each further round to the descent that keeps the margins wide."""
        spread: Sizes | None = None
        for _ in range(_MOST_ROUNDS):
            agreement = self.agreement(formulation)
            if spread is None and agreement.best.noisy and agreement.left < _NEARLY_FITTED:
                spread = spread_of(self.best, formulation).sizes
            if agreement.are_two_solutions or agreement.is_enough(0 if spread is None else spread):
                return
            widest = np.argmax(agreement.margins / np.maximum(agreement.errors, 1e-300))
            is_own = agreement.own_margins[widest] > _OWN_SHARE * agreement.margins[widest]
            is_wide = (agreement.own_margins > THRESHOLDS.copy_margin * agreement.errors).any()
            if not self.best.is_spent and (is_own or (is_wide and self.other.is_spent)):
                self.best.advance()
            elif not self.other.is_spent:
                self.other.advance()
            else:
                return


def pair_for(formulation: Formulation) -> Pair:
    """The trained copies of a network. Those of an earlier one serve if they are sharp enough.

    Raises `OutOfTime` if the deadline passes before each has had its first rounds.
    """
    terms, solutions = FreshTerms(formulation.network), formulation.network.reference.solutions
    key = _key(formulation, terms)
    known = solutions.get(key)
    if known is None or not _serves(known.agreement(formulation)):
        known = _trained(formulation, terms)
        if not formulation.problem.local:  # whose terms are those of this network alone
            solutions.keep(key, known)
    return known


def _key(formulation: Formulation, terms: FreshTerms) -> Hashable:
    """All that copies depend on beyond the equation, if they find its solution."""
    points = tuple(np.asarray(term.points).tobytes() for term in terms.checks)
    return "copies", formulation.key, points


def _serves(agreement: Agreement) -> bool:
    """Whether known copies resolve a network's error, and cannot be on another branch."""
    formulation = agreement.formulation
    is_unique = formulation.problem.linear or formulation.starts
    is_near = (agreement.errors < THRESHOLDS.same_branch * agreement.sizes).all()
    return bool(is_unique or is_near) and agreement.is_enough()


def _trained(formulation: Formulation, terms: FreshTerms) -> Pair:
    network, starts = formulation.network, Starts(formulation)

    def begun(start: FiniteKernel, seed: int, marches: bool = False) -> Descent:
        descent = Descent(terms, start, network.state[1], seed)
        if marches:
            descent.march()
        for _ in range(_FIRST_ROUNDS):
            descent.advance()
        return descent

    def values(descent: Descent) -> np.ndarray:
        return network.values(descent.last.model, network.reference.test_points)

    near = begun(starts.near, seed=0)
    pair = Pair(near, begun(starts.unrelated(values(near), seed=1), seed=1))
    with contextlib.suppress(OutOfTime):
        pair.train(formulation)
        if pair.agreement(formulation).are_two_solutions:
            between = (1 - _TOWARDS) * values(near) + _TOWARDS * values(pair.second)
            pair = Pair(near, begun(starts.like(between, seed=2), seed=2), pair.second.last)
            pair.train(formulation)
        # A copy that is stuck gives way to a new one. If that does better, so may the other.
        for seed in (3, 4):
            best = pair.best
            if not (pair.other.is_spent and pair.agreement(formulation).doubt()):
                break
            if not (formulation.starts or best.last.residual < THRESHOLDS.copy_met):
                break
            pair = Pair(best, begun(starts.unrelated(values(best), seed), seed, formulation.starts))
            pair.train(formulation)
            if pair.best is best:
                break
    return pair
