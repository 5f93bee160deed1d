"""The only builder of a `Record`. Each function adds one part of summary.json and its arrays."""

import dataclasses
import functools
import importlib.metadata
import itertools
import logging
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pinntk.diagnosis.assessment import Assessment, assess
from pinntk.diagnosis.findings import diagnose
from pinntk.error.exact import solution_error
from pinntk.errors import cause_of
from pinntk.forecast.forecaster import UnknownKernelError
from pinntk.forecast.trust import loss_gap, trust
from pinntk.jobs import figure_data
from pinntk.jobs.figure_data import ProblemParts, problem_parts
from pinntk.jobs.measurements import AllStops, measure
from pinntk.jobs.predictions import forecast_summary, optimizer_spectrum, predicted_descent
from pinntk.jobs.stored_model import kept
from pinntk.results.record import FORMAT, NUMERICS, Error, Json, Record, Trained, Trust
from pinntk.study.experiment import Experiment
from pinntk.study.schema import Study
from pinntk.study.snapshot import Snapshot
from pinntk.study.windows import joined_order
from pinntk.training.run import Status
from pinntk.util.precision import float_type

_log = logging.getLogger(__name__)
_VERSIONED = ("pinntk", "jax", "flax", "optax", "neural-tangents", "numpy")
_BULKY = ("kernel_", "sampled_", "solution_flow_")  # the starts of the names of arrays
_version = functools.cache(importlib.metadata.version)


def header(experiment: Experiment, job: str) -> Record:
    """The part that every summary starts with, which is enough to run the job again."""
    study, problem = experiment.study, experiment.problem
    unused = study.network_set.unused_keys
    notes = [f"{key} has no effect on this kind of network." for key in unused]
    if "network" in study.model_fields_set and not study.network_set.uses_the_main_table:
        notes.append("[network] has no effect, since [networks] gives every field.")
    notes += experiment.networks.limit_caveats if experiment.has_network else []
    for table in study.training.stages.values():
        if table.method.finds_its_steps and (table.decay != 1 or table.learning_rate != "auto"):
            notes.append(f"{table.name} finds its own steps, without learning_rate or decay.")
    if study.about and not problem.linear:
        notes.append(
            "Nonlinear terms have no fixed infinite-width limit. The kernel shown for it is "
            "linearised about the solution in [about]."
        )
    return Record(
        format=FORMAT,
        job=job,
        numerics=NUMERICS,
        arrays_checksum=None,
        study=study.model_dump(),
        seed=experiment.seed,
        precision=float_type().name,
        device=jax.local_devices()[0].device_kind,
        versions={name: _version(name) for name in _VERSIONED},
        own_model=experiment.own_model is not None,
        has_network=experiment.has_network,
        rows={term.name: len(term) for term in problem.terms},
        notes=[*notes, *experiment.notes, *problem.notes],
    )


def of_kernels(experiment: Experiment, job: str, names: list[str]) -> Record:
    """A header, with the spectra of the initial kernels `names` and why any does not exist."""
    kernels = experiment.kernels
    existing = kernels.existing(names)
    return header(experiment, job).changed(
        validity=experiment.validity,
        spectra={name: kernels.spectrum(name) if name in existing else None for name in names},
        missing=kernels.missing(names),
    )


def of_spectrum(experiment: Experiment, names: list[str], proof: Json | None) -> Record:
    """The record of `spectrum`: the initial kernels `names`, and the `proof` if there is one."""
    arrays = figure_data.kernel_arrays(experiment.problem, experiment.kernels.existing(names))
    record = of_kernels(experiment, "spectrum", names).adding(arrays)
    return record if proof is None else record.changed(proof=proof)


def of_comparison(
    experiment: Experiment, stated: Study, names: list[str], forecast: Json, notes: list[str]
) -> Record:
    """The record of one run of `compare`, whose `experiment` may reweight the `stated` study."""
    record = of_kernels(experiment, "spectrum", names)
    return record.adding(notes=notes, study=stated.model_dump(), forecast=forecast)


def with_problem(record: Record, parts: ProblemParts) -> Record:
    """Adds what a report draws of the problem."""
    return record.adding(parts.arrays, **parts.facts)


