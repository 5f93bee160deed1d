"""The rule that finds a corner, a jump or a thin front, which a smooth network learns slowly."""

import math

from pinntk.diagnosis.evidence import place_of
from pinntk.diagnosis.remedies import allowed, gauss_newton
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.problem.singularities import Feature


class Singularity(Rule):
    """Fires if the conditions state a jump, or if the solution is steep in a small part."""

    heading = "The problem has a feature too sharp for this training."
    explains = frozenset({"spectral-bias", "undersampling", "unmet-conditions"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        for feature in evidence.features:
            if feature.kind != "spike":
                return self._of_jump(evidence, feature)
        if evidence.steepest is None:
            return None
        place, slope, share = evidence.steepest
        of_the_wave = math.pi * evidence.residual_cycles  # which is that steep without any front
        if slope < t.steep + of_the_wave or share > t.thin:
            return None
        text = (
            f"The solution has a front or a corner near {place_of(evidence.box, place)}: it would "
            f"cross its whole range there within 1/{slope:.0f} of the domain, and half of its "
            f"squared slope lies in {share:.1%} of it."
        )
        return self.finding(text, place=place, steepness=slope, share=share)

    def _of_jump(self, evidence: Evidence, jump: Feature) -> Finding:
        names = " and ".join(jump.terms)
        subject = f"terms {names} disagree" if len(jump.terms) > 1 else f"term {names} jumps"
        place = place_of(evidence.box, jump.place, jump.widths == 0)
        text = (
            f"The {subject} by {jump.size:.2g} at {place}, which no smooth network can follow. "
            "Smooth the jump, or build it into an [ansatz]."
        )
        return self.finding(text, place=jump.place, jump=jump.size)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        """Points where the residual is large, and an optimiser that can sharpen a front."""
        overrides = gauss_newton(run.experiment)
        if not run.experiment.study.training.adaptive:
            overrides = allowed(run.experiment, {"training.adaptive": True}) | overrides
        advice = "Smooth the jump, or build the singular part into an [ansatz]."
        return Remedy(overrides, advice=advice)
