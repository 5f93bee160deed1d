"""A quick look at a finished trial: its error, and the symptoms that choose the next move.

A whole assessment can take longer than the trial. So trials are compared by their distance from a
refined copy where there is one, and only a trial that may have reached the target gets a verdict.
"""

import contextlib
import time

import numpy as np

from pinntk.cures.moves import LOST
from pinntk.diagnosis.assessment import Assessment
from pinntk.diagnosis.evidence import overfitted
from pinntk.diagnosis.measurements import Measurements
from pinntk.diagnosis.waves import fastest_waves, residual_waves
from pinntk.error.approximation import Approximation
from pinntk.error.exact import root_mean_square
from pinntk.error.quadrature import dense_points
from pinntk.error.thresholds import THRESHOLDS
from pinntk.results.record import Json
from pinntk.study.snapshot import Snapshot
from pinntk.util.deadline import OutOfTime, seconds_left, until

_LEEWAY = 1.25  # the usual factor between a confirmed estimate and the top of its range
_STEP = 1e-4  # of the domain's side, for a finite difference
_ERRORS = "estimated_error", "score", "bound"
_EARLY = 0.2  # the share of the time at either end over which the error is compared


def symptoms(assessment: Assessment, estimating: float) -> Json:
    """What the search needs to know of a trial. A second solver gets `estimating` seconds.

    Returns:
        The `estimated_error` and its `error_range`. The `score` by which trials are ranked, and a
        `bound` that must be under the target for a verdict to be worth its time. The share of the
        `residual_left` by a refined copy, if there is one. The `growth` of the error between the
        two ends of time. Whether the network `has_front`, the `waves` in its residual, the finest
        `scales` of the problem, and the `overfitted` terms. For a user's model in float32, the
        `round_off` of its values.
    """
    snapshot = assessment.snapshot
    found = _by_refinement(snapshot) or _by_assessment(assessment, estimating)
    if snapshot.users_run is not None:
        round_off = found["round_off"] = snapshot.users_run.round_off
        if "residual_left" in found:  # so the assessment has not added it
            found |= {key: float(np.hypot(found[key], round_off)) for key in _ERRORS}
    found |= {"has_front": _has_front(snapshot.network), "overfitted": []}
    found |= {"waves": {}, "scales": {}}
    if snapshot.experiment.study.training.windows == 1:  # a joined model is slow to compile
        found["overfitted"] = overfitted(Measurements(assessment), THRESHOLDS)
        problem, is_lost = snapshot.experiment.problem, found["score"] > LOST
        if is_lost:
            found["waves"] = residual_waves(problem, snapshot.network)
        found["scales"] = fastest_waves(problem, snapshot.network if is_lost else None)
    return found


def of_assessment(assessment: Assessment) -> Json:
    """The entries of `symptoms` that a whole assessment settles."""
    return {
        "estimated_error": assessment.error,
        "error_range": assessment.interval,
        "score": assessment.score,
        "bound": assessment.bound,
    }


def _by_refinement(snapshot: Snapshot) -> Json | None:
    network, judged = snapshot.network, snapshot.accuracy.judged
    is_joined = snapshot.experiment.study.training.windows > 1
    if not (is_joined or snapshot.accuracy.formulation.norm.is_plain):
        return None  # such as a pressure, which only an assessment measures up to its level
    if (copy := snapshot.accuracy.refiner.plain) is None:
        return None
    if copy.left > THRESHOLDS.refined_hopeful and not is_joined:
        residuals = snapshot.accuracy.formulation.dimensionless.residuals
        if root_mean_square(residuals) > THRESHOLDS.nearly_met:
            return None  # the network is stuck, so its copy stays near it however wrong both are
    points = dense_points(network.problem)
    solution = network.values(copy.model, points)[judged]
    error = network.values(network.model, points)[judged] - solution
    errors, sizes = np.linalg.norm(error, axis=1), np.linalg.norm(solution, axis=1)
    shares = errors / np.maximum(sizes, 1e-300)
    if not sizes.all() or (shares.max() > 1 / 3 and shares.min() < LOST / 10):
        return None  # a field may be zero, and only its equations say what its error is against
    pooled = float(np.linalg.norm(errors) / np.linalg.norm(sizes))
    margin = THRESHOLDS.refined_margin * copy.left
    is_sure = copy.left <= THRESHOLDS.refined_residual and pooled < THRESHOLDS.first_order_error
    return {
        "estimated_error": pooled,
        "error_range": (pooled * (1 - margin), pooled * (1 + margin)) if is_sure else (0, None),
        "score": min(shares.max(), 1) * (1 + min(copy.left, 1)),
        "bound": shares.max() * _LEEWAY,
        "residual_left": copy.left,
        "growth": _growth(snapshot, points, error / np.maximum(sizes, 1e-300)[:, None]),
    }


def _by_assessment(assessment: Assessment, estimating: float) -> Json:
    accuracy, snapshot = assessment.accuracy, assessment.snapshot
    if accuracy.is_solved_anew:
        limit = time.monotonic() + min(estimating, seconds_left())
        with contextlib.suppress(OutOfTime), until(limit):
            _ = accuracy.estimate, assessment.fault  # both are cached, as far as they get
    accuracy.share_solution()  # the problem is the same in every trial
    error = accuracy.estimate.total.reshape(accuracy.fields.shape) * accuracy.field_weights[:, None]
    growth = _growth(snapshot, snapshot.experiment.test_points, error)
    return of_assessment(assessment) | {"growth": growth}


def _has_front(network: Approximation) -> bool:
    """Whether half of the squared slope of any field lies in a thin part of the region."""
    points, box, region = dense_points(network.problem), network.problem.box, network.problem.region
    values = network.values(network.model, points)
    squares = np.zeros_like(values)
    for step in np.diag(_STEP * (box.high - box.low)):
        inwards = np.where((points + step <= box.high).all(axis=1, keepdims=True), step, -step)
        moved = np.where(region.holds(points + inwards)[:, None], points + inwards, points)
        squares += (network.values(network.model, moved) - values) ** 2
    steepest = np.sort(squares, axis=1)[:, -round(THRESHOLDS.thin * len(points)) :]
    return bool((steepest.sum(axis=1) > squares.sum(axis=1) / 2).any())


def _growth(snapshot: Snapshot, points: np.ndarray, error: np.ndarray) -> float:
    """The factor between the errors at the two ends of time, or 1 if there is no time."""
    axis = snapshot.experiment.problem.box.time
    if axis is None:
        return 1.0
    first, last = np.quantile(points[:, axis], [_EARLY, 1 - _EARLY])
    ends = [
        root_mean_square(error[:, at]) for at in (points[:, axis] <= first, points[:, axis] >= last)
    ]
    return min(max(ends) / max(min(ends), 1e-300), 1e300)
