"""No function meets all the terms."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, place_of

_INVOLVED = 1e-3  # of the squared residual that is left


class Inconsistent(Rule):
    hides, of_statement = ("slow", "unidentifiable"), True

    def check(self, evidence: Evidence) -> Finding | None:
        if incompatibility := evidence.posed.incompatibility:
            shares = {name: share for name, share in incompatibility.by_term.items() if name}
            names = [n for n in sorted(shares, key=lambda n: -shares[n]) if shares[n] > _INVOLVED]
            at = incompatibility.blocks[names[0] if names else ""]
            points, left = incompatibility.points[at], np.abs(incompatibility.left[at])
            where = f"most near {place_of(evidence, points[left.argmax()])}"
            if len(left) > 2 and left.min() > 0.3 * left.max():
                where = f"all over {names[0]}"
            words = f"No function meets {' and '.join(names)} together. The best one misses by "
            words += f"{clash.share:.1%} of the right sides, {where}, however fine its basis."
            advice = f"Check the signs and values in {' and '.join(names)}, and drop a condition "
            advice += "that is one too many. No optimiser, weight or network can help."
            return self.finding(
                words, Remedy(advice=advice), terms=names, shares=shares, left=incompatibility.share
            )
        if not (misfit := evidence.posed.misfit):
            return None
        name, equations = max(misfit, key=misfit.__getitem__), evidence.posed.roles.equations
        words = f"The solution of {' and '.join(equations)} that is nearest to {name} misses it by "
        words += f"{misfit[name]:.0%}, in a pattern that is no noise."
        advice = (
            f"Check the signs and units in {' and '.join(equations)}, and the columns of {name}."
        )
        return self.finding(
            words, Remedy(advice=advice), terms=[name, *equations], shares=misfit, left=misfit[name]
        )
