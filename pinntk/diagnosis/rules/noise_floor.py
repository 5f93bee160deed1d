"""The rule that finds an error which is kept up by the noise of the optimiser's own steps."""

from pinntk.diagnosis.remedies import allowed
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.networks.network_set import Overrides

_LARGE_BATCH = 64


class NoiseFloor(Rule):
    """Fires if the step has not decayed, and a few steps without noise would cut the error."""

    heading = "The steps' own noise keeps the error up."
    explains = frozenset({"imbalance", "unmet-conditions", "spectral-bias", "causality"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        steps = evidence.steps
        if not steps.learning_rate or steps.windows > 1 or evidence.steps_ahead:
            return None
        has_noise = steps.batch or not steps.method.is_descent
        if not has_noise or steps.final_share < t.decayed:
            return None
        calm = evidence.calm_error
        if calm is None or not calm <= t.most * evidence.error:
            return None
        source = f"batches of {steps.batch} points" if steps.batch else "a step that never decays"
        text = (
            f"The error is the noise of {source}: {t.calm_share * steps.taken:.0f} calm steps "
            f"would take it from {evidence.error:.2g} to {calm:.2g}, since it lies in the fastest "
            "modes."
        )
        return self.finding(text, calm_error=calm)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        place, table, *_ = run.snapshot.latest
        calmer: Overrides = {f"{place}.schedule": "cosine", f"{place}.decay": 1.0}
        if table.batch and table.batch < _LARGE_BATCH:
            calmer[f"{place}.batch"] = 8 * table.batch
        return Remedy(allowed(run.experiment, calmer))
