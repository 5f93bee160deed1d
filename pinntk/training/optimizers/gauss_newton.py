"""Damped Gauss–Newton, which is also called Levenberg–Marquardt.

For weighted residuals r with Jacobian J, the move δ = −Jᵀ (J Jᵀ + μ I)⁻¹ r is kernel regression of
r with the network's own NTK. It removes every mode above the damping μ at the same speed, and so
escapes the ill-conditioning that slows gradient descent. `training/least_squares/` has its parts.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from pinntk.linalg.device import on_device_from
from pinntk.training.least_squares import linear_problems
from pinntk.training.least_squares.corrections import Corrected, corrected_move
from pinntk.training.least_squares.direct import least_squares_move
from pinntk.training.least_squares.linear_problems import Solver
from pinntk.training.least_squares.noise import Decay, weight_decay
from pinntk.training.least_squares.residuals import Move, Rows, WeightedResiduals
from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.base import Optimizer, StepCost
from pinntk.util.precision import float_type


class _Factors(NamedTuple):
    """By how much the damping falls after a good step, and rises after one that is refused."""

    easing: float
    raising: float


_FIRST, _STALLED = 1e-4, 1e6  # dampings; at the second, no step is accepted any more
_ON_ALL_ROWS = _Factors(3.0, 3.0)
# On batches a tiny step is accepted half of the time, which must lower the damping on the whole.
_ON_BATCHES = _Factors(1.7, 1.4)
_FEWEST_ON_DEVICE = 512**2  # entries; every step uses the same programs, so compiling soon pays
_MOST_TRIES = 8  # on one Jacobian
# Shares of the gain that the linear model promised. A move that gains less than the second is
# refused, since one that saturates every unit can still lower the loss a little.
_GOOD, _ENOUGH = 0.5, 0.1
_BETWEEN = 1.5  # the most by which a move may multiply the loss at points that are held out
_WITHIN_NOISE = 1e-3  # of one datum's variance; a gain that no data could tell from none


class GaussNewton(Optimizer):
    """Damped Gauss–Newton. Its state is the damping μ, relative to the trace of J Jᵀ."""

    label = "Gauss–Newton"
    finds_its_steps = balances_its_terms = True
    is_compiled = False
    forecast_by = "plain"
    steps_on_one_draw = 3  # more would fit the one draw, and let a shock drift between its points
    steps_to_recover = 9
    parameter_copies = 20
    late_step_cost = 3.0  # once the damping is under round-off, a step needs a QR factorisation

    @classmethod
    def step_cost(cls, rows: int, params: Any) -> StepCost:
        parameters = sum(leaf.size for leaf in jax.tree.leaves(params))
        side = linear_problems.sketch_size(rows, parameters) or min(rows, parameters)
        # J Jᵀ is built layer by layer, at a cost that follows the width and not the parameters.
        inner = min(parameters, 100 * math.isqrt(parameters))
        return StepCost(gradients=50, large=rows * side * inner + side**3)

    @classmethod
    def memory_bytes(cls, rows: int, parameters: int) -> int:
        return linear_problems.memory_bytes(rows, parameters)

    def init(self, state: Trainable) -> Any:
        return np.asarray(_FIRST, float_type())

    def stalled(self, opt_state: Any) -> Any:
        return opt_state >= _STALLED

    def step(self, objective: Objective, state: Trainable, opt_state: Any) -> tuple[Any, Any, Any]:
        residuals, damping = WeightedResiduals(objective, state), float(opt_state)
        if not self.stalled(damping):
            # A move that overflows is refused like any other.
            with np.errstate(all="ignore"), on_device_from(_FEWEST_ON_DEVICE):
                state, damping = _step(residuals, damping, self.noise)
        return state, np.asarray(damping, float_type()), residuals.stated_loss

    def gains(self, rates: np.ndarray, opt_state: Any) -> np.ndarray:
        return 1 / (rates + float(opt_state) * rates.sum())

    def times(self, rates: np.ndarray, loads: np.ndarray, opt_state: Any, steps: np.ndarray) -> Any:
        """The times of the flow if a step is worth 1 / μ, and μ falls as it has so far."""
        damping, easing = _pace(opt_state, steps[0])
        growth = np.exp(np.minimum((steps - steps[0]) * np.log(easing), 200))
        return (growth - 1) / (easing - 1) / (damping * rates.sum())

    def after_steps(self, opt_state: Any, gradient: Trainable, first: float, last: float) -> Any:
        damping, easing = _pace(opt_state, first)
        return damping / easing ** min(last - first, 100)


def _pace(opt_state: Any, taken: float) -> tuple[float, float]:
    """The damping after so many steps were `taken`, and the factor by which it fell in each."""
    if opt_state is None or not taken:
        return _FIRST, _ON_ALL_ROWS.easing
    easing = (_FIRST / float(opt_state)) ** (1 / taken)
    return float(opt_state), min(max(easing, 1 + 1e-9), _ON_ALL_ROWS.easing)


def _step(
    residuals: WeightedResiduals, damping: float, data: Mapping[str, float]
) -> tuple[Trainable, float]:
    """Raises the damping until a move lowers the loss. Returns the next state and damping."""
    objective, is_harmless = residuals.objective, _judge(residuals)
    exact = None if data else least_squares_move(residuals)  # which would fit the data's noise too
    if exact is not None:
        gains = _square(residuals.after(exact)) < _square(residuals.present)
        if gains and is_harmless(exact):
            return residuals.moved(exact), _STALLED
    problem = linear_problems.linear_problem(residuals, seed=int(objective.step or 0))
    if not 0 < problem.trace < math.inf:
        return residuals.state, _STALLED
    spare = objective.spare is not None
    factors = _ON_BATCHES if spare else _ON_ALL_ROWS
    first_tried = damping
    for _ in range(_MOST_TRIES):
        solve = problem.solver(damping * problem.trace)
        if solve is not None:
            decay = weight_decay(residuals, solve, data) if data else Decay()
            before, found = _move(residuals, solve, damping * problem.trace, decay.strength)
            gain, promised = before - found.loss, max(before - found.promised, 0)
            if gain > _ENOUGH * promised and is_harmless(found.move):
                break
        damping *= factors.raising
    else:
        return residuals.state, min(damping, 1.0) if spare else damping

    least = decay.strength / problem.trace
    is_good = gain > _GOOD * promised
    could_gain_more = is_good and factors.easing * least < damping <= first_tried  # if less damped
    if spare or is_good:
        damping /= factors.easing
    if not (spare or could_gain_more) and gain < _WITHIN_NOISE * decay.variance:
        damping = _STALLED
    return residuals.moved(found.move), max(damping, least, float(np.finfo(float_type()).eps) ** 2)


def _move(
    residuals: WeightedResiduals, solve: Solver, damping: float, decay: float
) -> tuple[float, Corrected]:
    """The present ‖r‖² + decay · ‖θ‖², and the move that lowers it under this absolute damping.

    The decay's share of that move is −θ · decay / damping, and the rest is solved from there.
    """
    decay = min(decay, damping)
    count = residuals.objective.kernel.model.size  # the unknowns follow, and do not decay
    shrinking = np.zeros_like(residuals.position)
    shrinking[:count] = -decay / damping * residuals.position[:count]

    def loss_of(move: Move, rows: Rows) -> float:
        parameters = (residuals.position + shrinking + move)[:count]
        return _square(rows) + decay * _square(parameters)

    before = loss_of(-shrinking, residuals.present)
    start = residuals.after(shrinking) if decay else residuals.present
    found = corrected_move(solve, start, lambda m: residuals.after(shrinking + m), loss_of, before)
    return before, found._replace(move=shrinking + found.move)


def _judge(residuals: WeightedResiduals) -> Callable[[Move], bool]:
    """A test of a move at other points than it was solved for, if the objective has any.

    A move always fits its own batch, so it must help another too. On adaptive points, too little
    damping lets the network go wrong between them, which those that are held out show.
    """
    objective = residuals.objective
    if objective.spare is not None:
        other, allowed = dataclasses.replace(objective, terms=objective.spare), 1.0
    elif objective.held_out:
        other, allowed = objective.with_terms(objective.held_out), _BETWEEN
    else:
        return lambda _: True
    there = WeightedResiduals(other, residuals.state)
    return lambda move: _square(there.after(move)) < allowed * _square(there.present)


def _square(vector: np.ndarray) -> float:
    return float(np.sum(np.square(vector, dtype=np.float64)))
