"""An unknown is far larger than its steps can cover, or smaller than one of them."""

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, newton
from pinntk.diagnosis.unknown_steps import FINE, step_sizes


class UnknownScale(Rule):
    kind, picture, hides = "small-step", "unknown-scale", ("slow",)

    def check(self, evidence: Evidence) -> Finding | None:
        if not (stranded := evidence.assessment.stranded_unknown):
            return None
        name, reach = stranded
        one = evidence.assessment.unknowns[name]
        largest = step_sizes(evidence.snapshot.latest.stage).max()
        words = f"{name} is {one['value']:.3g}, and the terms ask for {one['estimate']:.3g}. "
        if abs(one["estimate"]) > FINE * largest:
            words += f"All steps together move it by {reach:.2g} at most."
        else:
            words += f"That is as small as a few steps of {largest:.2g}."
        scale = float(f"{abs(one['estimate']):.1g}")
        words += f" Write {scale:g}*{name} in its place, or train its logarithm."
        start = {f"unknowns.{name}": float(f"{one['estimate']:.3g}")}
        numbers = {"unknown": name, "estimate": one["estimate"], "range": one["range"]}
        return self.finding(words, Remedy(start | newton(evidence)), **numbers, reach=reach)
