"""Checks every rule against the evidence, and ranks the findings."""

import numpy as np

from pinntk.diagnosis.evidence import Evidence
from pinntk.diagnosis.findings import RULES
from pinntk.diagnosis.inspection import root_mean_square
from pinntk.diagnosis.ranges import OPEN, by_field
from pinntk.diagnosis.rule import Rule
from pinntk.diagnosis.verdict import Verdict, verdict
from pinntk.estimates.probes import FEWEST_ROWS
from pinntk.results.record import Diagnosis, Finding

_FAILED = "The loss of the initial network is not finite."
_NO_CAUSE = "No known cause fits. Train for longer, or let `pinntk cure` search for a set-up."


def mistakes(evidence: Evidence) -> list[Finding]:
    """The findings on the problem's statement, which need no training."""
    rules = (rule for rule in _rules(evidence) if rule.of_statement)
    return [finding for rule in rules if (finding := rule.check(evidence))]


def _rules(evidence: Evidence) -> list[Rule]:
    return [RULES.load(cause)(cause, evidence.setup.study) for cause in RULES]


def _verdict(evidence: Evidence, denial: str | None, ahead: bool) -> Verdict:
    found, target = evidence.now.correction, evidence.target
    if evidence.diverged or denial:
        return Verdict("failure", denial or "The run diverged.")
    if not evidence.now.best.any():
        return Verdict(
            "unknown",
            "The solution is zero, so no error is relative to it.",
            "Judge by the absolute error.",
        )
    noisy = found.margins is not None and 5 * found.scatter > np.linalg.norm(found.margins)
    errors = evidence.error_range if ahead else evidence.present_range
    # The steps ahead cannot bring back an unknown that is out of their reach.
    lost = "unknown-scale" in evidence.found
    return verdict(errors, evidence.unknowns, target, bool(noisy), ahead and not lost)


def verdict_ahead(evidence: Evidence) -> str:
    """For the end of the budget, without a search for causes."""
    denials = (rule.denial for rule in _rules(evidence) if rule.denial and rule.check(evidence))
    return _verdict(evidence, next(denials, None), ahead=True).name


def _noise(evidence: Evidence) -> dict[str, float]:
    """Of the terms that have rows enough to show any."""
    rows = {term.name: len(term) for term in evidence.setup.problem.terms}
    found = evidence.now.correction.noise.items()
    return {name: size for name, size in found if rows.get(name, 0) >= FEWEST_ROWS}


def diagnose(
    evidence: Evidence, quick: bool = False
) -> tuple[Diagnosis, list[Finding], dict[str, np.ndarray]]:
    """The verdict, its causes and their arrays. What is left of the budget is forecast.

    A `quick` one seeks no cause of slow training.
    """
    if evidence.status == "failed":
        failed = {"verdict": "failure", "reason": _FAILED, "error_range": OPEN}
        return Diagnosis(success=False, estimated_error=None, **failed), [], {}
    trains = evidence.setup.study.training.total or evidence.standing
    hidden = set() if evidence.failing and trains and not quick else {"slow"}
    denial = None
    evidence.found.clear()
    for rule in _rules(evidence):
        shown = rule.cause not in hidden and not (rule.slow and "slow" in hidden)
        if shown and (finding := rule.check(evidence)):
            evidence.found[rule.cause] = finding
            hidden, denial = hidden | set(rule.hides), denial or rule.denial
    final, present = (_verdict(evidence, denial, ahead) for ahead in (evidence.left > 0, False))
    unexplained = final.name == "failure" and not (evidence.found or quick)
    bounded = evidence.confirmed and not denial
    # Findings that forecast their remedy's error change places, so that the best comes first.
    rivals = [found for found in evidence.found.values() if found.numbers.get("forecast")]
    ranked = iter(sorted(rivals, key=lambda found: found.numbers["forecast"]))
    diagnosis = Diagnosis(
        success=final.name == "success",
        verdict=final.name,
        reason=final.reason,
        to_settle=final.settle or (_NO_CAUSE if unexplained else None),
        target=evidence.target,
        error_range=OPEN if denial else evidence.error_range,
        present_verdict=present.name,
        present_error_range=OPEN if denial else evidence.present_range,
        fields={} if evidence.diverged else by_field(evidence.now, bounded),
        unknowns=evidence.unknowns,
        noise={} if evidence.diverged else _noise(evidence),
        method=evidence.now.correction.method,
        estimated_error=evidence.error,
        for_step=evidence.checkpoint.step + evidence.left,
        present_error=evidence.present_error,
        present_absolute_error=(
            None if evidence.diverged else root_mean_square(evidence.now.correction.total)
        ),
        resolved=bounded,
        at_step=evidence.checkpoint.step,
        forecast_steps=evidence.left,
        rows=len(evidence.now.matrix),
        held_out_loss=evidence.held_out,
        largest_term=evidence.largest_term,
        slowest_rate_reached=1 / (evidence.flow_times[1] or np.nan),
    )
    findings = [next(ranked) if f in rivals else f for f in evidence.found.values()]
    return diagnosis, findings, evidence.arrays
