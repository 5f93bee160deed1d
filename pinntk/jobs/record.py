"""The only builder of a `Record`. Each function adds one part of summary.json and its arrays."""

import contextlib
import functools
import importlib.metadata
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pinntk.diagnosis.assessment import Assessment, assess
from pinntk.diagnosis.findings import diagnose
from pinntk.error.exact import solution_error
from pinntk.errors import InputError, cause_of
from pinntk.jobs import figure_data
from pinntk.jobs.forecasting import forecast, with_optimizer_spectrum
from pinntk.jobs.stored_model import kept
from pinntk.results.record import FORMAT, NUMERICS, Error, Record, Trained
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import examine, why_missing
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Checkpoint, Status
from pinntk.util.precision import float_type

_VERSIONED = ("pinntk", "jax", "flax", "optax", "neural-tangents", "numpy")
_version = functools.cache(importlib.metadata.version)


def header(experiment: Experiment, job: str) -> Record:
    """The part that every summary starts with, which is enough to run the job again."""
    study, problem = experiment.study, experiment.problem
    unused = study.networks.unused_keys
    notes = [f"{key} has no effect on this kind of network." for key in unused]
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
    found = examine(experiment, names)
    return header(experiment, job).changed(
        validity=experiment.validity,
        spectra={name: found[name].spectrum() if name in found else None for name in names},
        missing=why_missing(experiment, names),
    )


def of_network(snapshot: Snapshot) -> Record:
    """The record of a network as it stands: its weights, its solution and its losses."""
    experiment, at = snapshot.experiment, snapshot.checkpoint
    network, exact = snapshot.last_sound.network, experiment.problem.exact(experiment.test_points)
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
        error = None if exact is None else error_of(network.fields, exact, experiment.study.fields)
    record = figure_data.with_problem(header(experiment, "diagnose"), experiment, exact)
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
        "optimizer_label": settings.method.label,
        "learning_rate": snapshot.stages[0].optimizer.learning_rate,
        "stopped_at": stopped_at,
        "parameters": experiment.model.size,
        "pilot": pilot,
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
        return record.adding(notes=[f"The run could not be diagnosed: {cause_of(error)}"])
    record = record.adding(arrays, diagnosis=diagnosis, findings=findings)
    return with_slices(record, assessment.snapshot)


def with_slices(record: Record, snapshot: Snapshot) -> Record:
    """Adds the solution at a few times, or at a few values of a third coordinate."""
    problem = snapshot.experiment.problem
    if snapshot.status in (Status.failed, Status.diverged):
        return record
    if not (cut := figure_data.slices(problem)):
        return record
    points, facts = cut
    inside, arrays = problem.region.holds(points), {}

    def spread(values: Any) -> np.ndarray:
        found = np.full((len(problem.fields), len(points)), np.nan)
        found[:, inside] = np.reshape(values, (len(found), -1))
        return found

    # A reference or an ansatz may be known at its own points only.
    with contextlib.suppress(InputError):
        (values,) = snapshot.network.residuals([problem.solution_term(points[inside])])
        arrays = {"slice_points": points, "slice_solution": spread(values)}
        if (exact := problem.exact(points[inside])) is not None:
            arrays["slice_exact"] = spread(exact)
    return record.adding(arrays, slices=facts) if arrays else record


def with_forecast(
    record: Record, snapshot: Snapshot, pilot: Checkpoint | None, beside: bool
) -> Record:
    """Adds the optimiser's spectrum, `beside` those of others if asked, and the forecast.

    The forecast is made from the run's `pilot` checkpoint alone, if the run has gone past it.
    """
    if snapshot.status in (Status.failed, Status.diverged) or not snapshot.checkpoint.step:
        return record
    try:
        record = with_optimizer_spectrum(record, snapshot, beside)
        if pilot is not None and pilot is not snapshot.last_window:
            snapshot = snapshot.earlier(pilot)
        return record.changed(forecast=forecast(assess(snapshot, forecast=True)))
    except Exception as error:
        return record.adding(notes=[f"The run could not be forecast: {cause_of(error)}"])
