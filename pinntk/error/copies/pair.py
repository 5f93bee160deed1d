"""Two copies of a network, from different starts, trained for as long as that narrows the range."""

import contextlib
import dataclasses
import math

import numpy as np

from pinntk.error.copies.agreement import Agreement, Sizes
from pinntk.error.copies.descent import Copy, Descent
from pinntk.error.copies.fresh_terms import FreshTerms
from pinntk.error.copies.spread import spread_of
from pinntk.error.copies.starts import Starts
from pinntk.error.formulation import Formulation
from pinntk.error.thresholds import THRESHOLDS
from pinntk.kernels.finite import FiniteKernel
from pinntk.util.deadline import OutOfTime, until
from pinntk.util.devices import placed

_FIRST_ROUNDS = 2  # of each descent, which can show whether it settles
_MOST_ROUNDS = 16  # of both together, after those
_OFF = 1.25  # the factor on the unknowns of every start but the first
# The better copy gets the next round if its own bound makes up this share of the margin.
_OWN_SHARE = 0.7
# A copy is near the solution once it has only this share of the network's residual left.
_NEARLY_FITTED = 0.1
_TOWARDS = 0.25  # the share of the way to another solution, from which a copy must come back


@dataclasses.dataclass(frozen=True)
class Pair:
    """The descent from the start `near` the network, and that from a `second` start.

    `elsewhere` is a copy that has found another solution, if one has.
    """

    near: Descent
    second: Descent
    may_have_branches: bool
    elsewhere: Copy | None = None

    @property
    def best(self) -> Descent:
        """The descent that meets the terms far better, or else that on the network's own branch.

        Where there may be several solutions, that branch is given up only if it leads to none.
        """
        near, second = self.near.last, self.second.last
        if self.may_have_branches and near.residual < THRESHOLDS.copy_stuck:
            return self.near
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
        """Takes further rounds, until the margins are narrow or no round could narrow them."""
        spread: Sizes | None = None
        for _ in range(_MOST_ROUNDS):
            agreement = self.agreement(formulation)
            if spread is None and agreement.best.noisy and agreement.left < _NEARLY_FITTED:
                spread = spread_of(self.best, formulation).sizes
            if agreement.are_two_solutions or agreement.is_enough(0 if spread is None else spread):
                return
            if (descent := self._next(agreement)) is None:
                return
            descent.advance()

    def _next(self, agreement: Agreement) -> Descent | None:
        """The descent that keeps the margins wide, unless it is spent."""
        widest = np.argmax(agreement.margins / np.maximum(agreement.errors, 1e-300))
        is_own = agreement.own_margins[widest] > _OWN_SHARE * agreement.margins[widest]
        is_wide = (agreement.own_margins > THRESHOLDS.copy_margin * agreement.errors).any()
        if not self.best.is_spent and (is_own or (is_wide and self.other.is_spent)):
            return self.best
        return None if self.other.is_spent else self.other


def pair_for(formulation: Formulation) -> Pair:
    """The trained copies of a network.

    Copies that were made for another step of the same run are used again if they are good enough.
    A deadline ends their training, but only after the first rounds, since some estimate is needed.
    """
    terms = FreshTerms(formulation.network)
    points = tuple(np.asarray(term.points).tobytes() for term in terms.checks)
    key = formulation.key, points
    pair = formulation.of_this_run.get(key)
    if pair is not None and _serves(pair.agreement(formulation)):
        with contextlib.suppress(OutOfTime):
            pair.train(formulation)
        return pair
    pair = _Trainer(formulation, terms, Starts(formulation)).pair()
    if not formulation.problem.local:  # whose terms are those of this network alone
        formulation.of_this_run.keep(key, pair)
    return pair


def _serves(agreement: Agreement) -> bool:
    """Whether known copies are far better than a network, and cannot be on another branch."""
    theirs, ours = agreement.terms.network.reference, agreement.formulation.network.reference
    if theirs.solutions is not ours.solutions:  # so the user has changed the equation or the data
        return False
    is_near = (agreement.errors < THRESHOLDS.same_branch * agreement.sizes).all()
    is_on_its_branch = is_near or not agreement.formulation.may_have_branches
    return bool(is_on_its_branch) and agreement.left < _NEARLY_FITTED


@dataclasses.dataclass(frozen=True)
class _Trainer:
    """Trains the pair of one network, and replaces a copy that can confirm nothing."""

    formulation: Formulation
    terms: FreshTerms
    starts: Starts

    def pair(self) -> Pair:
        with until(math.inf):
            near = self._begun(self.starts.near, seed=0)
            second = self._begun(self.starts.unrelated(self._values(near), seed=1), seed=1)
        pair = Pair(near, second, self.formulation.may_have_branches)
        with contextlib.suppress(OutOfTime):
            pair.train(self.formulation)
            if pair.agreement(self.formulation).are_two_solutions:
                pair = self._back_on_the_branch(pair, seed=2)
            elif self._is_stuck(pair):
                best = pair.best
                pair = self._restarted(pair, seed=2)
                if pair.best is not best and self._is_stuck(pair):  # so the new one stands alone
                    pair = self._restarted(pair, seed=3)
        return pair

    def _back_on_the_branch(self, pair: Pair, seed: int) -> Pair:
        """A second copy from a little off the first. It comes back if that solution is isolated."""
        between = (1 - _TOWARDS) * self._values(pair.near) + _TOWARDS * self._values(pair.second)
        third = self._begun(self.starts.like(between, seed), seed)
        pair = dataclasses.replace(pair, second=third, elsewhere=pair.second.last)
        pair.train(self.formulation)
        return pair

    def _is_stuck(self, pair: Pair) -> bool:
        """Whether the worse copy is spent without agreeing, and a new start may do better."""
        is_hopeful = self.formulation.starts or pair.best.last.residual < THRESHOLDS.copy_met
        return is_hopeful and pair.other.is_spent and bool(pair.agreement(self.formulation).doubt())

    def _restarted(self, pair: Pair, seed: int) -> Pair:
        """The best copy with a new one, which marches in time if the problem evolves."""
        start = self.starts.unrelated(self._values(pair.best), seed)
        new = self._begun(start, seed, marches=self.formulation.starts)
        pair = dataclasses.replace(pair, near=pair.best, second=new)
        pair.train(self.formulation)
        return pair

    def _begun(self, start: FiniteKernel, seed: int, marches: bool = False) -> Descent:
        unknowns = self.formulation.network.state[1]
        if seed:  # so that an unknown which no step moves shows as a gap between the copies
            unknowns = {name: placed(_OFF * np.float64(k)) for name, k in unknowns.items()}
        descent = Descent(self.terms, start, unknowns, seed)
        if marches:
            descent.march()
        for _ in range(_FIRST_ROUNDS):
            descent.advance()
        return descent

    def _values(self, descent: Descent) -> np.ndarray:
        network = self.formulation.network
        return network.values(descent.last.model, network.reference.test_points)
