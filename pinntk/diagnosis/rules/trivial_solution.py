"""The rule that finds a constant which meets every term."""

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule


class TrivialSolution(Rule):
    """Fires if zero solves the problem, or if the network is at another constant that does."""

    hides, of_statement = ("slow", "inconsistent"), True

    def check(self, evidence: Evidence) -> Finding | None:
        constants = evidence.posed.constants
        if constants is None:
            return None
        loss = evidence.accuracy.loss_at(constants)
        if not constants.any():
            words = (
                f"With every field zero the loss is {loss:.2g}, so nothing drives the network "
                "elsewhere."
            )
            advice = "Add a term that zero fails: a value or slope at one point, or data."
            return self.finding(words, Remedy(advice=advice), loss_at_zero=loss)
        words = (
            f"Training has settled on the constant {', '.join(f'{c:.3g}' for c in constants)}, "
            f"whose loss is {loss:.2g}."
        )
        advice = "If that is not the solution you want, add a term that it fails, such as data."
        numbers = {"constants": constants, "loss_at_constant": loss}
        return self.finding(words, Remedy(advice=advice), **numbers)
