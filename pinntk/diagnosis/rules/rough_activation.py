"""The network has fewer derivatives than the operators take."""

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule
from pinntk.error.face_constraints import is_piecewise_linear


class RoughActivation(Rule):
    hides = ("slow",)

    def check(self, evidence: Evidence) -> Finding | None:
        experiment, order = evidence.experiment, evidence.now.network.rows.order
        if experiment.own_model is None:
            words, smooth = (
                experiment.roughness(evidence.failing),
                experiment.network_smoothness().order,
            )
            tanh = Remedy(experiment.networks.with_activation("tanh"))
            return self.finding(words, tanh, order=order, smoothness=smooth) if words else None
        if (
            evidence.failing
            and order > 1
            and is_piecewise_linear(experiment.model, evidence.accuracy.formulation.system.bounds)
        ):
            words = f"The operators have order {order}, and your model's second derivative is zero "
            words += "wherever it was tried, as that of a ReLU network is."
            smoother = Remedy(advice="Give your model a smooth activation, such as tanh.")
            return self.finding(words, smoother, order=order, smoothness=0)
        return None
