"""The loss is small at the training points alone."""

import math

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule
from pinntk.util import limits


class Undersampling(Rule):
    slow, hides = True, ("spectral-bias",)

    def check(self, evidence: Evidence) -> Finding | None:
        if not (names := evidence.overfitted):
            return None
        trained, held_out = evidence.trained, evidence.held_out
        worst = max(names, key=held_out.__getitem__)
        words = f"The loss of {worst} is {trained[worst]:.2g} on its training points and "
        words += f"{held_out[worst]:.2g} between them."
        return self.finding(words, more_points(evidence, names), trained=trained, held_out=held_out)


def more_points(evidence: Evidence, names: list[str]) -> Remedy:
    more = {}
    for name in names:
        if isinstance(given := evidence.experiment.study.terms[name].points, int | dict):
            count = given if isinstance(given, int) else math.prod(given.values())
            power = max(2 ** math.ceil(math.log2(4 * count)), 64)  # any sampling accepts it
            more[f"terms.{name}.points"] = min(power, limits.POINTS)
    return Remedy(more, advice=f"Give {' and '.join(names)} more points.")
