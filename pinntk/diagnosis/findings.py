"""Checks every rule against the evidence, and ranks the findings."""

from typing import Any

import numpy as np

from pinntk.diagnosis.evidence import Evidence
from pinntk.diagnosis.field_notes import remarks
from pinntk.diagnosis.rule import Rule
from pinntk.diagnosis.rules import RULES, not_finite
from pinntk.diagnosis.verdict import Verdict, field_verdict, run_verdict
from pinntk.error.interval import OPEN
from pinntk.error.residuals import FEWEST_ROWS
from pinntk.results.record import Diagnosis, Finding
from pinntk.study.snapshot import root_mean_square

_FAILED = "The loss of the initial network, or its gradient, is not finite."
_NO_CAUSE = "No known cause fits. Train for longer, or let `pinntk cure` search for a set-up."
_NOISY = 0.2  # of a field's margin, from which the scatter of noisy data makes much of it


def mistakes(evidence: Evidence) -> list[Finding]:
    """The findings on the problem's statement, which need no training."""
    rules = (rule for rule in _rules(evidence) if rule.of_statement)
    return [finding for rule in rules if (finding := rule.check(evidence))]


def _rules(evidence: Evidence) -> list[Rule]:
    return [RULES.load(cause)(cause, evidence.experiment.study) for cause in RULES]


def _verdicts(
    evidence: Evidence, denier: Rule | None, ahead: bool
) -> tuple[Verdict, dict[str, Verdict]]:
    """The verdict on the run, and that on each field.

    `denier` is a rule that has found the problem itself at fault. With steps `ahead`, the verdicts
    are on the forecast for the end of the budget.
    """
    now, names = evidence.now, evidence.experiment.problem.fields
    if evidence.diverged:
        failure = Verdict("failure", "The run diverged.")
        return failure, dict.fromkeys(names, failure)
    # The steps ahead cannot bring back an unknown that is out of their reach.
    hopeful = ahead and "unknown-scale" not in evidence.found
    ranges = evidence.field_ranges if ahead else evidence.present_field_ranges
    noisy, fields = np.zeros(len(names), bool), {}
    if now.correction.margins is not None:
        noisy = now.correction.scatter > _NOISY * now.correction.margins
    for k, name in enumerate(names):
        named = name if len(names) > 1 else None
        if denier and denier.denial and _denied(evidence, denier)[k]:
            fields[name] = Verdict("failure", denier.denial)
        elif evidence.posed.undetermined[k]:
            fields[name] = Verdict("failure", f"The terms do not determine {name}.")
        elif not now.scale.sizes[k]:
            fields[name] = _without_a_size(named)
        else:
            fields[name] = field_verdict(ranges[k], evidence.target, noisy[k], hopeful, named)
    if denier and denier.denial:
        return Verdict("failure", denier.denial), fields
    errors = evidence.field_errors_ahead[:, 0] if ahead and evidence.left else now.field_errors
    worst_first = sorted(np.flatnonzero(now.judged), key=lambda k: -np.nan_to_num(errors[k]))
    judged = [fields[names[k]] for k in worst_first]
    return run_verdict(judged, evidence.unknowns, evidence.target, any(noisy), hopeful), fields


def _denied(evidence: Evidence, denier: Rule) -> np.ndarray:
    """The fields that a fault of the problem touches. Many solutions may spare some of them."""
    if denier.cause == "unidentifiable":
        return evidence.posed.undetermined
    return np.ones(len(evidence.experiment.problem.fields), bool)


def _without_a_size(field: str | None) -> Verdict:
    if field is None:
        why = "The solution is zero, so no error is relative to it."
        return Verdict("unknown", why, "Judge by the absolute error.")
    why = f"The solution for {field} is zero, and its equations give it no size to compare with."
    return Verdict(
        "unknown", why, f"Judge {field} by its absolute error, and leave it out of `judge`."
    )


def verdict_ahead(evidence: Evidence) -> str:
    """The verdict for the end of the budget, without a search for causes."""
    deniers = (rule for rule in _rules(evidence) if rule.denial and rule.check(evidence))
    return _verdicts(evidence, next(deniers, None), ahead=True)[0].name


