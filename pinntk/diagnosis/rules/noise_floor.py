"""The rule that finds an error which is kept up by the noise of the optimiser's own steps."""

import numpy as np

from pinntk.diagnosis.remedies import allowed
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.networks.network_set import Overrides
from pinntk.training.controls.batches import batch_scatter

_LARGE_BATCH = 64


class NoiseFloor(Rule):
    """Fires if the step has not decayed, and calm steps would help or the batches are tiny."""

    heading = "The steps' own noise keeps the error up."
    explains = frozenset({"imbalance", "unmet-conditions", "spectral-bias", "causality"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        steps = evidence.steps
        if not steps.learning_rate or steps.windows > 1 or evidence.steps_ahead:
            return None
        has_noise = steps.batch or not steps.method.is_descent
        if not has_noise or steps.final_share < t.decayed:
            return None
        return self._if_calm_steps_help(evidence, t) or self._if_batches_scatter(evidence, t)

    def _if_calm_steps_help(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        steps, calm = evidence.steps, evidence.calm_error
        if calm is None or not calm <= t.most * evidence.error:
            return None
        source = f"batches of {steps.batch} points" if steps.batch else "a step that never decays"
        text = (
            f"The error is the noise of {source}: {t.calm_share * steps.taken:.0f} calm steps "
            f"would take it from {evidence.error:.2g} to {calm:.2g}, since it lies in the fastest "
            "modes."
        )
        return self.finding(text, calm_error=calm)

    def _if_batches_scatter(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        """Fires if the loss jumps from batch to batch, and no longer falls.

        Such noise can drive a network so far off that a few calm steps would not help.
        """
        losses = evidence.history.losses
        scatter = batch_scatter(losses)
        if not evidence.steps.batch or scatter < t.batch_scatter:
            return None
        *_, earlier, latest = np.array_split(losses, 4)
        if not len(latest) or np.median(earlier) > scatter * np.median(latest):
            return None
        if evidence.residual_cycles >= t.wave_cycles:  # noise lies in the fast modes, not in waves
            return None
        text = (
            f"Batches of {evidence.steps.batch} points say little about the whole loss: from one "
            f"to the next it changes by a factor of {scatter:.2g}, and it has stopped falling."
        )
        return self.finding(text, scatter=scatter)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        place, table, *_ = run.snapshot.latest
        calmer: Overrides = {f"{place}.schedule": "cosine", f"{place}.decay": 1.0}
        if table.batch and table.batch < _LARGE_BATCH:
            calmer[f"{place}.batch"] = 8 * table.batch
        return Remedy(allowed(run.experiment, calmer))
