"""The spectrum of an optimiser's kernel J P Jᵀ, and the spectra of other optimisers beside it.

The preconditioner P is either held in the optimiser's state, as Adam's is, or a function of J Jᵀ,
as that of Gauss–Newton is. In the second case J P Jᵀ has the modes of J Jᵀ, with other rates.
"""

import dataclasses
from typing import Any

import numpy as np

from pinntk.forecast.forecaster import Forecaster, require_known_kernel
from pinntk.forecast.linearisation import LEAST_WEIGHT, Linearisation
from pinntk.linalg.device import Matrix, algebra
from pinntk.spectra.dynamics import Dynamics
from pinntk.training.objective import row_weights
from pinntk.training.optimizers import OPTIMIZERS
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Checkpoint, Stage
from pinntk.util.precision import float_type

_COMPARED = ("gd", "adam", "soap", "gauss-newton")
_COMPARED_DAMPING = 1e-10  # of Gauss–Newton, relative to the trace
_FEWEST_WARM_UP_STEPS = 50  # fewer are not worth their compilation
_MOST_WARM_UP_STEPS = 200
_LITTLE_WORK = 2e10  # multiplications


def optimizer_modes(
    network: Linearisation, optimizer: Optimizer, step_size: float, opt_state: Any
) -> Dynamics:
    """The modes of J P Jᵀ with the step size included in P, so that the rates are per step."""
    require_known_kernel(optimizer)
    modes = _present_modes(_underlying(network, optimizer))
    if _scales_with_its_step(optimizer):
        return dataclasses.replace(modes, rates=step_size * modes.rates)
    rates = np.maximum(modes.rates, 0)
    return dataclasses.replace(modes, rates=rates * optimizer.gains(rates, opt_state))


def optimizer_kernel(
    network: Linearisation, optimizer: Optimizer, step_size: float, modes: Dynamics
) -> Matrix:
    """The matrix J P Jᵀ, given the `modes` that `optimizer_modes` has found for it."""
    if _scales_with_its_step(optimizer):
        return _multiple(_underlying(network, optimizer).matrix, step_size)
    return _composed(modes.modes, modes.root_weights, modes.rates)


def _holds_its_preconditioner(optimizer: Optimizer) -> bool:
    return type(optimizer).gains is Optimizer.gains


def _scales_with_its_step(optimizer: Optimizer) -> bool:
    return _holds_its_preconditioner(optimizer) or optimizer.is_descent


def _underlying(network: Linearisation, optimizer: Optimizer) -> Linearisation:
    """The network under a kernel that has the optimiser's modes, if not yet its rates."""
    if _holds_its_preconditioner(optimizer):
        return network.preconditioned(type(optimizer))
    return network


def _present_modes(network: Linearisation) -> Dynamics:
    """The modes under the last step's weights, with those that change in every step included."""
    at, sample = network.checkpoint, network.sample
    if at is None or not at.objective.controls:
        return network.modes
    weights = np.asarray(row_weights(at.objective, at.state))
    sampled = weights[sample.indices] * sample.shares
    return network.gram.dynamics(np.maximum(sampled, LEAST_WEIGHT * weights.max()))


@algebra
def _multiple(xp: Any, matrix: Any, factor: float) -> Any:
    return factor * matrix


@algebra
def _composed(xp: Any, modes: Any, root_weights: Any, rates: Any) -> Any:
    """The kernel S^−½ V Λ Vᵀ S^−½ / 2, whose modes are V and whose rates are Λ."""
    shapes = modes / root_weights[:, None] * xp.sqrt(rates / 2)
    return shapes @ shapes.T


def compared_spectra(forecaster: Forecaster) -> dict[str, dict[str, Any]]:
    """The rates of the run's own optimiser and of some common ones, each at half its edge.

    Adam and SOAP build their P in a warm-up from the checkpoint, of a twentieth of its steps.
    """
    at, latest, found = forecaster.checkpoint, forecaster.latest, {}
    steps = _warm_up_steps(at)
    warmed_up = {type(one) for one in optimizers_to_warm_up(at, latest.optimizer)}
    for name in OPTIMIZERS:
        method = OPTIMIZERS.load(name)
        is_own = method is type(latest.optimizer)
        if not (is_own or name in _COMPARED) or method.forecast_by is None:
            continue
        optimizer = method(method.automatic_step)
        network: Linearisation | None = forecaster.linearisation
        if is_own:
            source = "this run"
        elif method.forecast_by == "plain":
            source = "closed form"
        elif method in warmed_up:
            source = f"pilot of {steps} steps"
            network = forecaster.warmed_up(Stage(optimizer, steps, {}, latest.step_controls))
        else:
            continue
        if network is None:
            continue
        opt_state = at.optimizer_state if is_own else _COMPARED_DAMPING
        rates = optimizer_modes(network, optimizer, 1.0, opt_state).rates
        if not rates[0] > 0:
            continue
        if not method.finds_its_steps:
            rates = rates / rates[0] * method.edge / 2
        own = _underlying(network, optimizer).modes.rates
        above_round_off = own > 16 * np.finfo(float_type()).eps * own[0]
        found[name] = {"label": method.label, "from": source, "rates": rates[above_round_off]}
    return found


def optimizers_to_warm_up(at: Checkpoint, own: Optimizer) -> list[Optimizer]:
    """The optimisers whose P is worth a warm-up from this checkpoint."""
    methods = [OPTIMIZERS.load(name) for name in _COMPARED]
    others = [one(one.automatic_step) for one in methods if one is not type(own)]
    with_a_state = [one for one in others if one.forecast_by == "pilot"]
    return [one for one in with_a_state if _is_affordable(at, one, _warm_up_steps(at))]


def _warm_up_steps(at: Checkpoint) -> int:
    return min(at.step // 20, _MOST_WARM_UP_STEPS)


def _is_affordable(at: Checkpoint, optimizer: Optimizer, steps: int) -> bool:
    """Whether an optimiser's own arithmetic in a warm-up is small, or less than the gradients'."""
    rows = sum(map(len, at.objective.terms))
    own = steps * optimizer.step_cost(rows, at.state[0]).small
    gradients = 12 * steps * rows * at.objective.kernel.model.size
    return steps >= _FEWEST_WARM_UP_STEPS and own <= max(_LITTLE_WORK, gradients)
