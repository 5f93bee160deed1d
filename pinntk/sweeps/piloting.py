"""One run of `compare` under the study's own optimiser: a pilot, and the forecast from it."""

from typing import Any

import numpy as np

from pinntk.forecast.flow import UnknownKernelError, grid
from pinntk.forecast.interval import Outlook
from pinntk.forecast.linearisation import Pilot
from pinntk.forecast.preconditioned import rates_of
from pinntk.operators.functionals import concatenate
from pinntk.results.record import Record
from pinntk.study.experiment import Experiment
from pinntk.study.schema import Study
from pinntk.study.snapshot import Snapshot
from pinntk.sweeps.compare import of_rates
from pinntk.sweeps.judging import Judge
from pinntk.training.run import Run


def needs_pilot(study: Study) -> bool:
    """Whether a closed form from the start would describe another training than the study's."""
    settings = study.training
    methods = settings.then or settings.causal or settings.pseudo_time or settings.adaptive
    plain = settings.method.is_descent and settings.windows == 1 and not methods
    return Experiment(study).has_network and not plain


def pilot_steps(experiment: Experiment) -> int:
    """Three tenths of the steps. At one, too many networks are still on a plateau to be ranked."""
    settings = experiment.study.training
    return max(experiment.plan.pilot_steps, 3 * settings.total // settings.windows // 10)


def with_pilot(experiment: Experiment, record: Record, judge: Judge, run: Run) -> Record:
    """`record`, with the "optimizer" among its forecast's kernels, or else with an objection."""
    found: dict[str, Any] = dict(record.forecast or {})
    if run.outcome != "finished":
        objection = f"Its pilot {run.outcome} at step {len(run.history):,}."
    elif experiment.study.training.windows > 1:
        objection = "A pilot cannot forecast time windows; a sweep trains them."
    else:
        try:
            kernels = found["kernels"] | {"optimizer": _predicted(experiment, judge, run)}
            return record.changed(forecast=found | {"kernels": kernels})
        except UnknownKernelError as error:
            objection = f"There is no forecast: {error}. A sweep trains with it."
    # The closed forms describe another training, so their figures would mislead.
    found |= {"kernels": {}, "objection": found["objection"] or objection}
    return record.changed(forecast=found)


def _predicted(experiment: Experiment, judge: Judge, run: Run) -> dict[str, Any]:
    now, count = Snapshot.after(experiment, run), len(judge.kept)
    _, _, stage, taken = now.latest
    rows = (
        judge.rows
        if experiment.problem.linear
        else judge.rows_about(now.network.model, now.network.state[1])
    )
    if judge.exact is None:
        rows = concatenate([rows, now.outputs.with_unknowns(rows.sensitivities.shape[1])])
    pilot, stalled = Pilot(run.last, rows), run.status == "stalled"
    outlook = Outlook(pilot, [stage._replace(steps=0)] if stalled else run.stages, run.history)
    start = np.concatenate(now.network.residuals(judge.terms))[judge.kept]

    def error(move: np.ndarray) -> float:
        known = judge.error(start + move[:count])
        return now.accuracy.error_after(move[count:]) if known is None else known

    steps = grid(pilot_steps(experiment), experiment.study.training.total)
    squares = judge.mean_squares(start + outlook.moves[:, :count])
    squares = {name: np.interp(steps, outlook.course.steps, s) for name, s in squares.items()}
    size = float(stage.optimizer.step_sizes(np.array(max(taken - 1, 0))))
    modes = (
        pilot.plain.modes
        if run.last.optimizer_state is None
        else rates_of(pilot, stage.optimizer, size, run.last.optimizer_state)
    )
    return of_rates(modes, pilot.residuals) | {
        "steps": steps,
        "held_out": squares,
        "held_out_from_network": {name: curve[-1:] for name, curve in squares.items()},
        "error": outlook.errors(error)[0],
    }
