"""The rule that finds a term with too few points to follow the waves in its own residual."""

from pinntk.diagnosis.remedies import more_points
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds

_MOST_AXES = 3  # beyond which nobody samples like a grid, and a wave still runs along few


class Aliasing(Rule):
    """Fires below the Nyquist rate, of two points for each cycle along each of the term's axes."""

    heading = "There are too few points."
    kind = "undersampling"
    # The residual at such points misleads every other measurement of the kernel and the error.
    explains = frozenset(
        {"causality", "singularity", "units", "imbalance"}
        | {"unmet-conditions", "undersampling", "spectral-bias"}
    )

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        name, cycles = evidence.largest_term, evidence.residual_cycles
        axes = len(evidence.box.names) - (0 if name in evidence.interior else 1)
        count = evidence.point_counts[name]
        if evidence.steps.moves or not axes or count >= (2 * cycles) ** min(axes, _MOST_AXES):
            return None
        trained, held_out = evidence.training_losses, evidence.held_out_losses
        if held_out[name] < t.aliased * trained[name]:
            return None
        text = (
            f"The residual of {name} has about {cycles:.2g} cycles across the domain, which its "
            f"{count:,} points cannot follow."
        )
        return self.finding(text, trained=trained, held_out=held_out, cycles=cycles)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        return more_points(run.experiment, [run.largest_term])
