"""The rule that finds a constant which meets every term."""

from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds


class TrivialSolution(Rule):
    """Fires if zero solves the problem, or if the network is at another constant that does."""

    heading = "A constant meets every term."
    group = Group.STATEMENT
    explains = frozenset({"inconsistent"})
    needs_failure = False
    before_training = True
    faults_the_problem = True

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        if evidence.constant_solution is None:
            return None
        constants, loss = evidence.constant_solution
        if not constants.any():
            text = (
                f"With every field zero the loss is {loss:.2g}, so nothing drives the network "
                "elsewhere."
            )
            return self.finding(text, loss_at_zero=loss)
        listed = ", ".join(f"{constant:.3g}" for constant in constants)
        text = f"Training has settled on the constant {listed}, whose loss is {loss:.2g}."
        return self.finding(text, constants=constants, loss_at_constant=loss)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        if "loss_at_zero" in finding.numbers:
            advice = "Add a term that zero fails: a value at one point, an integral, or data."
        else:
            advice = "If that is not the solution you want, add a term that it fails, such as data."
        return Remedy(advice=advice)