def before_training(experiment: Experiment, parts: ProblemParts | None = None) -> Record:
    """The record of an analysis before any step. Any fault of the study raises here, not later.

    `parts` are those of the experiment's problem, if they are at hand.
    """
    parts = parts or problem_parts(experiment)
    experiment.require_room_to_train()
    if experiment.has_network:
        names = (
            ["prior", "infinite", "finite"] if experiment.study.kernel else ["infinite", "finite"]
        )
    else:
        names = [experiment.base_name]
    record = with_problem(of_kernels(experiment, "analyse", names), parts)
    kernels = experiment.kernels.existing(names)
    grams = [kernel.gram for kernel in experiment.kernels.predictors().values()]
    record = record.adding(
        figure_data.kernel_arrays(experiment.problem, kernels) | figure_data.mode_arrays(kernels),
        experiment.problem.held_out.notes if grams else [],
        **dict.fromkeys(["training", "error", "diagnosis", "remedies", "forecast"]),
        distance=grams[1].distance_from(grams[0]) if len(grams) > 1 else None,
        trust=Trust(reliable=False, reason="There is no network to train."),
        findings=[],
    )
    return _failed_to_start(record, experiment) if experiment.has_network and not grams else record


def _failed_to_start(record: Record, experiment: Experiment) -> Record:
    """Adds the verdict and the cause for a network whose loss or kernel is not finite."""
    snapshot = dataclasses.replace(Snapshot.at_start(experiment), status=Status.failed)
    no_trust = Trust(reliable=False, reason="The run failed before its first step.")
    return with_diagnosis(record.changed(trust=no_trust), assess(snapshot))


def with_training(
    record: Record, snapshot: Snapshot, pilot: bool = False, started: AllStops | None = None
) -> Record:
    """Adds what was measured along a snapshot's run, beside what the initial kernels predict."""
    experiment, run = snapshot.experiment, snapshot.run
    if run is None or not experiment.kernels.predictors():  # so the record says why already
        return record
    problem, error = experiment.problem, None
    measured, arrays = measure(experiment, run, started)
    solutions = arrays["solution"]
    predicted, more = predicted_descent(experiment, run, arrays["residuals"][0], solutions[0])
    exact = record.arrays.get("solution_exact")
    if exact is not None:
        foreseen = more[f"solution_predicted_{predicted['predicted_from']}"]
        exact = arrays["solution_exact"] = experiment.reference.signed(exact, solutions[-1])
        measured["error"] = [solution_error(each, exact)["relative_l2"] for each in solutions]
        measured["predicted_error"] = [
            solution_error(one, exact)["relative_l2"] for one in foreseen
        ]
    if run.outcome == "finished":
        arrays |= kept(run.last)
        error = None if exact is None else error_of(solutions[-1], exact, problem.fields)
    training = Trained(
        **training_facts(snapshot, pilot),
        steps=run.stops,
        weight_factors=dict(zip(problem.stated, np.transpose(run.factors), strict=True)),
        unknowns={name: [state[1][name] for state in run.states] for name in problem.unknowns},
        **measured | predicted,
    )
    gap = loss_gap(measured["loss"], predicted["predicted_loss"])
    reliability = trust(experiment.plan, run.outcome, np.max(measured["drift"]), gap)
    record = record.adding(arrays | more, training=training, error=error, trust=reliability)
    return _failed_to_start(record, experiment) if run.outcome == "failed" else record


def with_verdict(record: Record, snapshot: Snapshot) -> Record:
    """Adds the verdict on the end of a run's budget, and its causes."""
    if snapshot.status == Status.failed:  # which `with_training` has diagnosed
        return record
    return with_diagnosis(record, assess(snapshot, forecast=True))


def with_assessment(record: Record, snapshot: Snapshot) -> Record:
    """Adds the verdict, its causes and the forecast."""
    record = with_verdict(record, snapshot)
    return with_forecast(record, snapshot) if record.diagnosis else record


def for_a_sweep(record: Record, snapshot: Snapshot) -> Record:
    """Adds the held-out loss, and drops the arrays that are too bulky to keep for many runs."""
    finished = snapshot.status not in (Status.failed, Status.diverged)
    arrays = {name: a for name, a in record.arrays.items() if not name.startswith(_BULKY)}
    held_out = snapshot.network.held_out_losses if finished else None
    return record.changed(held_out_loss=held_out, arrays=arrays)


def of_network(snapshot: Snapshot) -> Record:
    """The record of a network as it stands: its weights, its solution and its losses."""
    experiment, at = snapshot.experiment, snapshot.checkpoint
    network, parts = snapshot.last_sound.network, problem_parts(experiment)
    exact = parts.arrays.get("solution_exact")
    training = Trained(
        **training_facts(snapshot),
        steps=[at.step],
        loss={name: [loss] for name, loss in network.losses(experiment.problem.terms).items()},
        unknowns={name: [value] for name, value in at.state[1].items()},
        predicted_loss={},
        drift=[],
    )
    arrays, error = (
        {"solution": network.fields[None], "loss_history": snapshot.history.losses},
        None,
    )
    if training.status == "finished":
        arrays |= kept(at)
        if exact is not None:
            exact = arrays["solution_exact"] = experiment.reference.signed(exact, network.fields)
            error = error_of(network.fields, exact, experiment.study.fields)
    record = with_problem(header(experiment, "diagnose"), parts)
    record = record.changed(training=training, error=error, diagnosis=None, findings=[], spectra={})
    return record.adding(arrays, experiment.problem.held_out.notes)


