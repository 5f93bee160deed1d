"""The rule that finds a linear least-squares problem which is trained by small steps."""

from pinntk.diagnosis.random_features import least_squares_remedy
from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds
from pinntk.training.optimizers.gauss_newton import GaussNewton


class IteratedSolve(Rule):
    """Fires if random features meet a linear problem, and the optimiser is not Gauss–Newton."""

    heading = "One least-squares solve would do what these steps cannot."
    kind = "spectral-bias"
    group = Group.STEPS
    explains = frozenset({"saturation", "unstable-step", "small-step"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        method = evidence.steps.method
        if not (evidence.has_random_features and evidence.is_linear) or method is GaussNewton:
            return None
        text = (
            f"The residuals are linear in the {evidence.parameters:,} trained parameters. Random "
            f"features are nearly dependent, so {method.label} barely moves most of their modes, "
            "while Gauss–Newton fits them all in one step."
        )
        return self.finding(text, parameters=evidence.parameters)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        return least_squares_remedy(run.experiment)
