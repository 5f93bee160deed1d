"""The rule that finds a loss which is small only under the quadrature that it was trained on."""

import math

from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds
from pinntk.error.thresholds import THRESHOLDS
from pinntk.operators.integrals import Sides

_MORE = {1: 4, 2: 2}  # the factor on the nodes along each axis, by the number of axes


class CoarseQuadrature(Rule):
    """Fires if a term's loss at its own points is far larger once its integrals have more nodes."""

    heading = "An integral has too few nodes."
    explains = frozenset({"spectral-bias", "undersampling", "capacity"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        if not (names := _cheated(evidence, t)):
            return None
        worst = max(names, key=lambda name: evidence.quadrature_losses[name][1])
        trained, finer = evidence.quadrature_losses[worst]
        text = (
            f"The loss of {worst} is {trained:.2g} under the quadrature of training, and "
            f"{finer:.2g} at the same points under a finer one."
        )
        return self.finding(text, trained={worst: trained}, finer={worst: finer})

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        problem, overrides = run.experiment.problem, {}
        for term in (term for term in problem.terms if term.name in _cheated(run, THRESHOLDS)):
            statement = problem.statements[term.name]
            kinds = (one.nodes for one in statement.sums.values())
            axes = max(len(kind.axes) for kind in kinds if not isinstance(kind, Sides))
            in_all = max(sums.width for sums in term.sums)
            present = statement.nodes or (in_all ** (1 / axes) if axes <= 3 else in_all)
            overrides[f"terms.{term.name}.nodes"] = math.ceil(_MORE.get(axes, 2) * present)
        return Remedy(overrides, advice="Give the integrals more `nodes`.")


def _cheated(evidence: Evidence, t: Thresholds) -> list[str]:
    least = t.overfit_of_total * sum(evidence.training_losses.values())
    losses = evidence.quadrature_losses.items()
    return [name for name, (own, finer) in losses if finer > max(t.overfit * own, least)]
