"""The rule that finds one term which sets the step size, and starves the others."""

from pinntk.diagnosis.evidence import error_share, overfitted
from pinntk.diagnosis.remedies import or_finishing
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.error.thresholds import THRESHOLDS


class Imbalance(Rule):
    """Fires if some terms converge far more slowly than the fastest, and that matters.

    Wang, Yu and Perdikaris (2022), "When and why PINNs fail to train", describe this failure.
    """

    heading = "One term drowns the others."
    explains = frozenset({"unmet-conditions"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        starved = starved_terms(evidence, t)
        if not starved:
            return None
        rates, share = evidence.term_rates, error_share(evidence, starved)
        fastest = max(rates, key=rates.__getitem__)
        worst = max(starved, key=evidence.errors_by_term.__getitem__)
        text = (
            f"The term {fastest} converges {rates[fastest] / rates[worst]:.2g} times faster than "
            f"{worst}, and sets the step. The slow terms cause {share:.0%} of the estimated error."
        )
        return self.finding(text, rates=rates, error_share=share)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        return or_finishing(self._balanced(run), run)

    def _balanced(self, run: Measurements) -> Remedy:
        starved, weights = starved_terms(run, THRESHOLDS), run.snapshot.weights
        fastest = max(run.term_rates, key=run.term_rates.__getitem__)
        worst = max(starved, key=run.errors_by_term.__getitem__)
        if weights[fastest] > THRESHOLDS.far * weights[worst]:
            # Raising the others would only undo that weight, which may have been a remedy. The
            # forecast holds for fixed weights, so it promises nothing for adaptive ones.
            place = run.snapshot.latest.place
            adaptive = {f"{place}.weighting": "gradient-norm", f"{place}.weight_smoothing": 0.9}
            return Remedy(adaptive, without_cause=run.error_if_balanced)
        heavier = {f"terms.{name}.weight": run.balanced_weights[name] for name in starved}
        return Remedy(heavier, run.error_if_balanced)


def starved_terms(evidence: Evidence, t: Thresholds) -> list[str]:
    """The slow terms, if they cause most of the error or if balanced weights would lower it."""
    if evidence.steps.adapts_weights:
        return []
    fastest = max(evidence.term_rates.values())
    slow = [name for name, rate in evidence.term_rates.items() if 0 < rate * t.far < fastest]
    if not slow or error_share(evidence, slow) >= t.most:
        return slow
    if overfitted(evidence, t):
        return []
    return [] if evidence.error_if_balanced > t.reweighted * evidence.error_if_continued else slow
