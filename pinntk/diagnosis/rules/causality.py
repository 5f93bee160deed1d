"""The rule that finds a network which fits the start, and leaves the solution as time goes on."""

import numpy as np

from pinntk.diagnosis.evidence import error_share
from pinntk.diagnosis.remedies import allowed, gauss_newton
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.error.exact import root_mean_square
from pinntk.error.thresholds import THRESHOLDS
from pinntk.networks.network_set import Overrides

_WINDOWS = 4
_NEWTON_STEPS = 60  # at the end of each window


class Causality(Rule):
    """Fires if the network leaves the solution, sooner or later, or rests at an unstable state.

    Wang, Sankaran and Perdikaris (2022), "Respecting causality is all you need for training
    physics-informed neural networks", describe this failure.
    """

    heading = "Late times were fitted before early ones."
    explains = frozenset({"spectral-bias", "units", "unmet-conditions"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        if not evidence.time_direction or len(evidence.error_by_time) < t.fewest_spans:
            return None
        return (
            self._if_the_error_grows(evidence, t)
            or self._if_at_an_unstable_state(evidence)
            or self._if_the_start_is_given_up(evidence, t)
        )

    def _if_the_error_grows(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        """Compares the error at the first times with that in the worst half of the later ones.

        That need not be the last half, since network and solution may end at one stable state.
        """
        times, errors, sizes = evidence.error_by_time[:: evidence.time_direction].T
        if evidence.solution_size > t.far and errors[0] > t.nothing_learnt * sizes[0]:
            return None  # the error grows only with a solution that is too large to be reached
        half = len(times) // 2
        halves = [slice(first, first + len(times) - half) for first in range(1, half + 1)]
        worst = max(halves, key=lambda spans: root_mean_square(errors[spans]))
        early, late = errors[0], root_mean_square(errors[worst])
        relative = late / (root_mean_square(sizes[worst]) or np.inf)
        if not any(late > growth * early and relative > lost for growth, lost in t.lost_in_time):
            return None
        leaves = times[np.argmax(errors > (early + late) / 2)]
        others, data = _words(evidence)
        text = (
            f"The network follows the solution from the {data} and leaves it near "
            f"t = {leaves:.2g}: the error grows from {early:.2g} to {late:.2g}. The {others} times "
            f"were fitted on their own, to a function that meets the equation but not the {data}."
        )
        return self.finding(text, leaves_at=leaves, early=early, late=late)

    def _if_at_an_unstable_state(self, evidence: Evidence) -> Finding | None:
        if evidence.amplification == 1:
            return None
        text = (
            f"About this network, the equation amplifies an error {evidence.amplification:.2g} "
            "times, as at an unstable state. So a tiny residual early on can lose the solution."
        )
        return self.finding(text, amplification=evidence.amplification)

    def _if_the_start_is_given_up(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        """Fires if the network has not even learnt initial values that would be easy to fit."""
        if evidence.error < t.nothing_learnt or evidence.solution_size > t.far:
            return None
        share = error_share(evidence, evidence.conditions)
        if share < t.nearly_all or evidence.residual_cycles > t.smooth_cycles:
            return None
        if evidence.error_if_balanced < t.reweighted * evidence.error_if_continued:
            return None
        others, data = _words(evidence)
        text = (
            f"The network leaves the solution at once. The {others} times were fitted on their "
            f"own, to a function that meets the equation but not the {data}, and other weights "
            "are not forecast to change that."
        )
        return self.finding(text, error_share=share)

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


def _words(evidence: Evidence) -> tuple[str, str]:
    """The words for the times that follow from the conditions, and for the time of those."""
    return ("later", "start") if evidence.time_direction > 0 else ("earlier", "end")
