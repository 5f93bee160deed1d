"""The rule that finds a field or an unknown which the terms do not determine."""

from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds


class Unidentifiable(Rule):
    """Fires if a judged field or an unknown can change while no residual does."""

    heading = "The terms leave the solution open."
    group = Group.STATEMENT
    needs_failure = False
    before_training = True
    faults_the_problem = True

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        free = evidence.undetermined
        if free is None:
            return None
        names = [*free.fields, *free.unknowns]
        text = (
            f"A change of {' and '.join(names)} moves the scaled residuals by only "
            f"{free.response:.1g} of its own size, so the terms do not determine it."
        )
        if free.unused:
            text += f" No term uses {free.unused[0]}."
        elif free.lacking:
            text += f" No term states {', or '.join(free.lacking)}."
        return self.finding(text, response=free.response, undetermined=names, lacking=free.lacking)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        free = run.undetermined
        assert free is not None
        if free.unused:
            advice = f"Add an equation for {free.unused[0]}, or leave it out of `fields`."
        elif free.lacking:
            advice = f"Add a term that states {free.lacking[0]}, or data there."
        elif not free.fields:
            advice = f"Add data that depend on {free.unknowns[0]}, or fix one of the unknowns."
        else:
            advice = "Add a boundary or initial condition, or data, that this change would break."
        return Remedy(advice=advice)