def training_facts(snapshot: Snapshot, pilot: bool = False) -> dict[str, Any]:
    """The keys of `training` that say how a network was trained, and how its run ended."""
    experiment, stalled = snapshot.experiment, snapshot.status == Status.stalled
    settings, stopped_at = experiment.study.training, len(snapshot.history.steps) - 1
    if snapshot.users_run is not None:
        stopped_at = snapshot.checkpoint.step
    elif snapshot.diverged:  # at the first step whose loss was not kept
        stopped_at += 1
    stages = zip(itertools.cycle(settings.stages.values()), snapshot.stages, experiment.plan.ends)
    return {
        "status": "finished" if stalled else snapshot.status.value,
        "stalled": stalled,
        "optimizer": settings.name,
        "learning_rate": snapshot.stages[0].optimizer.learning_rate,
        "stopped_at": stopped_at,
        "parameters": experiment.model.size,
        "pilot": pilot,
        "joined": joined_order(experiment),
        "stages": [
            {
                "optimizer": table.name,
                "label": table.method.label,
                "last_step": end,
                "learning_rate": stage.optimizer.learning_rate,
            }
            for table, stage, end in stages
        ],
    }


def error_of(solution: np.ndarray, exact: np.ndarray, fields: Sequence[str]) -> Error:
    """The error of a solution against the exact one, in all and for each field that has one."""
    by_field = {}
    for name, ours, theirs in zip(fields, solution, exact, strict=True):
        if np.isfinite(theirs).any():
            by_field[name] = solution_error(ours, theirs)["relative_l2"]
    return Error(**solution_error(solution, exact), by_field=by_field)


def with_diagnosis(record: Record, assessment: Assessment) -> Record:
    """Adds the verdict and its causes, or else a note that says why there are none."""
    try:
        diagnosis, findings, arrays = diagnose(assessment)
    except Exception as error:  # such as the user's own code at new points, or a lack of memory
        _log.debug("The diagnosis failed.", exc_info=True)
        return record.adding(notes=[f"The run could not be diagnosed: {cause_of(error)}"])
    record = record.adding(arrays, diagnosis=diagnosis, findings=findings)
    return with_slices(record, assessment.snapshot)


def with_slices(record: Record, snapshot: Snapshot) -> Record:
    """Adds the solution at a few values of one coordinate, and on a plane if there are many."""
    problem = snapshot.experiment.problem
    if snapshot.status in (Status.failed, Status.diverged):
        return record
    if (points := figure_data.plane(problem)) is not None:
        accuracy = snapshot.accuracy
        is_plain = record.diagnosis is not None and accuracy.formulation.norm.is_plain
        copy = accuracy.estimate.copy if is_plain else None
        record = record.adding(figure_data.solution_at(points, "plane", snapshot.network, copy))
    if cut := figure_data.slices(problem):
        arrays = figure_data.solution_at(cut[0], "slice", snapshot.network)
        record = record.adding(arrays, slices=cut[1]) if arrays else record
    return record


def with_forecast(record: Record, snapshot: Snapshot, beside: bool = False) -> Record:
    """Adds the optimiser's spectrum, `beside` those of others if asked, and the forecast.

    The forecast is made from the run's pilot alone, if the run has gone past it.
    """
    if snapshot.status in (Status.failed, Status.diverged) or not snapshot.checkpoint.step:
        return record
    try:
        record = with_optimizer_spectrum(record, snapshot, beside)
        return record.changed(forecast=forecast_summary(assess(snapshot.at_pilot, forecast=True)))
    except Exception as error:
        return record.adding(notes=[f"The run could not be forecast: {cause_of(error)}"])


def with_optimizer_spectrum(record: Record, snapshot: Snapshot, beside: bool = False) -> Record:
    """Adds the spectrum of the last step's optimiser, or else the reason why it has none."""
    try:
        spectrum = optimizer_spectrum(snapshot, beside)
    except UnknownKernelError as error:
        missing = record.missing | {"optimizer": str(error)}
        return record.changed(spectra=record.spectra | {"optimizer": None}, missing=missing)
    return record.changed(spectra=record.spectra | {"optimizer": spectrum})
