"""The rule that finds a source or boundary data too narrow for the points that should see it."""

import math
from typing import Any

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, place_of
from pinntk.problem.singularities import Feature

_SEEN = 8  # points on a spike
_MOST_POINTS = 8192


class PointSource(Rule):
    kind, hides, of_statement = "singularity", ("slow",), True

    def check(self, evidence: Evidence) -> Finding | None:
        spikes = [f for f in evidence.experiment.features if f.kind == "spike" and f.seen < _SEEN]
        if not spikes or (
            (evidence.snapshot.checkpoint.step or evidence.standing) and not evidence.failing
        ):
            return None
        spike, box = spikes[0], evidence.experiment.problem.box
        name = spike.terms[0]
        place = place_of(evidence, spike.place, spike.widths < (box.high - box.low) / 10)
        width = 2 * spike.widths.min()
        subject = "right side" if self.study.terms[name].on else "source"
        words = (
            f"The {subject} of {name} is a spike of height {spike.size:.2g} near {place}, about "
            f"{width:.1g} wide, with {spike.seen} of the term's points on it. Widen it, list "
            "points of your own there, or put its singular part in an [ansatz]."
        )
        more: dict[str, Any] = {}
        for each in spikes:
            more |= _more_points(evidence, each)
        remedy = Remedy(more, advice=f"Widen the {subject}, or put points on it.")
        return self.finding(words, remedy, place=spike.place, widths=spike.widths, seen=spike.seen)


def _more_points(evidence: Evidence, spike: Feature) -> dict[str, Any]:
    """Overrides that put points on the spike, or none if too many would be needed."""
    name, (place, table, *_) = spike.terms[0], evidence.snapshot.latest
    term = next(term for term in evidence.experiment.problem.terms if term.name == name)
    count = min(2 ** math.ceil(math.log2(2 * _SEEN / spike.share)), _MOST_POINTS)
    if count * spike.share < 1:
        return {}
    overrides: dict[str, Any] = {}
    if count > term.count:
        overrides[f"terms.{name}.points"] = count
    if name in evidence.experiment.plan.roles.interior and not table.adaptive:
        overrides[f"{place}.adaptive"] = True
    return overrides
