"""Large steps have driven the units to where they have no slope."""

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule

_BOLD = 0.03  # an adaptive step that moves weights by a good part of their size
_SATURATED = 100.0


class Saturation(Rule):
    slow, hides = True, ("slow", "unstable-step")

    def check(self, evidence: Evidence) -> Finding | None:
        place, table, stage, _ = evidence.latest
        rate, weights = stage.optimizer.learning_rate or 0, evidence.weights
        if evidence.diverged or table.method.is_descent or rate < _BOLD:
            return None
        before, after = (at.linearised.term_rates(weights) for at in (evidence.first, evidence.now))
        name = max(before, key=lambda name: before[name] / max(after[name], 1e-100))
        if (shrunk := before[name] / max(after[name], 1e-100)) <= _SATURATED:
            return None
        words = f"Steps of {rate:.3g} have saturated the units: the kernel of {name} is "
        words += f"{min(shrunk, 1e99):.2g} times smaller than at the start, so it no longer trains."
        remedy = Remedy({f"{place}.learning_rate": 1e-3})
        return self.finding(words, remedy, kernel_shrunk_by=shrunk, before=before, after=after)
