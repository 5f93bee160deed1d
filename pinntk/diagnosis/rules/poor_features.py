"""The rule that finds random features of which no combination solves the problem."""

from pinntk.diagnosis.evidence import overfitted
from pinntk.diagnosis.random_features import better_features
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.training.optimizers.gauss_newton import GaussNewton
from pinntk.training.run import Status


class PoorFeatures(Rule):
    """Fires if Gauss–Newton has fitted random features as well as it can, without overfitting."""

    heading = "The random features are too few, or too smooth."
    kind = "capacity"
    explains = frozenset(
        {"capacity", "causality", "units", "imbalance", "unmet-conditions", "spectral-bias"}
    )

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        if not (evidence.has_random_features and evidence.steps.method is GaussNewton):
            return None
        is_solved = evidence.is_linear and evidence.steps.taken > 0 and not evidence.steps.batch
        if not (is_solved or evidence.status == Status.stalled) or overfitted(evidence, t):
            return None
        text = (
            f"The best fit of the {evidence.parameters:,} trained parameters leaves a loss of "
            f"{sum(evidence.training_losses.values()):.2g}, and no step can change the features."
        )
        return self.finding(text, parameters=evidence.parameters)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        found = better_features(run.experiment, run.assessment.score)
        return found or Remedy(advice='Train the hidden layers too, with architecture = "mlp".')
