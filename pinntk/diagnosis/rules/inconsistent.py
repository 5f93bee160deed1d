"""The rule that finds terms which no function meets together."""

import numpy as np

from pinntk.diagnosis.evidence import place_of
from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds


class Inconsistent(Rule):
    """Fires if the best function leaves a smooth residual, or the equations cannot follow data."""

    heading = "The terms contradict one another."
    group = Group.STATEMENT
    explains = frozenset({"unidentifiable"})
    needs_failure = False
    before_training = True
    faults_the_problem = True

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        return self._of_conditions(evidence, t) or self._of_data(evidence)

    def _of_conditions(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        found = evidence.incompatibility
        if found is None:
            return None
        shares = {name: share for name, share in found.by_term.items() if name}
        names = [name for name in shares if shares[name] > t.contradicting]
        names.sort(key=shares.__getitem__, reverse=True)
        rows = found.blocks[names[0] if names else ""]  # hard constraints have no name
        left = np.abs(found.left[rows])
        where = f"most near {place_of(evidence.box, found.points[rows][left.argmax()])}"
        if names and len(left) > 2 and left.min() > t.evenly_spread * left.max():
            where = f"all over {names[0]}"
        text = (
            f"No function meets {' and '.join(names)} together. The best one misses by "
            f"{found.share:.1%} of the right sides, {where}, however fine its basis."
        )
        return self.finding(text, terms=names, shares=shares, left=found.share)

    def _of_data(self, evidence: Evidence) -> Finding | None:
        misfit, equations = evidence.misfit, evidence.equations
        if not misfit:
            return None
        name = max(misfit, key=misfit.__getitem__)
        text = (
            f"The solution of {' and '.join(equations)} that is nearest to {name} misses it by "
            f"{misfit[name]:.0%}, in a pattern that is no noise."
        )
        return self.finding(text, terms=[name, *equations], shares=misfit, left=misfit[name])

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        terms = finding.numbers["terms"]
        if run.incompatibility:
            return Remedy(
                advice=f"Check the signs and values in {' and '.join(terms)}, and drop a condition "
                "that is one too many. No optimiser, weight or network can help."
            )
        data, equations = terms[0], " and ".join(terms[1:])
        return Remedy(
            advice=f"Check the signs and units in {equations}, and the columns of {data}."
        )
