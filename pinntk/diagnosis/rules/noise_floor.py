"""The steps keep throwing the network out of modes that it has long learnt."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, allowed
from pinntk.spectra.dynamics import Dynamics

_DECAYED = 0.1  # of the largest step
_CALM = 0.1  # of the stage's steps, run without noise
_GAIN = 2.0


class NoiseFloor(Rule):
    slow, hides = True, ("imbalance", "unmet-conditions", "spectral-bias", "causality")

    def check(self, evidence: Evidence) -> Finding | None:
        place, table, stage, taken = evidence.snapshot.latest
        rate, batches = stage.optimizer.learning_rate, evidence.experiment.plan.batches(table)
        if (
            not rate
            or (table.method.is_descent and not batches)
            or evidence.experiment.study.training.windows > 1
        ):
            return None
        if stage.optimizer.profile.share(np.array(stage.steps), np) < _DECAYED or not (
            own := evidence.snapshot.latest_leg
        ):
            return None
        modes: Dynamics = own.frozen.modes
        steps, residuals = _CALM * taken, evidence.snapshot.pilot.residuals
        time = steps * min(rate, stage.optimizer.edge / float(modes.rates[0] or 1))
        move = modes.change(own.frozen.cross(), residuals, time)[0]
        present, calm = (
            evidence.accuracy.worst(evidence.accuracy.field_errors),
            evidence.accuracy.worst(evidence.accuracy.field_errors_after(move)),
        )
        if not calm <= present / _GAIN or evidence.left:
            return None
        source = (
            f"batches of {min(batches.values())} points" if batches else "a step that never decays"
        )
        words = f"The error is the noise of {source}: {steps:.0f} calm steps would take it from "
        words += f"{present:.2g} to {calm:.2g}, since it lies in the fastest modes."
        larger = {f"{place}.batch": 8 * table.batch} if table.batch and table.batch < 64 else {}
        remedy = Remedy(
            allowed(evidence, {f"{place}.schedule": "cosine", f"{place}.decay": 1.0} | larger)
        )
        return self.finding(words, remedy, calm_error=calm)
