"""The rule that finds a network which meets the equations by giving up the conditions."""

import numpy as np

from pinntk.diagnosis.evidence import error_share
from pinntk.diagnosis.remedies import or_finishing
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.training.controls.balance import Balance

_HEAVIER = 300.0


class UnmetConditions(Rule):
    """Fires if a condition is missed smoothly, and the conditions cause nearly all of the error."""

    heading = "The network gives up the conditions to meet the equations."
    kind = "imbalance"

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        conditions, equations = evidence.conditions, evidence.equations
        if not (conditions and equations):
            return None
        losses, weights = evidence.held_out_losses, evidence.stated_weights
        misses = {name: np.sqrt(losses[name] / weights[name]) for name in conditions}
        worst = max(misses, key=misses.__getitem__)
        miss = misses[worst] / (evidence.solution_size or np.inf)
        if miss < t.condition_missed or evidence.residual_cycles >= t.wave_cycles:
            return None
        share = error_share(evidence, conditions)
        if share < t.nearly_all:
            return None
        text = (
            f"The network meets {' and '.join(equations)} at the cost of the other terms: it "
            f"misses {worst} by {miss:.0%} of the solution's size, and they cause {share:.0%} of "
            "the estimated error."
        )
        return self.finding(text, rates=evidence.term_rates, error_share=share)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        heavier = {name: _HEAVIER * run.snapshot.weights[name] for name in run.conditions}
        if isinstance(run.snapshot.latest.stage.controls.get("weights"), Balance):
            heavier = run.snapshot.weights | heavier  # since a stated weight ends the balance
        weights = {f"terms.{name}.weight": float(f"{w:.2g}") for name, w in heavier.items()}
        return or_finishing(Remedy(weights), run)
