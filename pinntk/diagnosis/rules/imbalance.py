"""One term sets the step, and starves the others."""

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule

_APART = 30.0


class Imbalance(Rule):
    slow = True

    def check(self, evidence: Evidence) -> Finding | None:
        now, frozen = evidence.now, evidence.now.linearised
        rates, balanced = (
            frozen.term_rates(evidence.snapshot.weights),
            frozen.balanced(evidence.snapshot.weights),
        )
        fastest = max(rates, key=rates.__getitem__)
        slow = [name for name, rate in rates.items() if 0 < rate * _APART < rates[fastest]]
        if not slow or "weights" in evidence.snapshot.latest[2].controls:
            return None
        share = evidence.accuracy.error_share(slow)
        better = now.forecast_error(frozen, frozen.modes(balanced), evidence.snapshot.reach)
        if share < 0.5 and (evidence.overfitted or better > 0.7 * evidence.error_as_is):
            return None
        starved = max(slow, key=evidence.accuracy.errors_by_term.__getitem__)
        words = f"The term {fastest} converges {rates[fastest] / rates[starved]:.2g} times faster "
        words += f"than {starved}, and sets the step. The slow terms cause {share:.0%} of the "
        remedy = Remedy({f"terms.{name}.weight": balanced[name] for name in slow}, better)
        if evidence.snapshot.weights[fastest] > _APART * evidence.snapshot.weights[starved]:
            # Raising the others would only undo that weight, which may have been a remedy.
            place = evidence.snapshot.latest[0]
            moving = {f"{place}.weighting": "gradient-norm", f"{place}.weight_smoothing": 0.9}
            remedy = Remedy(moving, better)
        return self.finding(f"{words}estimated error.", remedy, rates=rates, error_share=share)
