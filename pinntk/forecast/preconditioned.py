"""The spectrum of an optimiser's kernel J P Jᵀ, and those of other optimisers beside it."""

import dataclasses
from typing import Any

import numpy as np

from pinntk.forecast.flow import UnknownKernelError
from pinntk.forecast.linearisation import Frozen, Pilot
from pinntk.linalg.device import Matrix, algebra
from pinntk.spectra.dynamics import Dynamics, modes_of
from pinntk.training.optimizers import OPTIMIZERS
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Stage
from pinntk.util.precision import float_type

RIVALS = ("gd", "adam", "soap", "gauss-newton")
RIVAL_DAMPING = 1e-10  # of Gauss–Newton, relative to the trace
_RIVAL_STEPS = 50, 200  # the fewest that are worth their compilation, and the most
_LITTLE_WORK = 2e10  # multiplications


def rates_of(pilot: Pilot, optimizer: Optimizer, step_size: float, memory: Any) -> Dynamics:
    """The modes of J P Jᵀ, with the step size in P. Its rates are per step."""
    if optimizer.forecast_by is None:
        raise UnknownKernelError(f"the preconditioner P of {optimizer.label} is not known")
    (matrix, modes, _), weights = _frozen(pilot, optimizer), pilot.present_weights
    modes = modes if weights is pilot.weights else modes_of(matrix, weights)
    if _is_linear(optimizer):
        return dataclasses.replace(modes, rates=step_size * modes.rates)
    rates = np.maximum(modes.rates, 0)
    return dataclasses.replace(modes, rates=rates * optimizer.gains(rates, memory))


def kernel_of(pilot: Pilot, optimizer: Optimizer, step_size: float, modes: Dynamics) -> Matrix:
    """That kernel itself, given those `modes`."""
    if _is_linear(optimizer):
        return _multiple(_frozen(pilot, optimizer).matrix, step_size)
    return _composed(modes.modes, modes.root_weights, modes.rates)


def _holds_its_p(optimizer: Optimizer) -> bool:
    return type(optimizer).gains is Optimizer.gains


def _is_linear(optimizer: Optimizer) -> bool:
    return _holds_its_p(optimizer) or optimizer.is_descent


def _frozen(pilot: Pilot, optimizer: Optimizer) -> Frozen:
    return pilot.under(optimizer) if _holds_its_p(optimizer) else pilot.plain


@algebra
def _multiple(xp: Any, matrix: Any, factor: float) -> Any:
    return factor * matrix


@algebra
def _composed(xp: Any, modes: Any, root_weights: Any, rates: Any) -> Any:
    shapes = modes / root_weights[:, None] * xp.sqrt(rates / 2)
    return shapes @ shapes.T


def rivals(pilot: Pilot, ran: Stage, steps: int) -> dict[str, dict[str, Any]]:
    """Each optimiser's rates at its largest stable step, for the one that `ran` and the `RIVALS`.

    Adam and SOAP build their P in a pilot from here, of a twentieth of the run's `steps`.
    """
    names = [n for n in OPTIMIZERS if n in RIVALS or OPTIMIZERS.load(n) is type(ran.optimizer)]
    found, steps = {}, min(steps // 20, _RIVAL_STEPS[1])
    for name in names:
        method, at, source = OPTIMIZERS.load(name), pilot, "closed form"
        optimizer, memory = method(method.automatic_step), RIVAL_DAMPING
        if method is type(ran.optimizer) and method.forecast_by:
            source, memory = "this run", pilot.at.optimizer_state
        elif method.forecast_by != "plain":
            tried = Stage(optimizer, steps, {}, ran.step_controls)
            if not (
                after := method.forecast_by
                and _affordable(pilot, optimizer, steps)
                and pilot.after(tried)
            ):
                continue
            at, source = after, f"pilot of {steps} steps"
        rates = rates_of(at, optimizer, 1.0, memory).rates
        if rates[0] > 0:
            rates = rates if method.finds_its_steps else rates / rates[0] * method.edge / 2
            found[name] = {
                "label": method.label,
                "from": source,
                "rates": rates[_sound(_frozen(at, optimizer).modes.rates)],
            }
    return found


def _affordable(pilot: Pilot, optimizer: Optimizer, steps: int) -> bool:
    """Whether its own arithmetic in so many steps is small, or less than the gradients'."""
    rows, size = sum(map(len, pilot.at.objective.terms)), pilot.at.objective.kernel.model.size
    own = steps * optimizer.step_cost(rows, pilot.at.state[0]).small
    return steps >= _RIVAL_STEPS[0] and own <= max(_LITTLE_WORK, 12 * steps * rows * size)


def _sound(rates: np.ndarray) -> np.ndarray:
    """The modes above the round-off of the kernel that has these rates."""
    return rates > 16 * np.finfo(float_type()).eps * rates[0]
