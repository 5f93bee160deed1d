"""A constant meets every term."""

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule


class TrivialSolution(Rule):
    hides, of_statement = ("slow", "inconsistent"), True
    denial = "A constant meets the terms, so they do not fix one useful solution."

    def check(self, evidence: Evidence) -> Finding | None:
        initial, fields = float(evidence.history[0]), evidence.now.fields
        if (loss := evidence.now.loss_at(0)) <= 1e-24 * initial:
            words = f"With every field zero the loss is {loss:.2g}, so nothing drives the network "
            add = Remedy(
                advice="Add a term that zero fails: a value or slope at one point, or data."
            )
            return self.finding(f"{words}elsewhere.", add, loss_at_zero=loss, initial_loss=initial)
        # A nonlinear equation has constant solutions other than zero, which attract training too.
        means = fields.mean(axis=1)
        flat = not evidence.setup.problem.linear and fields.std(1).max() < 0.02 * abs(means).max()
        flat = flat and not evidence.posed.starts  # which has one solution, constant or not
        if not (flat and (loss := evidence.now.loss_at(means)) <= 1e-4 * initial):
            return None
        advice = "If that is not the solution you want, add a term that it fails, such as data."
        words = f"Training has settled on the constant {', '.join(f'{c:.3g}' for c in means)}, "
        words += f"whose loss is {loss:.2g}, down from {initial:.2g}."
        numbers = {"constants": means, "loss_at_constant": loss, "initial_loss": initial}
        return self.finding(words, Remedy(advice=advice), **numbers)
