"""The rule that finds an unknown far larger than its steps can cover, or smaller than a few."""

from pinntk.diagnosis.remedies import gauss_newton
from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds


class UnknownScale(Rule):
    """Fires if an unknown is wrong, and an adaptive optimiser's steps cannot put it right."""

    heading = "An unknown is on the wrong scale for its steps."
    kind = "small-step"
    group = Group.STEPS
    explains = frozenset({"small-step"})
    needs_failure = False

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        one = evidence.stranded_unknown
        if one is None:
            return None
        if abs(one.estimate) > t.fine_steps * one.largest_step:
            reason = f"All steps together move it by {one.distance:.2g} at most."
        else:
            reason = f"That is as small as a few steps of {one.largest_step:.2g}."
        scale = float(f"{abs(one.estimate):.1g}")
        text = (
            f"{one.name} is {one.value:.3g}, and the terms ask for {one.estimate:.3g}. {reason} "
            f"Write {scale:g}*{one.name} in its place, or train its logarithm."
        )
        return self.finding(
            text, unknown=one.name, estimate=one.estimate, range=one.range, reach=one.distance
        )

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        name, estimate = finding.numbers["unknown"], finding.numbers["estimate"]
        return Remedy({f"unknowns.{name}": float(f"{estimate:.3g}")} | gauss_newton(run.experiment))
