"""One run of `compare` under the study's own optimiser: a short run, and the forecast from it."""

import dataclasses
from typing import Any

import numpy as np

from pinntk.forecast.flow import curve_steps
from pinntk.forecast.forecaster import Forecaster, UnknownKernelError
from pinntk.forecast.linearisation import Linearisation
from pinntk.forecast.preconditioned import optimizer_modes
from pinntk.operators.functionals import concatenate
from pinntk.results.record import Json
from pinntk.study.experiment import Experiment
from pinntk.study.schema import Study
from pinntk.study.snapshot import Snapshot
from pinntk.sweeps.compare import rate_figures
from pinntk.sweeps.held_out import HeldOutRows
from pinntk.sweeps.step_cost import StageCost
from pinntk.training.objective import Trainable
from pinntk.training.run import Run, Status

# The shares of a screening run at which it is measured, for variants that equal work cuts short.
_MEASURED_AT = (0, 0.005, 0.02, 0.06, 0.12, 0.2, 0.32, 0.5, 0.72, 1)
_PAST_PLATEAUS = 1500  # steps


def needs_screening(study: Study) -> bool:
    """Whether a closed form from the start would describe another training than the study's."""
    settings = study.training
    methods = settings.then or settings.causal or settings.pseudo_time or settings.adaptive
    plain = settings.method.is_descent and settings.windows == 1 and not methods
    return Experiment(study).has_network and not plain


def screening_steps(experiment: Experiment) -> int:
    """The length of a screening run: a tenth of a long training, and three tenths of a short one.

    After a tenth of a short one, too many networks are still on a plateau to be ranked.
    """
    settings = experiment.study.training
    of_a_short_one = min(3 * settings.total // settings.windows // 10, _PAST_PLATEAUS)
    return max(experiment.plan.pilot_steps, of_a_short_one)


def screening_stops(experiment: Experiment) -> list[int]:
    """The steps at which a screening run is measured, from 0 to its end."""
    return sorted({round(share * screening_steps(experiment)) for share in _MEASURED_AT})


def screened(closed_forms: Json, experiment: Experiment, held_out: HeldOutRows, run: Run) -> Json:
    """The `closed_forms` with the "optimizer" among their kernels, or else with an objection."""
    if run.outcome != "finished":
        objection = f"Its pilot {run.outcome} at step {len(run.history):,}."
    elif experiment.study.training.windows > 1:
        objection = "A pilot cannot forecast time windows; a sweep trains them."
    else:
        try:
            own = _figures(experiment, held_out, run)
            kernels = closed_forms["kernels"] | {"optimizer": own}
            costs = _costs_until_stalled(closed_forms["stage_costs"], run)
            return closed_forms | {"kernels": kernels, "stage_costs": costs}
        except UnknownKernelError as error:
            objection = f"There is no forecast: {error}. A sweep trains with it."
    # The closed forms describe another training, so their figures would mislead.
    return closed_forms | {"kernels": {}, "objection": closed_forms["objection"] or objection}


def _costs_until_stalled(costs: list[StageCost], run: Run) -> list[StageCost]:
    """The stages' costs without the steps after a stall, which a training never takes."""
    if run.status != Status.stalled:
        return costs
    left, taken = run.last.step, []
    for steps, operations in costs:
        taken.append(StageCost(min(steps, left), operations))
        left -= taken[-1].steps
    return taken


def _figures(experiment: Experiment, held_out: HeldOutRows, run: Run) -> dict[str, Any]:
    """The figures of the optimiser's own kernel, from the end of a screening run.

    Its curves are measured up to that end, and forecast from there on.
    """
    now = Snapshot.after(experiment, run)
    stage, count = now.latest.stage, len(held_out.rows)
    outputs = held_out.rows
    if not experiment.problem.linear:
        outputs = held_out.rows_about(now.network.model, now.network.state[1])
    if held_out.exact is None:  # so the error is estimated, from the moves of the solution
        outputs = concatenate([outputs, now.outputs.with_unknowns(outputs.sensitivities.shape[1])])
    network = Linearisation.at(run.last, outputs)
    stages = [stage._replace(steps=0)] if run.status == Status.stalled else run.stages
    remaining = Forecaster(network, stages, stages, stage, run.history).remaining
    start = held_out.residuals(now.network)

    def error_after(move: np.ndarray) -> float:
        known = held_out.error(start + move[:count])
        return now.accuracy.error_after(move[count:]) if known is None else known

    earlier = [_move_to(state, now, held_out, start) for state in run.states[:-1]]
    moves = np.vstack([*earlier, remaining.moves])
    known_steps = np.append(run.stops[:-1], remaining.steps)
    errors = np.array([error_after(move) for move in moves])
    error = remaining.errors(error_after)[0]
    # The optimiser's oscillation adds to the error at the end, and is taken to do so before it.
    oscillation = max(error**2 - errors[-1] ** 2, 0)
    ahead = known_steps > run.last.step
    errors[ahead] = np.sqrt(errors[ahead] ** 2 + oscillation)
    errors[-1] = error

    later = curve_steps(screening_steps(experiment), experiment.study.training.total)
    steps = np.union1d(screening_stops(experiment), later)
    squares = held_out.mean_squares(start + moves[:, :count])
    curves = {name: np.interp(steps, known_steps, curve) for name, curve in squares.items()}
    if run.last.optimizer_state is None:
        modes = network.modes
    else:
        size = float(stage.optimizer.step_sizes(np.array(max(now.latest.taken - 1, 0))))
        modes = optimizer_modes(network, stage.optimizer, size, run.last.optimizer_state)
    return rate_figures(modes, network.residuals) | {
        "steps": steps,
        "held_out": curves,
        "held_out_from_network": {name: curve[-1:] for name, curve in curves.items()},
        "errors": np.interp(steps, known_steps, errors),
        "error": error,
    }


def _move_to(
    state: Trainable, now: Snapshot, held_out: HeldOutRows, residuals_now: np.ndarray
) -> np.ndarray:
    """How the outputs of the forecast differ in an earlier `state` from those of `now`."""
    earlier = dataclasses.replace(now.network, state=state)
    move = held_out.residuals(earlier) - residuals_now
    if held_out.exact is not None:
        return move
    of_fields = earlier.fields - now.network.fields
    return np.append(move, of_fields[:, now.accuracy.forecast_points])
