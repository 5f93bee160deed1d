"""The loss lies in waves that the budget barely moves."""

import numpy as np

from pinntk.diagnosis.fourier_scales import fourier_remedy
from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, newton, place_of
from pinntk.forecast.flow import utmost

_MOST = 0.5
_WAVY = 1.4  # cycles across the domain


class SpectralBias(Rule):
    slow = True

    def check(self, evidence: Evidence) -> Finding | None:
        modes, starved = evidence.snapshot.modes, evidence.found.get("imbalance")
        left, whole = evidence.flow_times
        # What a pilot has still to remove is no cause of the failure that is forecast.
        loss = modes.components(modes.residuals(evidence.now.linearised.residuals, left)[0]) ** 2
        share = float(loss[modes.rates * whole < 3].sum() / (loss.sum() or 1))
        mended = starved and (starved.numbers.get("forecast") or 1) < evidence.concern
        if share < _MOST or mended or (peak := evidence.residual_cycles) < _WAVY:
            return None
        residual = evidence.arrays["held_out_residual"]
        place = place_of(evidence, residual[abs(residual[:, -1]).argmax(), :-1])
        words = f"{share:.0%} of the remaining loss lies in modes too slow for the step budget. "
        words += f"The residual is largest near {place}, and strongest at about {peak:.2g} cycles "
        words += "across the domain."
        return self.finding(words, _remedy(evidence), slow_share=share, peak_cycles=peak)


def _remedy(evidence: Evidence) -> Remedy:
    """Fourier features if they help enough. Otherwise Gauss–Newton, or more of the same."""
    experiment, now, second = evidence.experiment, evidence.now, newton(evidence)
    frozen, stated = now.linearised, {t.name: float(t.weight) for t in experiment.problem.terms}
    solved = now.forecast_error(frozen, frozen.modes(stated), utmost()) if second else np.inf
    if experiment.own_model is None and (found := fourier_remedy(evidence, solved)):
        return found
    if evidence.snapshot.status == "stalled":  # so more steps would change nothing
        return Remedy(experiment.networks.with_more_width(2), advice="Widen the network.")
    place, table, *_ = evidence.snapshot.latest
    more = Remedy({f"{place}.steps": 4 * table.steps}, evidence.error_as_is)
    return Remedy(second, solved) if second else more
