"""The rule that finds a loss which lies in waves that the budget of steps barely moves."""

import numpy as np

from pinntk.diagnosis.evidence import place_of
from pinntk.diagnosis.fourier_scales import fourier_remedy
from pinntk.diagnosis.partitions import partition_remedy
from pinntk.diagnosis.remedies import gauss_newton
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.diagnosis.rules.imbalance import starved_terms
from pinntk.forecast.flow import round_off_steps
from pinntk.training.run import Status


class SpectralBias(Rule):
    """Fires if most of the loss lies in slow modes, and the residual is a wave.

    Wang, Wang and Perdikaris (2021), "On the eigenvector bias of Fourier feature networks",
    describe this failure and its remedy.
    """

    heading = "The solution has finer detail than the network learns in these steps."

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        share, cycles = evidence.slow_share, evidence.residual_cycles
        if share < t.most or cycles < t.wave_cycles:
            return None
        if starved_terms(evidence, t) and evidence.error_if_balanced < t.concern * evidence.target:
            return None  # the modes are slow only for want of weights
        text = (
            f"{share:.0%} of the remaining loss lies in modes too slow for the step budget. The "
            f"residual is largest near {place_of(evidence.box, evidence.residual_peak)}, and "
            f"strongest at about {cycles:.2g} cycles across the domain."
        )
        return self.finding(text, slow_share=share, peak_cycles=cycles)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        """A partition or Fourier features where they help. Otherwise Gauss–Newton or more steps."""
        if partition := partition_remedy(run):
            return partition
        experiment, newton, newtons_error = run.experiment, gauss_newton(run.experiment), np.inf
        if newton:
            as_stated = run.linearisation.reweighted(run.stated_weights)
            newtons_error = run.snapshot.forecast_error(as_stated, round_off_steps())
        features = fourier_remedy(run, newtons_error) if experiment.own_model is None else None
        if features:
            return features
        if run.status == Status.stalled:  # so more steps would change nothing
            return Remedy(experiment.networks.with_more_width(2), advice="Widen the network.")
        if newton:
            return Remedy(newton, newtons_error)
        place, table, *_ = run.snapshot.latest
        return Remedy({f"{place}.steps": 4 * table.steps}, run.error_if_continued)
