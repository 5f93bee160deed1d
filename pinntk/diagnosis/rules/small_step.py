"""The optimiser's largest rate is far below its edge of stability."""

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, descent_step

_FAR = 20.0  # below the edge, for plain descent
_TIMID = 0.3  # of the usual step of an adaptive optimiser


class SmallStep(Rule):
    slow, hides = True, ("slow",)

    def check(self, evidence: Evidence) -> Finding | None:
        place, table, stage, _ = evidence.snapshot.latest
        rate, usual = stage.optimizer.learning_rate, table.method.automatic_step
        timid = rate and table.stated_rate and (not usual or rate <= _TIMID * usual)
        if not (timid and (own := evidence.snapshot.latest_leg)):
            return None
        largest, edge = rate * float(own.frozen.modes.rates[0]), stage.optimizer.edge
        # An adaptive P grows as the gradients fall, until even a small step is at the edge.
        if not largest < edge / (2 if usual else _FAR):
            return None
        words = (
            f"At a step of {rate:.2g} the largest rate of {table.method.label} is {largest:.2g}, "
        )
        words += f"and it is stable up to {edge:.2g}. Every mode could be learnt faster."
        larger = usual or descent_step(evidence, place, rate * edge / largest)
        remedy = Remedy({f"{place}.learning_rate": larger})
        return self.finding(words, remedy, largest_rate=largest, edge=edge, learning_rate=rate)
