"""The start is fitted, and the network leaves the solution as time goes on."""

from typing import Any

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, allowed, newton

# The error's growth from the first span of time to the later half, and its relative size there.
_SIGNS = ((1.3, 0.85), (3.0, 0.4))
_WINDOWS, _NEWTON_STEPS = 4, 60


class Causality(Rule):
    slow, hides = True, ("spectral-bias", "units")

    def check(self, evidence: Evidence) -> Finding | None:
        backwards = evidence.posed.ends
        if not (evidence.posed.starts or backwards) or len(evidence.by_time) < 4:
            return None
        times, errors, sizes = (evidence.by_time[::-1] if backwards else evidence.by_time).T
        half = len(times) // 2
        early, late = errors[0], np.sqrt(np.mean(errors[half:] ** 2))
        relative = late / (np.sqrt(np.mean(sizes[half:] ** 2)) or np.inf)
        if not any(late > growth * early and relative > lost for growth, lost in _SIGNS):
            return None
        leaves = times[np.argmax(errors > (early + late) / 2)]
        others, data = ("earlier", "end") if backwards else ("later", "start")
        words = (
            f"The network follows the solution from the {data} and leaves it near "
            f"t = {leaves:.2g}: the error grows from {early:.2g} to {late:.2g}. The {others} times "
            f"were fitted on their own, to a function that meets the equation but not the {data}."
        )
        return self.finding(words, _remedy(evidence), leaves_at=leaves, early=early, late=late)


def _remedy(evidence: Evidence) -> Remedy:
    """Windows of time within the same budget, each finished by Gauss–Newton where that fits."""
    settings = evidence.experiment.study.training
    changes: dict[str, Any] = {"training.windows": _WINDOWS * settings.windows}
    if not settings.method.finds_its_steps and not settings.then:
        changes["training.steps"] = max(settings.steps // _WINDOWS, settings.warmup, 1)
        if newton(evidence):
            changes["training.then"] = [{"optimizer": "gauss-newton", "steps": _NEWTON_STEPS}]
    found = allowed(evidence, changes) or allowed(evidence, {"training.causal": True})
    return Remedy(found, advice="Shorten the time that one network covers.")