def _noise(evidence: Evidence) -> dict[str, float]:
    """The noise of the terms that have rows enough to show any."""
    rows = {term.name: len(term) for term in evidence.experiment.problem.terms}
    found = evidence.now.correction.noise.items()
    return {name: size for name, size in found if rows.get(name, 0) >= FEWEST_ROWS}


def _by_field(
    evidence: Evidence, verdicts: dict[str, Verdict], denier: Rule | None
) -> dict[str, dict[str, Any]]:
    """The entries of `diagnosis.fields`."""
    if evidence.diverged:
        return {
            name: {"verdict": "failure", "reason": one.reason, "error": None, "error_range": OPEN}
            for name, one in verdicts.items()
        }
    now, found = evidence.now, {}
    absolute = now.posed.norm.sizes(now.correction.total)
    for k, (name, verdict) in enumerate(verdicts.items()):
        denied = denier is not None and _denied(evidence, denier)[k]
        found[name] = {
            "verdict": verdict.name,
            "reason": verdict.reason,
            "error": now.field_errors[k],
            "error_range": OPEN if denied else evidence.present_field_ranges[k],
            "absolute_error": absolute[k] if now.posed.norm.counts[k].any() else None,
            "note": remarks(now, k),
        }
        if evidence.left:
            found[name]["forecast_error"] = evidence.field_errors_ahead[k, 0]
            found[name]["forecast_range"] = OPEN if denied else evidence.field_ranges[k]
    return found


def diagnose(
    evidence: Evidence, quick: bool = False
) -> tuple[Diagnosis, list[Finding], dict[str, np.ndarray]]:
    """The verdict, its causes and their arrays. What is left of the budget is forecast.

    A `quick` one seeks no cause of slow training.
    """
    if evidence.status == "failed":
        failed = {"verdict": "failure", "reason": _FAILED, "error_range": OPEN}
        fields = dict.fromkeys(evidence.experiment.problem.fields, failed | {"error": None})
        said = Diagnosis(success=False, estimated_error=None, **failed, fields=fields)
        return said, [not_finite.finding(evidence)], {}
    trains = evidence.experiment.study.training.total or evidence.standing
    hidden = set() if evidence.failing and trains and not quick else {"slow"}
    denier = None
    evidence.found.clear()
    for rule in _rules(evidence):
        shown = rule.cause not in hidden and not (rule.slow and "slow" in hidden)
        if shown and (finding := rule.check(evidence)):
            evidence.found[rule.cause] = finding
            hidden |= set(rule.hides)
            if rule.denial and not denier:
                denier = rule
    final, by_field = _verdicts(evidence, denier, ahead=evidence.left > 0)
    present = _verdicts(evidence, denier, ahead=False)[0]
    unexplained = final.name == "failure" and not (evidence.found or quick)
    # Findings that forecast their remedy's error change places, so that the best comes first.
    rivals = [found for found in evidence.found.values() if found.numbers.get("forecast")]
    ranked = iter(sorted(rivals, key=lambda found: found.numbers["forecast"]))
    diagnosis = Diagnosis(
        success=final.name == "success",
        verdict=final.name,
        reason=final.reason,
        to_settle=final.settle or (_NO_CAUSE if unexplained else None),
        target=evidence.target,
        error_range=OPEN if denier else evidence.error_range,
        present_verdict=present.name,
        present_error_range=OPEN if denier else evidence.present_range,
        judged=evidence.experiment.study.judged_fields,
        fields=_by_field(evidence, by_field, denier),
        unknowns=evidence.unknowns,
        noise={} if evidence.diverged else _noise(evidence),
        method=evidence.now.correction.method,
        estimated_error=evidence.error,
        for_step=evidence.checkpoint.step + evidence.left,
        present_error=evidence.present_error,
        present_absolute_error=(
            None if evidence.diverged else root_mean_square(evidence.now.correction.total)
        ),
        resolved=evidence.confirmed and not denier,
        at_step=evidence.checkpoint.step,
        forecast_steps=evidence.left,
        rows=len(evidence.now.matrix),
        held_out_loss=evidence.held_out,
        largest_term=evidence.largest_term,
        slowest_rate_reached=1 / (evidence.flow_times[1] or np.nan),
    )
    findings = [next(ranked) if f in rivals else f for f in evidence.found.values()]
    return diagnosis, findings, evidence.arrays
