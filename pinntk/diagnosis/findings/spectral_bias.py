"""The loss lies in modes that the budget barely moves."""

import numpy as np

from pinntk import limits
from pinntk.diagnosis.fourier import fourier_remedy
from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, newton
from pinntk.forecasts.course import utmost

_FEW = 0.05
_FAINT = 0.03  # the share of a residual that a wave can get by chance


class SpectralBias(Rule):
    slow = True

    def check(self, evidence: Evidence) -> Finding | None:
        modes, starved = evidence.modes, evidence.found.get("imbalance")
        left, whole = evidence.flow_times
        # What a pilot has still to remove is no cause of the failure that is forecast.
        loss = modes.components(modes.residuals(evidence.now.linearised.residuals, left)[0]) ** 2
        share = float(loss[modes.rates * whole < 3].sum() / (loss.sum() or 1))
        mended = starved and (share <= 0.5 or (starved.numbers["forecast"] or 0) < evidence.concern)
        if share < _FEW or mended:
            return None
        residual, profile = (
            evidence.arrays[k] for k in ("held_out_residual", "residual_by_frequency")
        )
        worst = zip(
            evidence.setup.study.domain, residual[abs(residual[:, -1]).argmax()], strict=False
        )
        place, peak = (
            ", ".join(f"{n} = {x:.2g}" for n, x in worst),
            profile[profile[:, 1].argmax(), 0],
        )
        shape = f"strongest at about {peak:.2g} cycles across the domain"
        if profile[:, 1].max() < _FAINT:
            peak, shape = np.nan, f"has no main frequency up to {profile[-1, 0]:.2g} cycles"
        words = (
            f"{share:.0%} of the remaining loss lies in modes too slow for the step budget. The "
        )
        words += f"residual is largest near {place}, and {shape}."
        return self.finding(words, _remedy(evidence), slow_share=share, peak_cycles=peak)


def _remedy(evidence: Evidence) -> Remedy:
    """Fourier features if they help enough. Otherwise Gauss–Newton, or more of the same."""
    setup, now, second = evidence.setup, evidence.now, newton(evidence)
    frozen, stated = now.linearised, {t.name: float(t.weight) for t in setup.problem.terms}
    solved = now.forecast_error(frozen, frozen.modes(stated), utmost()) if second else np.inf
    if setup.own_model is None and (found := fourier_remedy(evidence, solved)):
        return found
    if evidence.status == "stalled":  # so more steps would change nothing
        wider = {"network.width": min(2 * setup.study.network.width, limits.WIDTH)}
        return Remedy(wider if setup.own_model is None else {}, advice="Widen the network.")
    place, table, *_ = evidence.latest
    more = Remedy({f"{place}.steps": 4 * table.steps}, evidence.error_as_is)
    return Remedy(second, solved) if second else more
