"""The rule that finds a constant which meets every term."""

import functools

import numpy as np
import scipy.optimize

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, ends
from pinntk.problem.forcing import is_homogeneous, of_constants
from pinntk.study.snapshot import Inspection
from pinntk.util.precision import float_type

_FLAT = 0.02  # a field's standard deviation, and its distance from a constant, against its size


class TrivialSolution(Rule):
    """Fires if zero solves the problem, or if the network is at another constant that does.

    It looks at the problem and at the present network only, and never at earlier losses.
    """

    hides, of_statement = ("slow", "inconsistent"), True
    denial = "A constant meets the terms, so they do not fix one useful solution."

    def check(self, evidence: Evidence) -> Finding | None:
        return self._at_zero(evidence) or self._at_another_constant(evidence)

    def _at_zero(self, evidence: Evidence) -> Finding | None:
        experiment, loss = evidence.experiment, evidence.now.loss_at(0)
        if not (np.isfinite(loss) and is_homogeneous(experiment.problem)):
            return None
        if _has_a_spike(evidence):
            return None
        words = (
            f"With every field zero the loss is {loss:.2g}, so nothing drives the network "
            "elsewhere."
        )
        advice = "Add a term that zero fails: a value or slope at one point, or data."
        return self.finding(words, Remedy(advice=advice), loss_at_zero=loss)

    def _at_another_constant(self, evidence: Evidence) -> Finding | None:
        """A nonlinear equation has constant solutions other than zero, which attract training."""
        now = evidence.now
        if evidence.experiment.problem.linear:
            return None
        constants = _constant_solution(now)
        if constants is None:
            return None
        if evidence.posed.starts or ends(evidence):  # so there is one solution, constant or not
            return None
        loss = now.loss_at(constants)
        if not np.isfinite(loss) or _has_a_spike(evidence):
            return None
        words = (
            f"Training has settled on the constant {', '.join(f'{c:.3g}' for c in constants)}, "
            f"whose loss is {loss:.2g}."
        )
        advice = "If that is not the solution you want, add a term that it fails, such as data."
        numbers = {"constants": constants, "loss_at_constant": loss}
        return self.finding(words, Remedy(advice=advice), **numbers)


def _has_a_spike(evidence: Evidence) -> bool:
    """Whether the problem is driven by something that the points may have missed."""
    return any(feature.kind == "spike" for feature in evidence.experiment.features)


def _constant_solution(now: Inspection) -> np.ndarray | None:
    """The constants near the network's fields that meet every equation up to round-off, if any.

    Each field is measured by its own mean, and each equation by its residual when a field is
    halved, so that no unit matters. A solution that only varies little, as a temperature in kelvin
    does, has no such constants.
    """
    means = now.fields.mean(axis=1)
    flat = now.fields.std(axis=1) < _FLAT * np.abs(means)
    if not flat.any():
        return None
    residuals = functools.partial(of_constants, now.experiment.problem.terms, now.state[1])
    means = np.where(flat, means, 0)
    halved = (means * (1 - unit / 2) for unit in np.eye(len(means))[flat])
    changes = [_sizes(residuals(other), residuals(means)) for other in halved]
    scales = np.nan_to_num(changes, posinf=0).max(axis=0)

    def scaled(shifts: np.ndarray) -> np.ndarray:
        pairs = zip(residuals(means * (1 + shifts)), scales, strict=True)
        return np.concatenate([[0.0], *(rows / scale for rows, scale in pairs if scale)])

    if not np.abs(scaled(0 * means)).max() < 1:
        return None
    epsilon = float(np.finfo(float_type()).eps)
    shifts = (
        scipy.optimize.least_squares(
            lambda factors: scaled(factors - 1),
            np.ones(len(means)),
            diff_step=epsilon**0.5,
            bounds=(1 - _FLAT, 1 + _FLAT),
            gtol=epsilon,
        ).x
        - 1
    )
    constants = means * (1 + shifts)
    if not (_sizes(residuals(constants)) <= epsilon**0.5 * scales).all():
        return None
    for field in np.flatnonzero(~flat):
        size = np.eye(len(means))[field] * np.abs(now.fields[field]).max()
        if not _is_negligible(residuals(constants + size), residuals(constants + 2 * size), scales):
            return None
    return constants


def _is_negligible(once: list[np.ndarray], twice: list[np.ndarray], scales: np.ndarray) -> bool:
    """Whether a field is as good as zero, from the residuals at `once` and `twice` its size.

    It must hardly move the equations that have a scale, and move the others in proportion.
    """
    bends = _sizes(twice, [2 * rows for rows in once])
    small = np.where(scales > 0, _sizes(once) <= _FLAT * scales, bends <= _FLAT * _sizes(once))
    return bool(small.all())


def _sizes(equations: list[np.ndarray], others: list[np.ndarray] | None = None) -> np.ndarray:
    """The largest residual of each equation, or its largest distance from that in `others`."""
    pairs = zip(equations, others or [np.zeros(1)] * len(equations), strict=True)
    return np.array([np.abs(rows - other).max() for rows, other in pairs])
