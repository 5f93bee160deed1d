"""The `analyse` job: both kernels, their spectra, predicted beside real training, and findings."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.findings import mistakes
from pinntk.error.exact import solution_error
from pinntk.errors import InputError
from pinntk.forecast.descent import Descent
from pinntk.forecast.trust import loss_gap, trust
from pinntk.jobs import figure_data, trials
from pinntk.jobs.measurements import measure
from pinntk.jobs.record import error_of, of_kernels, training_facts, with_diagnosis, with_forecast
from pinntk.jobs.stored_model import kept
from pinntk.results.record import Record, Trained, Trust
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import examine, largest_rate, predictors
from pinntk.study.runs import spanning, stops_of, train
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Run, Status
from pinntk.util.deadline import check_deadline
from pinntk.util.progress import track

_log = logging.getLogger(__name__)
_BRIEF = 200  # steps, which are over before a warning could save any time
_UNFINISHED = "This run was saved before it was {}. The same command does the rest."


def run_analysis(
    experiment: Experiment,
    in_full: bool = True,
    try_remedies: bool = False,
    keep: Callable[[Record], None] = lambda _: None,
) -> Record:
    """Unless `in_full`, only a pilot is run, and the diagnosis forecasts the rest.

    `keep` gets the result so far before each later piece of work, which then cannot lose it.
    """
    settings = experiment.study.training
    if settings.windows > 1 and not in_full:
        raise InputError(
            "training.windows: each window starts from the trained one before, so a pilot cannot "
            "forecast them; train in full, or state one window"
        )
    warn_of_steps(experiment)
    record = before_training(experiment)
    if not predictors(experiment):
        return record
    steps = settings.total if in_full else experiment.plan.pilot_steps
    if steps > _BRIEF:
        _warn_of_mistakes(experiment)
    run, pilot = train(experiment, stops_of(experiment, steps)), steps < settings.total
    snapshot = Snapshot.after(experiment, run)
    record = after_training(record, snapshot, run, pilot)
    keep(record.adding(notes=[_UNFINISHED.format("diagnosed")]))
    record = diagnosed(record, snapshot, run, beside=True)
    if try_remedies and record.diagnosis:
        keep(record.adding(notes=[_UNFINISHED.format("tried with its remedies")]))
        tried = trials.try_remedies(experiment, record.findings, None if pilot else run)
        record = record.changed(remedies=tried)
    return record


def warn_of_steps(experiment: Experiment) -> None:
    """Logs the notes on coefficients that step, so that the user need not wait for the summary."""
    for note in experiment.problem.layer_notes:
        _log.warning("Before training: %s", note)


def _warn_of_mistakes(experiment: Experiment) -> None:
    """They are findings in the end too, and so is a failure to look for them."""
    with contextlib.suppress(Exception):
        for finding in mistakes(experiment):
            _log.warning("Before training, %s: %s", finding.kind, finding.evidence)


def before_training(experiment: Experiment) -> Record:
    """It meets every fault of the study that later work would."""
    exact = experiment.problem.exact(experiment.test_points)
    experiment.require_room_to_train()
    names = ["prior"] if experiment.study.kernel else []
    names += ["infinite", "finite"] if experiment.has_network else [] if names else ["infinite"]
    record, examined = of_kernels(experiment, "analyse", names), examine(experiment, names)
    grams = [found.gram for found in predictors(experiment).values()]
    arrays = figure_data.kernel_arrays(experiment.problem, examined)
    arrays |= figure_data.mode_arrays(examined)
    record = figure_data.with_problem(record, experiment, exact).adding(
        arrays,
        experiment.problem.held_out.notes if grams else [],
        **dict.fromkeys(["training", "error", "diagnosis", "remedies", "forecast"]),
        distance=grams[1].distance_from(grams[0]) if grams[1:] else None,
        trust=Trust(reliable=False, reason="There is no network to train."),
        findings=[],
    )
    return _failed_to_start(experiment, record) if experiment.has_network and not grams else record


def _failed_to_start(experiment: Experiment, record: Record) -> Record:
    """The record of a network whose loss or kernel is not finite, with its verdict and cause."""
    snapshot = dataclasses.replace(Snapshot.at_start(experiment), status=Status.failed)
    trust = Trust(reliable=False, reason="The run failed before its first step.")
    return with_diagnosis(record.changed(trust=trust), assess(snapshot))


def after_training(record: Record, snapshot: Snapshot, run: Run, pilot: bool = False) -> Record:
    """Adds what was measured along a `run`, beside what the initial kernels predict for it."""
    experiment = snapshot.experiment
    if not predictors(experiment):  # so the record says already why there is no run
        return record
    problem, error = experiment.problem, None
    run = spanning(experiment, run)
    measured, arrays = measure(experiment, run)
    predicted, more = _predict(experiment, run, arrays["residuals"][0], arrays["solution"][0])
    if (exact := record.arrays.get("solution_exact")) is not None:
        first = more[f"solution_predicted_{predicted['predicted_from']}"]
        for key, solutions in (("error", arrays["solution"]), ("predicted_error", first)):
            measured[key] = [solution_error(each, exact)["relative_l2"] for each in solutions]
        if run.outcome == "finished":
            error = error_of(arrays["solution"][-1], exact, problem.fields)
    training = Trained(
        **training_facts(snapshot, pilot),
        steps=run.stops,
        weight_factors=dict(zip(problem.stated, np.transpose(run.factors), strict=True)),
        unknowns={name: [state[1][name] for state in run.states] for name in problem.unknowns},
        **measured | predicted,
    )
    gap = loss_gap(measured["loss"], predicted["predicted_loss"])
    doubts = trust(experiment.plan, run.outcome, np.max(measured["drift"]), gap)
    arrays |= kept(run.last) if run.outcome == "finished" else {}
    record = record.adding(arrays | more, training=training, error=error, trust=doubts)
    return _failed_to_start(experiment, record) if run.outcome == "failed" else record


def diagnosed(record: Record, snapshot: Snapshot, run: Run, beside: bool = False) -> Record:
    """Adds the verdict, its causes and the forecast, with other optimisers `beside` if asked."""
    if snapshot.status == Status.failed:  # which `after_training` has diagnosed
        return record
    record = with_diagnosis(record, assess(snapshot, forecast=True))
    return with_forecast(record, snapshot, run.pilot, beside) if record.diagnosis else record


def _predict(
    experiment: Experiment, run: Run, initial: np.ndarray, start: np.ndarray
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Plain gradient descent under each kernel, in closed form, from these residuals and fields."""
    settings, terms, curves, arrays = experiment.study.training, experiment.problem.terms, {}, {}
    rate = (settings.method.is_descent and run.learning_rate) or 1 / (largest_rate(experiment) or 1)
    descent = Descent(np.array(run.stops), (rate, settings.decay ** (1 / max(settings.total, 1))))
    for name, (_, modes, _, cross) in track(list(predictors(experiment).items()), "Predictions"):
        check_deadline()
        curves[name] = {"descent": descent.losses(modes, terms, initial)}
        curves[name]["flow"] = descent.flow.losses(modes, terms, initial)
        for label, way in (("predicted", descent), ("flow", descent.flow)):
            arrays[f"solution_{label}_{name}"] = way.solutions(modes, cross(), initial, start)
        with np.errstate(over="ignore"):
            arrays[f"initial_loss_by_mode_{name}"] = modes.components(initial) ** 2
    name, first = next(iter(predictors(experiment).items()))
    # Two stable linear iterations part by at most the time times the distance of their matrices.
    bound = descent.flow.times[-1] * first.gram.rate_error(first.dynamics)
    return {
        "predicted_loss": curves[name]["descent"],
        "predicted_from": name,
        "predicted_learning_rate": rate,
        "predictions": curves,
        "prediction_error_bound": bound,
    }, arrays
