"""The rule that finds a loss which is small at the training points alone."""

from pinntk.diagnosis.evidence import error_share, overfitted
from pinntk.diagnosis.remedies import finishing, more_points
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.error.thresholds import THRESHOLDS


class Undersampling(Rule):
    """Fires if a term's loss is far larger between its points, and that term causes error."""

    heading = "There are too few points."
    explains = frozenset({"spectral-bias"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        names = overfitted(evidence, t)
        if not names or error_share(evidence, names) < t.overfit_of_error:
            return None
        trained, held_out = evidence.training_losses, evidence.held_out_losses
        worst = max(names, key=held_out.__getitem__)
        text = (
            f"The loss of {worst} is {trained[worst]:.2g} on its training points and "
            f"{held_out[worst]:.2g} between them."
        )
        return self.finding(text, trained=trained, held_out=held_out)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        """More points. They make the loss harder to lower, so Gauss–Newton finishes the run."""
        remedy = more_points(run.experiment, overfitted(run, THRESHOLDS))
        if not remedy.overrides:
            return remedy
        finished = finishing(run, remedy.overrides)
        return remedy._replace(overrides=remedy.overrides | finished)
