"""Round-off is what stops the training."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule
from pinntk.forecasts.course import removed, utmost
from pinntk.resources import float_type

_BURIED = 0.5  # of the loss


class Precision(Rule):
    slow, hides = True, ("slow",)

    def check(self, evidence: Evidence) -> Finding | None:
        kind, now = float_type(), evidence.now
        wider = "Run it with --precision float64" if kind == np.float32 else ""
        if evidence.coarse:
            name, gap = evidence.coarse
            words = f"In {kind.name}, {name} takes only about {1 / gap:.0f} values over the "
            words += "domain, since it is so far from 0."
            advice = (
                f"{wider}, or shift {name} to start at 0."
                if wider
                else f"Shift {name} to start at 0."
            )
            return self.finding(words, Remedy(advice=advice), gap=gap)
        method, modes = evidence.latest[1].method, evidence.modes
        if (
            not wider
            or evidence.diverged
            or not (method.kernel_copies or evidence.status == "stalled")
        ):
            return None
        loss = modes.components(now.linearised.residuals) ** 2
        floor = np.finfo(kind).eps * modes.rates[0]
        share = float(loss[modes.rates < floor].sum() / (loss.sum() or 1))
        if (
            share < _BURIED
            or removed(modes, utmost() / modes.rates[0]) > 0.4 * evidence.setup.model.size
        ):
            return None
        words = f"{share:.0%} of the loss lies in modes whose rates are below the round-off of "
        words += f"{kind.name}, so {method.label} cannot see them."
        return self.finding(words, Remedy(advice=f"{wider}."), share_buried=share, floor=floor)
