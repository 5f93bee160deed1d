"""The inputs or the fields are far from a size of 1."""

from typing import Any

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, descent_step, newton
from pinntk.forecast.flow import utmost
from pinntk.study.snapshot import Snapshot

_FAR = 30.0  # a factor from 1
_MODERATE = 10.0  # a rate whose gradients are well above Adam's epsilon


class Units(Rule):
    kind, slow = "imbalance", True
    hides = ("imbalance", "unmet-conditions", "spectral-bias")  # in bad units they cannot be judged

    def check(self, evidence: Evidence) -> Finding | None:
        experiment = evidence.experiment
        sizes = _sizes(evidence)
        box, rescaled = (
            experiment.problem.box,
            {f"ansatz.{f}": f"{s:.1g}*net" for f, s in sizes.items()},
        )
        far = max(np.abs([box.low, box.high]).max(), 1 / (box.high - box.low).min()) > _FAR / 3
        inputs = experiment.networks.with_scaled_inputs()
        if not (sizes or (far and inputs)):
            return None
        rates = evidence.now.linearised.term_rates(evidence.snapshot.weights)
        alive = [rate for rate in rates.values() if rate > 0] or [1.0]
        faults = " and ".join(f"{field} is of size {size:.1g}" for field, size in sizes.items())
        words = (
            f"The units suit a network badly: {faults or 'the coordinates are far from [−1, 1]'}"
        )
        words += f". The terms' largest rates span a factor of {max(alive) / min(alive):.2g}."
        return self.finding(words, _remedy(evidence, rescaled | inputs), rates=rates)


def _sizes(evidence: Evidence) -> dict[str, float]:
    """Of the fields that are known to be far from 1."""
    study, found = evidence.experiment.study, evidence.accuracy.estimate
    if not evidence.experiment.problem.linear or found.margins is None or study.ansatz:
        return {}
    error = found.total.reshape(evidence.accuracy.fields.shape)
    sizes, doubts = (
        np.sqrt(np.mean(part**2, axis=1)) for part in (evidence.accuracy.fields - error, error)
    )
    known = sizes > np.maximum(1e-10 * doubts, 3 * found.margins / np.sqrt(error[0].size))
    if found.method == "polynomials":  # whose margin is a share of a perhaps far larger error
        known = sizes > doubts * max(30 * found.relative_residual, 1e-10)
    return {study.fields[k]: sizes[k] for k in known.nonzero()[0] if not 1 / _FAR < sizes[k] < _FAR}


def _remedy(evidence: Evidence, rescaled: dict[str, Any]) -> Remedy:
    """`rescaled`, with weights that give every term one moderate rate."""
    now, settings = evidence.now, evidence.experiment.study.training
    frozen = Snapshot.at_start(evidence.experiment.replace(rescaled)).linearised
    rates = frozen.term_rates(dict.fromkeys(frozen.blocks, 1.0))
    weights = {n: float(f"{_MODERATE / (rate or _MODERATE):.2g}") for n, rate in rates.items()}
    overrides = rescaled | {f"terms.{name}.weight": weight for name, weight in weights.items()}
    modes = frozen.modes(weights)
    for place, table in settings.stages.items():
        if table.method.is_descent and table.stated_rate:  # which suited the old weights
            changed = evidence.experiment.replace(overrides)
            step = descent_step(evidence, place, modes.stability_limit, changed)
            overrides[f"{place}.learning_rate"] = step
    error, second = (
        now.forecast_error(frozen, modes, evidence.snapshot.reach),
        newton(evidence),
    )
    if (
        error > evidence.concern
        and second
        and (solved := now.forecast_error(frozen, modes, utmost())) < evidence.concern
    ):
        return Remedy(overrides | second, solved)
    return Remedy(overrides, error)
