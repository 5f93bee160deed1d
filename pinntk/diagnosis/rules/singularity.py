"""The error sits at a corner, a jump or a thin layer."""

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, allowed, newton, place_of
from pinntk.error.consistency import has_a_thin_layer
from pinntk.problem.singularities import Feature

_STEEP = 25.0  # the solution's largest slope, against its range over the domain's side
_FEW = 0.04  # the share of the domain that has half of the slope's square


class Singularity(Rule):
    slow, hides = True, ("spectral-bias", "undersampling", "unmet-conditions")

    def check(self, evidence: Evidence) -> Finding | None:
        if stated := [f for f in evidence.experiment.features if f.kind != "spike"]:
            words = _stated(evidence, stated[0])
            return self.finding(
                words, _remedy(evidence), place=stated[0].place, jump=stated[0].size
            )
        steepest = evidence.accuracy.estimate.steepest
        if evidence.accuracy.estimate.method == "polynomials" and has_a_thin_layer(
            evidence.accuracy.formulation.dimensionless
        ):
            solved = evidence.accuracy.spline_solver.solution(
                lambda _: True
            )  # the layer may lie between the probes
            steepest = solved.level.steepest if solved else None
        if not steepest:
            return None
        place, slope, share = steepest
        if slope < _STEEP or share > _FEW:
            return None
        words = f"The solution has a front or a corner near {place_of(evidence, place)}: it would "
        words += f"cross its whole range there within 1/{slope:.0f} of the domain, and half of its "
        words += f"squared slope lies in {share:.1%} of it."
        return self.finding(words, _remedy(evidence), place=place, steepness=slope, share=share)


def _stated(evidence: Evidence, jump: Feature) -> str:
    how = "disagree" if jump.terms[1:] else "jumps"
    words = f"{' and '.join(jump.terms)} {how} by {jump.size:.2g} at "
    words += (
        f"{place_of(evidence, jump.place, jump.widths == 0)}, which no smooth network can follow. "
    )
    return (
        f"The term{'s' * len(jump.terms[1:])} {words}Smooth the jump, or build it into an [ansatz]."
    )


def _remedy(evidence: Evidence) -> Remedy:
    """Points where the residual is large, and an optimiser that can sharpen a front."""
    adaptive = {} if evidence.experiment.study.training.adaptive else {"training.adaptive": True}
    advice = "Smooth the jump, or build the singular part into an [ansatz]."
    return Remedy(allowed(evidence, adaptive) | newton(evidence), advice=advice)
