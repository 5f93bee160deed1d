"""A source is too narrow for the points that should see it."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, allowed, place_of

_SEEN = 8  # points on a spike
_MOST_POINTS = 8192


class PointSource(Rule):
    kind, hides, of_statement = "singularity", ("slow",), True

    def check(self, evidence: Evidence) -> Finding | None:
        spikes = [f for f in evidence.setup.features if f.kind == "spike" and f.seen < _SEEN]
        if not spikes or ((evidence.checkpoint.step or evidence.standing) and not evidence.failing):
            return None
        spike, box = spikes[0], evidence.setup.problem.box
        name, thin = spike.terms[0], spike.widths < (box.high - box.low) / 10
        words = f"The source of {name} is a spike of height {spike.size:.2g} near "
        words += (
            f"{place_of(evidence, spike.place, thin)}, about {2 * spike.widths.min():.1g} wide, "
        )
        words += f"with {spike.seen} of the term's points on it. Widen it, list points of your own "
        words += "there, or put its singular part in an [ansatz]."
        share = np.prod(np.minimum(4 * spike.widths / (box.high - box.low), 1))
        count = min(2 ** int(np.ceil(np.log2(2 * _SEEN / share))), _MOST_POINTS)
        more = {f"terms.{name}.points": count, f"{evidence.latest[0]}.adaptive": True}
        enough = count * share >= _SEEN and not evidence.latest[1].adaptive
        advice = "Widen the source, or put points on it."
        remedy = Remedy(allowed(evidence, more) if enough else {}, advice=advice)
        return self.finding(words, remedy, place=spike.place, widths=spike.widths, seen=spike.seen)
