"""The rule that finds a learning rate far below the optimiser's edge of stability."""

from pinntk.diagnosis.remedies import descent_step
from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds


class SmallStep(Rule):
    """Fires if a stated learning rate moves even the fastest mode far less than it could."""

    heading = "The steps are too small."
    group = Group.STEPS

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        method, rate = evidence.steps.method, evidence.steps.learning_rate
        usual = method.automatic_step
        if not (rate and evidence.steps.is_stated) or (usual and rate > t.timid_step * usual):
            return None
        if evidence.preconditioned_rate is None:
            return None
        largest = rate * evidence.preconditioned_rate
        room = t.below_adaptive_edge if usual else t.below_edge
        if not largest < method.edge / room:
            return None
        text = (
            f"At a step of {rate:.2g} the largest rate of {method.label} is {largest:.2g}, and it "
            f"is stable up to {method.edge:.2g}. Every mode could be learnt faster."
        )
        return self.finding(text, largest_rate=largest, edge=method.edge, learning_rate=rate)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        place, numbers = run.snapshot.latest.place, finding.numbers
        larger = run.steps.method.automatic_step
        if not larger:
            limit = numbers["learning_rate"] * numbers["edge"] / numbers["largest_rate"]
            larger = descent_step(run, run.experiment, place, limit)
        return Remedy({f"{place}.learning_rate": larger})
