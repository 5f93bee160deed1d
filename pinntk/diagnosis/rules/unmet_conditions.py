"""The loss is lowest for a function that meets the equation and gives up the conditions."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule
from pinntk.error.exact import root_mean_square

_SHARE = 0.8  # of the error
_MISSED = 0.03  # of the solution's size
_SMOOTH = 1.3  # cycles, beyond which a condition is missed for its detail
_FACTOR = 300.0


class UnmetConditions(Rule):
    kind, slow = "imbalance", True

    def check(self, evidence: Evidence) -> Finding | None:
        now, roles = evidence.now, evidence.posed.roles
        stated = {term.name: float(term.weight) for term in evidence.experiment.problem.terms}
        conditions = [name for name in stated if name not in roles.equations + roles.constraints]
        if not (conditions and roles.equations) or {"imbalance", "causality"} & set(evidence.found):
            return None
        misses = {name: np.sqrt(evidence.held_out[name] / stated[name]) for name in conditions}
        worst = max(misses, key=misses.__getitem__)
        miss = misses[worst] / (root_mean_square(evidence.accuracy.best) or np.inf)
        if miss < _MISSED or evidence.residual_cycles > _SMOOTH:
            return None
        if (share := evidence.accuracy.error_share(conditions)) < _SHARE:
            return None
        words = (
            f"The network meets {' and '.join(roles.equations)} at the cost of the other terms: "
        )
        words += f"it misses {worst} by {miss:.0%} of the solution's size, and they cause "
        words += f"{share:.0%} of the estimated error."
        heavier = {
            f"terms.{name}.weight": float(f"{_FACTOR * evidence.snapshot.weights[name]:.2g}")
            for name in conditions
        }
        rates = now.linearised.term_rates(evidence.snapshot.weights)
        return self.finding(words, Remedy(heavier), rates=rates, error_share=share)
