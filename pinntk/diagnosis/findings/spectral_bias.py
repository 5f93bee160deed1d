"""The loss lies in modes that the budget barely moves."""

from typing import Any

import numpy as np

from pinntk import limits
from pinntk.diagnosis.evidence import CONCERN
from pinntk.diagnosis.inspection import at_start
from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, changing, newton
from pinntk.forecasts.course import utmost
from pinntk.progress import track

_FEW = 0.05
_FAINT = 0.03  # the share of a residual that a wave can get by chance
_CYCLES = (0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 20.0)  # Fourier scales tried, across the domain


class SpectralBias(Rule):
    slow = True

    def check(self, evidence: Evidence) -> Finding | None:
        modes, starved = evidence.modes, evidence.found.get("imbalance")
        left, whole = evidence.flow_times
        # What a pilot has still to remove is no cause of the failure that is forecast.
        loss = modes.components(modes.residuals(evidence.now.linearised.residuals, left)[0]) ** 2
        share = float(loss[modes.rates * whole < 3].sum() / (loss.sum() or 1))
        mended = starved and (share <= 0.5 or (starved.numbers["forecast"] or 0) < CONCERN)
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
    """Each Fourier scale's kernel forecasts its own error, with its terms balanced.

    The smallest scale that comes near the best is taken, since larger ones fit noise between the
    points. If none is good enough, and Gauss–Newton or no change does better, it is Gauss–Newton.
    """
    setup, now, budget, tried = evidence.setup, evidence.now, evidence.reach, []
    box, stated = setup.problem.box, {t.name: float(t.weight) for t in setup.problem.terms}
    side = 2.0 if setup.study.network.scale_inputs else np.exp(np.log(box.high - box.low).mean())
    for cycles in track(_CYCLES if setup.own_model is None else (), "Fourier scales"):
        overrides: dict[str, Any] = {"network.fourier_scales": [float(f"{cycles / side:.2g}")]}
        frozen = at_start(setup.changed(overrides)).linearised
        weights = frozen.balanced(stated)
        if not setup.study.training.weights:
            overrides |= {f"terms.{n}.weight": w for n, w in weights.items() if w > 3 * stated[n]}
        if changing(overrides, setup.study):
            tried.append((overrides, now.forecast_error(frozen, frozen.modes(weights), budget)))
    best, second, frozen = (
        min((e for _, e in tried), default=np.inf),
        newton(evidence),
        now.linearised,
    )
    solved = now.forecast_error(frozen, frozen.modes(stated), utmost()) if second else np.inf
    if best < max(CONCERN, min(evidence.error_as_is, solved)):
        return Remedy(*next(one for one in tried if one[1] <= max(1.5 * best, 0.02)))
    if evidence.status == "stalled":  # so more steps would change nothing
        wider = {"network.width": min(2 * setup.study.network.width, limits.WIDTH)}
        return Remedy(wider if setup.own_model is None else {}, advice="Widen the network.")
    place, table, *_ = evidence.latest
    more = Remedy({f"{place}.steps": 4 * table.steps}, evidence.error_as_is)
    return Remedy(second, solved) if second else more
