"""The diagnosis of a run: its assessment as a record, with the causes that the rules find."""

import math
from typing import Any

import numpy as np

from pinntk.diagnosis.assessment import Assessment, assess
from pinntk.diagnosis.evidence import Evidence
from pinntk.diagnosis.field_notes import field_note
from pinntk.diagnosis.rule import Rule
from pinntk.diagnosis.rules import RULES, not_finite
from pinntk.error.exact import root_mean_square
from pinntk.error.residuals import FEWEST_ROWS
from pinntk.results.record import Diagnosis, Finding
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Status
from pinntk.util.deadline import OutOfTime, until

_NO_CAUSE = "No known cause fits. Train for longer, or let `pinntk cure` search for a set-up."


def mistakes(experiment: Experiment) -> list[Finding]:
    """The findings on the statement of a problem, which need no training."""
    evidence = Evidence(assess(Snapshot.at_start(experiment)))
    rules = (rule for rule in _rules(evidence) if rule.of_statement)
    return [finding for rule in rules if (finding := rule.check(evidence))]


def _rules(evidence: Evidence) -> list[Rule]:
    return [RULES.load(cause)(cause, evidence.experiment.study) for cause in RULES]


def _causes(evidence: Evidence, quick: bool) -> tuple[list[Finding], bool]:
    """The findings of the rules, and whether all causes were sought before the time ran out."""
    trains = evidence.experiment.study.training.total or evidence.standing
    hidden = set() if evidence.failing and trains and not quick else {"slow"}
    try:
        for rule in _rules(evidence):
            shown = rule.cause not in hidden and not (rule.slow and "slow" in hidden)
            if shown and (finding := rule.check(evidence)):
                evidence.found[rule.cause] = finding
                hidden |= set(rule.hides)
    except OutOfTime:
        quick = True
    # Findings that forecast their remedy's error change places, so that the best comes first.
    rivals = [found for found in evidence.found.values() if found.numbers.get("forecast")]
    ranked = iter(sorted(rivals, key=lambda found: found.numbers["forecast"]))
    return [next(ranked) if f in rivals else f for f in evidence.found.values()], not quick


def _noise(evidence: Evidence) -> dict[str, float]:
    """The noise of the terms that have rows enough to show any."""
    rows = {term.name: len(term) for term in evidence.experiment.problem.terms}
    found = evidence.accuracy.estimate.noise.items()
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
        absolute = accuracy.formulation.norm.sizes(accuracy.estimate.total)[k]
        found[name]["absolute_error"] = (
            absolute if accuracy.formulation.norm.counts[k].any() else None
        )
        found[name]["note"] = field_note(accuracy, k)
        if assessment.steps_ahead:
            found[name]["forecast_error"] = assessment.field_errors[k]
            found[name]["forecast_range"] = assessment.field_intervals[k]
    return found


def diagnose(
    assessment: Assessment, quick: bool = False
) -> tuple[Diagnosis, list[Finding], dict[str, np.ndarray]]:
    """The record of an assessment, the causes of any failure, and the arrays of their pictures.

    A `quick` diagnosis seeks no cause of slow training.
    """
    evidence, snapshot, verdict = Evidence(assessment), assessment.snapshot, assessment.verdict
    diagnosis = Diagnosis(
        success=verdict.name == "success",
        verdict=verdict.name,
        reason=verdict.reason,
        estimated_error=assessment.error,
        error_range=assessment.interval,
        fields=_by_field(assessment),
    )
    if snapshot.status == Status.failed:
        return diagnosis, [not_finite.finding(evidence)], {}
    findings, sought = _causes(evidence, quick)
    unexplained = verdict.name == "failure" and sought and not findings
    present, estimate = assessment.present, assessment.accuracy.estimate
    with until(math.inf):  # what is left costs little, and the result needs it
        diagnosis = diagnosis.changed(
            to_settle=verdict.settle or (_NO_CAUSE if unexplained else None),
            target=assessment.target,
            present_verdict=present.verdict.name,
            present_error_range=present.interval,
            judged=snapshot.experiment.study.judged_fields,
            unknowns=assessment.unknowns,
            noise={} if snapshot.diverged else _noise(evidence),
            method=estimate.method,
            for_step=snapshot.checkpoint.step + assessment.steps_ahead,
            present_error=present.error,
            present_absolute_error=None if snapshot.diverged else root_mean_square(estimate.total),
            resolved=assessment.confirmed,
            at_step=snapshot.checkpoint.step,
            forecast_steps=assessment.steps_ahead,
            rows=len(evidence.now.matrix),
            held_out_loss=evidence.held_out,
            largest_term=evidence.largest_term,
            slowest_rate_reached=1 / (evidence.flow_times[1] or np.nan),
        )
        return diagnosis, findings, evidence.arrays
