"""The rule that finds a network which fits the start, and leaves the solution as time goes on."""

import numpy as np

from pinntk.diagnosis.remedies import allowed, gauss_newton
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.error.exact import root_mean_square
from pinntk.error.thresholds import THRESHOLDS
from pinntk.networks.network_set import Overrides

_WINDOWS = 4
_NEWTON_STEPS = 60  # at the end of each window


class Causality(Rule):
    """Fires if the error grows from the first span of time until it rivals the solution.

    Wang, Sankaran and Perdikaris (2022), "Respecting causality is all you need for training
    physics-informed neural networks", describe this failure.
    """

    heading = "Late times were fitted before early ones."
    explains = frozenset({"spectral-bias", "units", "unmet-conditions"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        direction = evidence.time_direction
        if not direction or len(evidence.error_by_time) < t.fewest_spans:
            return None
        times, errors, sizes = evidence.error_by_time[::direction].T
        half = len(times) // 2
        early, late = errors[0], root_mean_square(errors[half:])
        relative = late / (root_mean_square(sizes[half:]) or np.inf)
        if not any(late > growth * early and relative > lost for growth, lost in t.lost_in_time):
            return None
        leaves = times[np.argmax(errors > (early + late) / 2)]
        others, data = ("later", "start") if direction > 0 else ("earlier", "end")
        text = (
            f"The network follows the solution from the {data} and leaves it near "
            f"t = {leaves:.2g}: the error grows from {early:.2g} to {late:.2g}. The {others} times "
            f"were fitted on their own, to a function that meets the equation but not the {data}."
        )
        return self.finding(text, leaves_at=leaves, early=early, late=late)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        """Windows of time within the same budget, each finished by Gauss–Newton where that fits."""
        experiment, settings = run.experiment, run.experiment.study.training
        windows: Overrides = {"training.windows": _WINDOWS * settings.windows}
        if np.abs([run.box.low, run.box.high]).max() > THRESHOLDS.far_coordinates:
            windows |= experiment.networks.with_scaled_inputs()  # or each window starts saturated
        if not settings.method.finds_its_steps and not settings.then:
            windows["training.steps"] = max(settings.steps // _WINDOWS, settings.warmup, 1)
            if gauss_newton(experiment):
                windows["training.then"] = [{"optimizer": "gauss-newton", "steps": _NEWTON_STEPS}]
        found = allowed(experiment, windows) or allowed(experiment, {"training.causal": True})
        return Remedy(found, advice="Shorten the time that one network covers.")
