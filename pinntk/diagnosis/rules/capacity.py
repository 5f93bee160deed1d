"""The rule that finds a network too small for its problem."""

from pinntk.diagnosis.evidence import overfitted
from pinntk.diagnosis.partitions import partition_remedy
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds


class Capacity(Rule):
    """Fires if the parameters are used up, and most of the loss lies outside the kernel's modes."""

    heading = "The network is too small."
    explains = frozenset({"imbalance", "unmet-conditions", "spectral-bias", "causality"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        modes, share, _ = evidence.beyond_any_optimiser
        ever = max(modes, evidence.mode_counts[0])  # since its few units may have saturated
        if ever < t.parameters_in_use * evidence.parameters or not share > t.most:
            return None
        if modes > t.most * evidence.kernel_rows:  # so it is the rows that limit their number
            return None
        if overfitted(evidence, t):  # so it has parameters enough for its points
            return None
        counted = "1 mode" if round(modes) == 1 else f"{modes:.0f} modes"
        text = (
            f"The network's {evidence.parameters:,} parameters give its kernel only {counted}, "
            f"and {share:.0%} of the loss lies beyond, where no optimiser can reach."
        )
        return self.finding(text, modes=modes, parameters=evidence.parameters, share_outside=share)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        """A partition if the solution has many scales, and otherwise a larger network."""
        if partition := partition_remedy(run):
            return partition
        larger = run.experiment.networks.with_more_capacity()
        return Remedy(larger, advice="Widen the network.")
