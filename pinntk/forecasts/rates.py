"""The spectrum of an optimiser's kernel J P Jᵀ, and those of other optimisers beside it."""

from typing import Any

import numpy as np

from pinntk.forecasts.course import UnknownKernelError
from pinntk.forecasts.pilot import Pilot
from pinntk.spectra.dynamics import Dynamics, dynamics
from pinntk.training.optimizers import OPTIMIZERS
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Stage

RIVALS = ("gd", "adam", "soap", "gauss-newton")
RIVAL_DAMPING = 1e-10  # of Gauss–Newton, relative to the trace
_RIVAL_STEPS = 50, 200  # the fewest that are worth their compilation, and the most


def kernel_of(
    pilot: Pilot, optimizer: Optimizer, step_size: float, memory: Any
) -> tuple[np.ndarray, Dynamics]:
    """J P Jᵀ with the step size in P, and its modes. Its rates are per step."""
    weights = pilot.present_weights
    if optimizer.forecast_by is None:
        raise UnknownKernelError(f"the preconditioner P of {optimizer.label} is not known")
    held = type(optimizer).gains is Optimizer.gains
    matrix, modes, _ = pilot.under(optimizer) if held else pilot.plain
    modes = modes if weights is pilot.weights else dynamics(matrix, weights)
    if held or optimizer.is_descent:
        return step_size * matrix, Dynamics(
            step_size * modes.rates, modes.modes, modes.root_weights
        )
    rates = np.maximum(modes.rates, 0)
    rates, shapes = (
        rates * optimizer.gains(rates, memory),
        modes.modes / modes.root_weights[:, None],
    )
    return (shapes * rates / 2) @ shapes.T, Dynamics(rates, modes.modes, modes.root_weights)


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
                after := method.forecast_by and steps >= _RIVAL_STEPS[0] and pilot.after(tried)
            ):
                continue
            at, source = after, f"pilot of {steps} steps"
        rates = kernel_of(at, optimizer, 1.0, memory)[1].rates
        if rates[0] > 0:
            rates = rates if method.finds_its_steps else rates / rates[0] * method.edge / 2
            found[name] = {
                "label": method.label,
                "from": source,
                "rates": rates[_sound(at, method)],
            }
    return found


def _sound(pilot: Pilot, method: type[Optimizer]) -> np.ndarray:
    """The modes above the round-off of the kernel that they come from."""
    rates = (pilot.under(method()) if method.gains is Optimizer.gains else pilot.plain).modes.rates
    return rates > 16 * np.finfo(pilot.plain.matrix.dtype).eps * rates[0]
