"""The diagnosis of a run: its assessment as a record, with the causes that the rules find."""

import math
from typing import Any

import numpy as np

from pinntk.diagnosis.assessment import Assessment
from pinntk.diagnosis.causes import causes
from pinntk.diagnosis.field_notes import field_note
from pinntk.diagnosis.measurements import Measurements
from pinntk.diagnosis.parameters import along_parameters
from pinntk.error.exact import root_mean_square
from pinntk.error.other_solutions import distance, other_solutions
from pinntk.error.residuals import FEWEST_ROWS
from pinntk.results.record import Diagnosis, Finding
from pinntk.training.run import Status
from pinntk.util.deadline import until


def _without_a_cause(run: Measurements) -> str:
    """The advice on a failure that no rule explains. `cure` needs a study that pinntk trains."""
    other = "try another set-up" if run.in_users_loop else "let `pinntk cure` search for a set-up"
    return f"No known cause fits. Train for longer, or {other}."


def _noise(run: Measurements) -> dict[str, float]:
    """The standard deviation of the noise in each term that has rows enough to show any."""
    rows = {term.name: len(term) for term in run.experiment.problem.terms}
    found = run.accuracy.estimate.noise.items()
    return {name: size for name, size in found if rows.get(name, 0) >= FEWEST_ROWS}


def _by_field(assessment: Assessment) -> dict[str, dict[str, Any]]:
    """The entries of `diagnosis.fields`."""
    present, found = assessment.present, {}
    for k, (name, verdict) in enumerate(assessment.field_verdicts.items()):
        found[name] = {
            "verdict": verdict.name,
            "reason": verdict.reason,
            "error": present.field_errors[k],
            "error_range": present.field_intervals[k],
        }
        if assessment.is_broken:
            continue
        accuracy = assessment.accuracy
        norm = accuracy.formulation.norm
        absolute = norm.sizes(accuracy.estimate.total)[k]
        found[name]["absolute_error"] = absolute if norm.counts[k].any() else None
        found[name]["note"] = field_note(accuracy, k)
        if assessment.confirmed and np.any(accuracy.estimate.noise_std):
            found[name]["error_from_training"] = accuracy.errors_from_training[k]
            found[name]["error_from_data"] = accuracy.errors_from_data[k]
        if assessment.steps_ahead:
            found[name]["forecast_error"] = assessment.field_errors[k]
            found[name]["forecast_range"] = assessment.field_intervals[k]
    return found


def diagnose(
    assessment: Assessment, quick: bool = False
) -> tuple[Diagnosis, list[Finding], dict[str, np.ndarray]]:
    """The record of an assessment, the causes of any failure, and the arrays of their pictures.

    A `quick` diagnosis seeks no cause of slow training, and no other solution. If it finds no other
    cause, it also leaves out what needs the kernel's modes: `rows`, `slowest_rate_reached` and the
    array `loss_by_rate`.
    """
    snapshot, verdict = assessment.snapshot, assessment.verdict
    run = Measurements(assessment)
    diagnosis = Diagnosis(
        verdict=verdict.name,
        reason=verdict.reason,
        estimated_error=assessment.error,
        error_range=assessment.interval,
        fields=_by_field(assessment),
    )
    findings, sought = causes(run, quick)
    if snapshot.status == Status.failed:
        return diagnosis, findings, {}
    unexplained = verdict.name == "failure" and sought and not findings
    present, estimate = assessment.present, assessment.accuracy.estimate
    accuracy = assessment.accuracy
    others = other_solutions(accuracy) if assessment.confirmed and not quick else []
    arrays = {"other_solutions": np.array(others)} if others else {}
    with until(math.inf):  # what is left costs little, and the result needs it
        diagnosis = diagnosis.changed(
            to_settle=verdict.settle or (_without_a_cause(run) if unexplained else None),
            target=assessment.target,
            present_verdict=present.verdict.name,
            present_error_range=present.interval,
            judged=snapshot.experiment.study.judged_fields,
            unknowns=assessment.unknowns,
            parameters={} if assessment.is_broken else along_parameters(accuracy),
            other_solutions=[distance(other, accuracy.best, accuracy) for other in others],
            noise={} if snapshot.diverged else _noise(run),
            method=estimate.method,
            for_step=snapshot.checkpoint.step + assessment.steps_ahead,
            present_error=present.error,
            present_absolute_error=None if snapshot.diverged else root_mean_square(estimate.total),
            resolved=assessment.confirmed,
            at_step=snapshot.checkpoint.step,
            forecast_steps=assessment.steps_ahead,
            held_out_loss=run.held_out_losses,
            largest_term=run.largest_term,
        )
        arrays |= run.arrays()
        if quick and not findings:  # so no picture needs the kernel's modes
            return diagnosis, findings, arrays
        slowest = 1 / (run.budget_time or np.nan)
        diagnosis = diagnosis.changed(rows=run.kernel_rows, slowest_rate_reached=slowest)
        return diagnosis, findings, arrays | {"loss_by_rate": run.loss_by_rate}
