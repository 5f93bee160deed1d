"""Large steps have driven the units to where they have no slope."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule
from pinntk.util.precision import float_type

_BOLD = 0.03  # an adaptive step that moves weights by a good part of their size
_SATURATED, _FEWER = 100.0, 3  # factors in a kernel's size, and in the number of its modes


class Saturation(Rule):
    slow, hides = True, ("slow", "unstable-step")

    def check(self, evidence: Evidence) -> Finding | None:
        place, table, stage, _ = evidence.snapshot.latest
        rate, weights = stage.optimizer.learning_rate or 0, evidence.snapshot.weights
        if evidence.snapshot.diverged or table.method.is_descent or rate < _BOLD:
            return None
        before, after = (
            at.linearised.term_rates(weights) for at in (evidence.snapshot.first, evidence.now)
        )
        name = max(before, key=lambda name: before[name] / max(after[name], 1e-100))
        shrunk = before[name] / max(after[name], 1e-100)
        had, has = (
            _modes(at.linearised.modes(weights).rates)
            for at in (evidence.snapshot.first, evidence.now)
        )
        words = f"Steps of {rate:.3g} have saturated the units: "
        if shrunk > _SATURATED:
            words += f"the kernel of {name} is {min(shrunk, 1e99):.2g} times smaller than at the "
            words += "start, so it no longer trains."
        elif _FEWER * has <= had:
            words += f"the kernel has {has} of the {had} modes that it had at the start."
        else:
            return None
        remedy = Remedy({f"{place}.learning_rate": 1e-3})
        return self.finding(words, remedy, kernel_shrunk_by=shrunk, before=before, after=after)


def _modes(rates: np.ndarray) -> int:
    return int((rates > np.finfo(float_type()).eps ** 0.6 * rates[0]).sum())
