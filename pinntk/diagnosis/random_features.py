"""The remedies for random features. A fit costs about one step, so each is tried, not forecast."""

import math

from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.remedies import Remedy, allowed, enough_points, plain_gauss_newton
from pinntk.networks.network_set import Overrides
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.util.deadline import check_deadline
from pinntk.util.progress import track

_STEPS = 20  # which a nonlinear problem or noisy data need. Any other stalls after the first.
_CYCLES = (0.25, 0.5, 1, 2, 4, 8, 16, 32)  # across the domain, of a typical feature
_WIDTH_ON_A_LINE, _WIDTH = 256, 1024
_GAIN = 3.0  # the factor by which other features must lower the error
_WORSE = 100.0  # the factor by which a held-out loss has risen past the best features


def least_squares_remedy(experiment: Experiment) -> Remedy:
    """The one solve by Gauss–Newton, on other features if the present ones miss the target."""
    solve = allowed(experiment, plain_gauss_newton(experiment, _STEPS))
    if not solve:
        return Remedy(advice="Use Gauss–Newton, on fewer features or points so that it fits.")
    if (fitted := _fitted(experiment, solve)) is None:
        return Remedy(solve)
    assessment = assess(fitted)
    remedy = Remedy(solve, assessment.error if assessment.confirmed else None)
    if assessment.bound < assessment.target:
        return remedy
    return better_features(experiment, assessment.score) or remedy


def better_features(experiment: Experiment, score: float) -> Remedy | None:
    """More sines of a steepness that suits the problem, if they clearly beat this `score`.

    The smoothest whose loss between the points is near the best are taken.
    """
    width = _WIDTH_ON_A_LINE if len(experiment.study.domain) == 1 else _WIDTH
    candidates = list[tuple[float, Overrides, Snapshot]]()
    for cycles in track(_CYCLES, "Random features"):
        check_deadline()
        if not (overrides := experiment.networks.with_random_waves(cycles, width)):
            return None
        overrides |= enough_points(experiment, experiment.replace(overrides).model.size)
        overrides |= plain_gauss_newton(experiment, _STEPS)
        if allowed(experiment, overrides) and (fitted := _fitted(experiment, overrides)):
            loss = sum(fitted.network.held_out_losses.values())
            if math.isfinite(loss):
                candidates.append((loss, overrides, fitted))
            if candidates and loss > _WORSE * min(one[0] for one in candidates):
                break  # steeper ones only fit worse
    if not candidates:
        return None
    least = min(one[0] for one in candidates)
    _, overrides, fitted = next(one for one in candidates if one[0] <= _GAIN**2 * least)
    assessment = assess(fitted)
    if not _GAIN * assessment.score < score:
        return None
    return Remedy(overrides, assessment.error if assessment.confirmed else None)


def _fitted(experiment: Experiment, overrides: Overrides) -> Snapshot | None:
    """The changed experiment's trained network, or None if its run does not finish."""
    changed = experiment.replace(overrides, checkpoints=None)
    run = train(changed)
    return Snapshot.after(changed, run) if run.outcome == "finished" else None
