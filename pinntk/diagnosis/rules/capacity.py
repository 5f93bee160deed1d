"""The network is too small: what is left of the loss lies outside all that it can do."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule
from pinntk.forecast.flow import removed, utmost

_IN_USE = 0.4  # of the parameters, each with a mode that an optimiser can reach
_OUTSIDE = 0.5  # of the loss


class Capacity(Rule):
    slow, hides = True, ("imbalance", "unmet-conditions", "spectral-bias", "causality")

    def check(self, evidence: Evidence) -> Finding | None:
        modes, size = evidence.snapshot.modes, evidence.experiment.model.size
        residuals, longest = (
            evidence.now.linearised.residuals,
            utmost() / float(modes.rates[0] or 1),
        )
        if (used := removed(modes, longest)) < _IN_USE * size or len(residuals) < 2 * used:
            return None
        left = modes.residuals(residuals, longest)[0]
        share = float(
            np.sum((modes.root_weights * left) ** 2) / np.sum((modes.root_weights * residuals) ** 2)
        )
        if not share > _OUTSIDE:
            return None
        words = f"The network's {size:,} parameters give its kernel only {used:.0f} modes, and "
        words += f"{share:.0%} of the loss lies outside them all, where no optimiser can reach."
        networks = evidence.experiment.networks
        larger = networks.with_more_width(4, least=24) | networks.with_least_depth(2)
        remedy = Remedy(larger, advice="Widen the network.")
        return self.finding(words, remedy, modes=used, parameters=size, share_outside=share)
