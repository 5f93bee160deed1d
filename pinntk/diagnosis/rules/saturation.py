"""The rule that finds units which large steps have driven to where they have no slope."""

from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds
from pinntk.training.optimizers.adam import Adam
from pinntk.training.run import Status


class Saturation(Rule):
    """Fires if large adaptive steps have shrunk a term's kernel, or have left few of its modes."""

    heading = "Large steps have killed the network's units."
    group = Group.STEPS
    explains = frozenset({"unstable-step", "small-step"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        rate = evidence.steps.learning_rate or 0
        if evidence.status == Status.diverged or evidence.steps.method.is_descent:
            return None
        if rate < t.bold_step:
            return None
        before, after = evidence.initial_term_rates, evidence.term_rates
        shrinkage = {name: before[name] / max(after[name], 1e-100) for name in before}
        name = max(shrinkage, key=shrinkage.__getitem__)
        if shrinkage[name] > t.kernel_shrunk:
            sign = (
                f"the kernel of {name} is {min(shrinkage[name], 1e99):.2g} times smaller than at "
                "the start, so it no longer trains."
            )
        else:
            had, has = evidence.mode_counts
            if t.modes_lost * has > had:
                return None
            sign = f"the kernel has {has} of the {had} modes that it had at the start."
        text = f"Steps of {rate:.3g} have saturated the units: {sign}"
        return self.finding(text, kernel_shrunk_by=shrinkage[name], before=before, after=after)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        return Remedy({f"{run.snapshot.latest.place}.learning_rate": Adam.automatic_step})
