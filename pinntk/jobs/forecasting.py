"""A run's `forecast` and `spectra.optimizer`, as a record holds them."""

from typing import Any

import numpy as np

from pinntk.diagnosis.assessment import Assessment
from pinntk.forecast import preconditioned
from pinntk.forecast.flow import UnknownKernelError
from pinntk.results.record import Json, Record, Spectrum
from pinntk.spectra.summary import describe_rates
from pinntk.study.snapshot import Snapshot

_WINDOWS = "Only the first window is forecast, since each later one starts from a trained network."


def forecast(assessment: Assessment) -> Json:
    """The record of the forecast that is made at one checkpoint, from what was known there."""
    snapshot = assessment.snapshot
    settings, step = snapshot.experiment.study.training, snapshot.checkpoint.step
    found: dict[str, Any] = {
        "from_step": step,
        "optimizer": ", ".join(table.name for table in settings.stages.values()),
        "steps": [],
        "loss": [],
        "loss_range": [[], []],
        "estimated_error": None,
        "error_range": None,
    }
    if snapshot.unknown_kernel:
        return found | {"assumptions": [f"There is no forecast: {snapshot.unknown_kernel}."]}
    outlook = snapshot.outlook
    loss, *ends = outlook.losses()
    found |= {"steps": outlook.course.steps, "loss": loss, "loss_range": ends}
    if settings.windows > 1:
        return found | {"assumptions": [*outlook.assumptions, _WINDOWS]}
    error, *span = assessment.forecast if outlook.course.legs else [assessment.present.error] * 3
    doubt = "The pilot's error could not be confirmed, so the true one may lie above the range."
    assumptions = outlook.assumptions + [doubt] * (not assessment.confirmed)
    return found | {"estimated_error": error, "error_range": span, "assumptions": assumptions}


def with_optimizer_spectrum(record: Record, snapshot: Snapshot, beside: bool) -> Record:
    """Of the last step's optimiser. `beside` adds the rates of others."""
    (_, table, stage, taken), pilot = snapshot.latest, snapshot.pilot
    optimizer, memory = stage.optimizer, pilot.at.optimizer_state
    size = float(optimizer.step_sizes(np.array(taken - 1)))
    try:
        modes = preconditioned.rates_of(pilot, optimizer, size, memory)
    except UnknownKernelError as error:
        missing = record.missing | {"optimizer": str(error)}
        return record.changed(spectra=record.spectra | {"optimizer": None}, missing=missing)
    matrix = preconditioned.kernel_of(pilot, optimizer, size, modes)
    found = describe_rates(matrix, modes, pilot.sample[1]) | {
        "engine": "jacobian"
        if optimizer.forecast_by == "pilot"
        else pilot.at.objective.kernel.engine,
        "optimizer": table.name,
        "label": optimizer.label,
        "step": pilot.at.step,
        "step_size": optimizer.learning_rate and size,
        "edge": optimizer.edge,
    }
    if beside:
        found["beside"] = preconditioned.rivals(pilot, stage, snapshot.checkpoint.step)
    return record.changed(spectra=record.spectra | {"optimizer": Spectrum(**found)})
