"""The scale of Fourier features that suits a problem, by the error that its kernel forecasts."""

from typing import NamedTuple

from pinntk.diagnosis.measurements import Measurements
from pinntk.diagnosis.remedies import Remedy
from pinntk.error.thresholds import THRESHOLDS
from pinntk.forecast.flow import modes_removed
from pinntk.forecast.linearisation import MOST_ROWS
from pinntk.networks.network_set import Overrides
from pinntk.study.snapshot import Snapshot
from pinntk.util.deadline import check_deadline
from pinntk.util.progress import track

_CYCLES = (0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 20.0)  # across the domain
_NEAR = 1.5  # the factor within which an error is as good as the best
_GOOD = 0.02  # an error that is good enough whatever the best is
_SCREENED_ROWS = 256  # of each term
_ROWS_PER_MODE = 4  # that a sample needs, to stand for all rows
_SHORT = 100  # steps of gradient descent


class _Candidate(NamedTuple):
    """One scale and its forecast `error`, which is `screened` if a small sample of rows gave it."""

    cycles: float
    overrides: Overrides
    error: float
    screened: bool


def fourier_remedy(run: Measurements, rival: float) -> Remedy | None:
    """Fourier features, if they are good enough or beat both the `rival` error and no change.

    The smallest scale that comes near the best is taken, since larger ones fit noise between the
    points. Scales are screened on a small sample of the rows, and those that decide are forecast
    again on all. A very short budget moves every scale so little that the sample decides alone.
    """
    candidates, screen = list[_Candidate](), True
    for cycles in track(_CYCLES, "Fourier scales"):
        check_deadline()
        candidate = _candidate(run, cycles, screen)
        screen = candidate.screened
        if run.experiment.networks.raises_fourier_scales(candidate.overrides):
            candidates.append(candidate)  # so that no remedy undoes another
        if candidates and _NEAR * candidates[-1].error <= _GOOD:
            break

    def is_provisional(one: _Candidate) -> bool:
        return one.screened and run.equivalent_steps >= _SHORT

    while candidates:
        best = min(candidates, key=lambda one: one.error)
        hoped = best.error / _NEAR if is_provisional(best) else best.error
        good_enough = hoped < THRESHOLDS.concern * run.target
        if not (good_enough or hoped < min(rival, run.error_if_continued)):
            return None
        chosen = next(one for one in candidates if one.error <= max(_NEAR * best.error, _GOOD))
        doubted = next(filter(is_provisional, (chosen, best)), None)
        if doubted is None:
            return Remedy(chosen.overrides, chosen.error)
        candidates[candidates.index(doubted)] = _candidate(run, doubted.cycles, screen=False)
    return None


def _candidate(run: Measurements, cycles: float, screen: bool) -> _Candidate:
    """The forecast for a new network with features of so many `cycles`, and balanced weights."""
    experiment, stated, steps = run.experiment, run.stated_weights, run.equivalent_steps
    overrides = experiment.networks.with_fourier_features(cycles, run.box.bounds)
    screen = screen and max(map(len, experiment.problem.terms)) > 2 * _SCREENED_ROWS
    rows = _SCREENED_ROWS if screen else MOST_ROWS
    fresh = Snapshot.at_start(experiment.replace(overrides), rows).linearisation
    weights = fresh.reweighted(stated).balanced_weights()
    balanced = fresh.reweighted(weights)
    reached = modes_removed(balanced.modes, steps / (float(balanced.modes.rates[0]) or 1))
    if screen and _ROWS_PER_MODE * reached > _SCREENED_ROWS and steps >= _SHORT:
        return _candidate(run, cycles, screen=False)
    if not (experiment.study.training.weights or run.steps.adapts_weights):
        overrides |= {f"terms.{n}.weight": w for n, w in weights.items() if w > 3 * stated[n]}
    return _Candidate(cycles, overrides, run.snapshot.forecast_error(balanced, steps), screen)
