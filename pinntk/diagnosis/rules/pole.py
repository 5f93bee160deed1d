"""The rule that finds a coefficient which blows up, such as 1/r² on an axis."""

from pinntk.diagnosis.evidence import place_of
from pinntk.diagnosis.remedies import or_finishing
from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.operators.indices import to_axes

_ADVICE = "Multiply the equation by a factor that keeps that coefficient bounded."


class Pole(Rule):
    """Fires if the few rows with very large coefficients outweigh all others of an equation."""

    heading = "A coefficient blows up, and a few points drown all others."
    kind = "imbalance"
    explains = frozenset(
        {"aliasing", "imbalance", "unmet-conditions", "undersampling", "spectral-bias"}
    )

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        peak = evidence.peak
        if peak is None or peak.share < t.nearly_all:
            return None
        field, index = peak.derivative
        along = "".join(evidence.box.names[axis] for axis in to_axes(index))
        derivative = evidence.fields[field] + (along and f"_{along}")
        text = (
            f"Near {place_of(evidence.box, peak.place)}, the coefficient of {derivative} makes "
            f"{peak.term} {peak.factor:.1g} times as large as it usually is. So {peak.rows:,} of "
            f"its {evidence.point_counts[peak.term]:,} points carry {peak.share:.0%} of its weight."
        )
        return self.finding(f"{text} {_ADVICE}", place=peak.place, factor=peak.factor)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        """Gauss–Newton, which scales such rows down."""
        return or_finishing(Remedy(advice=_ADVICE), run)
