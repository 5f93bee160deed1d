"""The rule that finds a network with fewer derivatives than the operators take."""

from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds


class RoughActivation(Rule):
    """Fires if a derivative is missing. One that exists almost everywhere counts in a good run."""

    heading = "The activation is too rough for the equation."
    group = Group.STATEMENT
    needs_failure = False

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        order, smoothness = evidence.operator_order, evidence.smoothness
        if smoothness is None:
            return self._of_users_model(evidence)
        missing = order - smoothness.order
        if missing <= 0 or (missing == 1 and not evidence.failing):
            return None
        text = (
            f"The operators have order {order}, and {smoothness.name} is only "
            f"{smoothness.describe()}."
        )
        return self.finding(text, order=order, smoothness=smoothness.order)

    def _of_users_model(self, evidence: Evidence) -> Finding | None:
        order = evidence.operator_order
        if not (order > 1 and evidence.failing and evidence.is_piecewise_linear):
            return None
        text = (
            f"The operators have order {order}, and your model's second derivative is zero "
            "wherever it was tried, as that of a ReLU network is."
        )
        return self.finding(text, order=order, smoothness=0)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        if run.smoothness is None:
            return Remedy(advice="Give your model a smooth activation, such as tanh.")
        return Remedy(run.experiment.networks.with_smooth_activation())
