"""The rule that finds a source or boundary data too narrow for the points that should see it."""

import math

from pinntk.diagnosis.evidence import place_of
from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds
from pinntk.error.thresholds import THRESHOLDS
from pinntk.networks.network_set import Overrides
from pinntk.problem.singularities import Feature

_MOST_POINTS = 8192


class PointSource(Rule):
    """Fires before training, or in a run that fails, if a spike has too few points on it."""

    heading = "A narrow source has too few points on it."
    kind = "singularity"
    group = Group.STATEMENT
    needs_failure = False
    before_training = True

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        spikes = _unseen_spikes(evidence, t)
        trained = evidence.step > 0 or evidence.in_users_loop
        if not spikes or (trained and not evidence.failing):
            return None
        spike, box = spikes[0], evidence.box
        narrow_axes = spike.widths < (box.high - box.low) / 10
        text = (
            f"The {_subject(evidence, spike)} of {spike.terms[0]} is a spike of height "
            f"{spike.size:.2g} near {place_of(box, spike.place, narrow_axes)}, about "
            f"{2 * spike.widths.min():.1g} wide, with {spike.seen} of the term's points on it. "
            "Widen it, list points of your own there, or put its singular part in an [ansatz]."
        )
        return self.finding(text, place=spike.place, widths=spike.widths, seen=spike.seen)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        """Twice the points that each spike needs, unless it would get none of the most allowed."""
        spikes, (place, table, *_) = _unseen_spikes(run, THRESHOLDS), run.snapshot.latest
        overrides: Overrides = {}
        for spike in spikes:
            name, needed = spike.terms[0], 2 * THRESHOLDS.points_on_a_spike / spike.share
            count = min(2 ** math.ceil(math.log2(needed)), _MOST_POINTS)
            if count * spike.share < 1:
                continue
            if count > run.point_counts[name]:
                overrides[f"terms.{name}.points"] = count
            if name in run.interior and not table.adaptive:
                overrides[f"{place}.adaptive"] = True
        advice = f"Widen the {_subject(run, spikes[0])}, or put points on it."
        return Remedy(overrides, advice=advice)


def _unseen_spikes(evidence: Evidence, t: Thresholds) -> list[Feature]:
    spikes = [one for one in evidence.features if one.kind == "spike"]
    return [spike for spike in spikes if spike.seen < t.points_on_a_spike]


def _subject(evidence: Evidence, spike: Feature) -> str:
    return "source" if spike.terms[0] in evidence.interior else "right side"
