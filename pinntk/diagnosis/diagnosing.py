"""Checks every rule against the evidence, and ranks the findings."""

import numpy as np

from pinntk.diagnosis.evidence import SUCCESS, Evidence
from pinntk.diagnosis.findings import RULES
from pinntk.diagnosis.inspection import root_mean_square
from pinntk.results.record import Diagnosis, Finding


def diagnose(evidence: Evidence) -> tuple[Diagnosis, list[Finding], dict[str, np.ndarray]]:
    """The verdict, its causes and their arrays. What is left of the budget is forecast."""
    if evidence.status == "failed":
        return Diagnosis(success=False, estimated_error=None), [], {}
    success = evidence.error < SUCCESS and not evidence.missed
    hidden = set() if evidence.failing and evidence.setup.study.training.total else {"slow"}
    for cause in RULES:
        rule = RULES.load(cause)(cause, evidence.setup.study)
        shown = cause not in hidden and not (rule.slow and "slow" in hidden)
        if shown and (finding := rule.check(evidence)):
            evidence.found[cause] = finding
            hidden, success = hidden | set(rule.hides), success and not rule.denies_success
    # Findings that forecast their remedy's error change places, so that the best comes first.
    rivals = [found for found in evidence.found.values() if found.numbers.get("forecast")]
    ranked = iter(sorted(rivals, key=lambda found: found.numbers["forecast"]))
    diagnosis = Diagnosis(
        success=bool(success),
        estimated_error=evidence.error,
        for_step=evidence.checkpoint.step + evidence.left,
        present_error=evidence.present_error,
        present_absolute_error=(
            None if evidence.diverged else root_mean_square(evidence.now.correction.total)
        ),
        resolved=evidence.now.correction.confirmed,
        at_step=evidence.checkpoint.step,
        forecast_steps=evidence.left,
        rows=len(evidence.now.matrix),
        held_out_loss=evidence.held_out,
        largest_term=evidence.largest_term,
        slowest_rate_reached=1 / (evidence.flow_times[1] or np.nan),
    )
    findings = [next(ranked) if f in rivals else f for f in evidence.found.values()]
    return diagnosis, findings, evidence.arrays
