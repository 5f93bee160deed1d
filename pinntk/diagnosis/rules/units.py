"""The rule that finds coordinates or fields whose size is far from 1."""

import numpy as np

from pinntk.diagnosis.remedies import descent_step, finishing, gauss_newton
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.error.thresholds import THRESHOLDS
from pinntk.forecast.flow import round_off_steps
from pinntk.networks.network_set import Overrides
from pinntk.study.snapshot import Snapshot

_MODERATE = 10.0  # a rate whose gradients are well above Adam's epsilon


class Units(Rule):
    """Fires if a field is very large or small, or if unscaled coordinates are far from [−1, 1]."""

    heading = "The problem's numbers are far from the sizes that a network starts with."
    kind = "imbalance"
    explains = frozenset({"imbalance", "unmet-conditions", "spectral-bias"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        box, sizes = evidence.box, _far_fields(evidence, t)
        extent = max(np.abs([box.low, box.high]).max(), 1 / (box.high - box.low).min())
        if not (sizes or (extent > t.far_coordinates and evidence.can_scale_inputs)):
            return None
        faults = " and ".join(f"{field} is of size {size:.1g}" for field, size in sizes.items())
        rates = [rate for rate in evidence.term_rates.values() if rate > 0] or [1.0]
        text = (
            f"The units suit a network badly: {faults or 'the coordinates are far from [−1, 1]'}. "
            f"The terms' largest rates span a factor of {max(rates) / min(rates):.2g}."
        )
        return self.finding(text, rates=evidence.term_rates)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        """Rescaled fields and inputs, with weights that give every term one moderate rate."""
        experiment, sizes = run.experiment, _far_fields(run, THRESHOLDS)
        if not experiment.problem.linear and (finished := finishing(run)):
            # The weights would rest on a forecast for another network, which is a guess here.
            return Remedy(experiment.networks.with_scaled_inputs() | finished)
        overrides: Overrides = {f"ansatz.{name}": f"{s:.1g}*net" for name, s in sizes.items()}
        overrides |= experiment.networks.with_scaled_inputs()

        rescaled = Snapshot.at_start(experiment.replace(overrides)).linearisation
        rates = rescaled.reweighted(dict.fromkeys(rescaled.blocks, 1.0)).term_rates
        weights = {n: float(f"{_MODERATE / (rate or _MODERATE):.2g}") for n, rate in rates.items()}
        overrides |= {f"terms.{name}.weight": weight for name, weight in weights.items()}

        balanced = rescaled.reweighted(weights)
        limit = balanced.modes.stability_limit
        for place, table in experiment.study.training.stages.items():
            if table.method.is_descent and table.stated_rate:  # which suited the old weights
                step = descent_step(run, experiment.replace(overrides), place, limit)
                overrides[f"{place}.learning_rate"] = step

        error = run.snapshot.forecast_error(balanced, run.equivalent_steps)
        enough, newton = THRESHOLDS.concern * run.target, gauss_newton(experiment)
        if error > enough and newton:
            newtons_error = run.snapshot.forecast_error(balanced, round_off_steps())
            if newtons_error < enough:
                return Remedy(overrides | newton, newtons_error)
        return Remedy(overrides, error)


def _far_fields(evidence: Evidence, t: Thresholds) -> dict[str, float]:
    return {name: s for name, s in evidence.field_sizes.items() if not 1 / t.far < s < t.far}
