"""The rule that finds a constant which meets every term."""

import numpy as np
import scipy.optimize

from pinntk.diagnosis.inspection import Inspection
from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule
from pinntk.problems.forcing import is_homogeneous
from pinntk.resources import float_type

_FLAT = 0.02  # a field's standard deviation, and its distance from a constant, against its size
_NEARLY_MET = 1e-4  # of the loss of other constants
_MET = 1e-16  # the same, for a constant that is a solution


class TrivialSolution(Rule):
    """Fires if zero solves the problem, or if the network is at another constant that does.

    It looks at the problem and at the present network only, and never at earlier losses.
    """

    hides, of_statement = ("slow", "inconsistent"), True
    denial = "A constant meets the terms, so they do not fix one useful solution."

    def check(self, evidence: Evidence) -> Finding | None:
        return self._at_zero(evidence) or self._at_another_constant(evidence)

    def _at_zero(self, evidence: Evidence) -> Finding | None:
        setup, loss = evidence.setup, evidence.now.loss_at(0)
        if not (np.isfinite(loss) and is_homogeneous(setup.problem)):
            return None
        if any(feature.kind == "spike" for feature in setup.features):
            return None  # the points miss what drives the problem
        words = (
            f"With every field zero the loss is {loss:.2g}, so nothing drives the network "
            "elsewhere."
        )
        advice = "Add a term that zero fails: a value or slope at one point, or data."
        return self.finding(words, Remedy(advice=advice), loss_at_zero=loss)

    def _at_another_constant(self, evidence: Evidence) -> Finding | None:
        """A nonlinear equation has constant solutions other than zero, which attract training."""
        now = evidence.now
        means = now.fields.mean(axis=1)
        flat = now.fields.std(axis=1).max() < _FLAT * np.abs(means).max()
        if evidence.setup.problem.linear or not flat:
            return None
        if evidence.posed.starts:  # so there is one solution, constant or not
            return None
        loss = now.loss_at(means)
        others = np.array([now.loss_at(0), now.loss_at(means / 2)])
        scale = others[np.isfinite(others)].max(initial=0)
        if not (loss <= _NEARLY_MET * scale and _is_near_a_constant_solution(now, means, scale)):
            return None
        if any(feature.kind == "spike" for feature in evidence.setup.features):
            return None
        words = (
            f"Training has settled on the constant {', '.join(f'{c:.3g}' for c in means)}, whose "
            f"loss is {loss:.2g}, where other constants have {scale:.2g}."
        )
        advice = "If that is not the solution you want, add a term that it fails, such as data."
        numbers = {"constants": means, "loss_at_constant": loss, "loss_at_others": scale}
        return self.finding(words, Remedy(advice=advice), **numbers)


def _is_near_a_constant_solution(now: Inspection, means: np.ndarray, scale: float) -> bool:
    """Whether constants near `means` meet the terms up to round-off.

    A solution that only varies little, as a temperature in kelvin does, has no such constants.
    """
    unit = np.abs(means).max()
    found = scipy.optimize.minimize(
        lambda shift: now.loss_at(means + unit * shift) / scale,
        np.zeros(len(means)),
        method="Nelder-Mead",
        options={"xatol": 1e-11, "fatol": np.inf, "maxfev": 400 * len(means)},
    )
    round_off = (100 * float(np.finfo(float_type()).eps)) ** 2
    return bool(found.fun <= max(_MET, round_off) and np.abs(found.x).max() < _FLAT)
