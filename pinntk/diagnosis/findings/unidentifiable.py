"""The terms leave a field or an unknown open."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule


class Unidentifiable(Rule):
    denies_success = True

    def check(self, evidence: Evidence) -> Finding | None:
        if (freedom := evidence.freedom) is None:
            return None
        fields, unknowns = evidence.setup.problem.fields, sorted(evidence.setup.problem.unknowns)
        sizes = np.sqrt(np.mean(evidence.arrays["undetermined"] ** 2, axis=1) / len(fields))
        shares = zip([*fields, *unknowns], np.abs([*sizes, *freedom.unknowns]), strict=True)
        names = [name for name, share in shares if share > 0.01]
        words = f"A change of {' and '.join(names)} moves the scaled residuals by only "
        words += f"{freedom.response:.1g} of its own size, so the terms do not determine it."
        add = Remedy(
            advice="Add a boundary or initial condition, or data, that this change would break."
        )
        return self.finding(words, add, response=freedom.response, undetermined=names)
