"""The scale of Fourier features that suits a problem, by the error that its kernel forecasts."""

from typing import Any, NamedTuple

import numpy as np

from pinntk.diagnosis.evidence import Evidence
from pinntk.diagnosis.rule import Remedy
from pinntk.forecast.flow import removed
from pinntk.forecast.linearisation import MOST_ROWS
from pinntk.study.snapshot import Snapshot
from pinntk.util.deadline import check_deadline
from pinntk.util.progress import track

_CYCLES = (0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 20.0)  # across the domain
_NEAR, _GOOD = 1.5, 0.02  # a factor from the best error, and an error that is near in any case
_SCREENED_ROWS, _ROWS_PER_MODE = 256, 4
_SHORT = 100  # steps of gradient descent


class _Trial(NamedTuple):
    cycles: float
    overrides: dict[str, Any]
    error: float
    screened: bool


def fourier_remedy(evidence: Evidence, rival: float) -> Remedy | None:
    """None unless a scale is good enough, or beats both the `rival` error and no change.

    The smallest scale that comes near the best is taken, since larger ones fit noise between the
    points. A small sample of the rows does for a budget that reaches far fewer modes than that,
    but the scales that decide are tried on the whole one. A very short budget moves every scale so
    little that the small sample decides alone.
    """
    tried, screen = list[_Trial](), True
    for cycles in track(_CYCLES, "Fourier scales"):
        check_deadline()
        trial = _trial(evidence, cycles, screen)
        screen = trial.screened
        if evidence.experiment.networks.raises_fourier_scales(trial.overrides):
            tried.append(trial)  # so that no remedy undoes another
        if tried and _NEAR * tried[-1].error <= _GOOD:
            break
    long = evidence.snapshot.reach >= _SHORT
    while tried:
        best = min(tried, key=lambda one: one.error)
        hoped = best.error / (_NEAR if best.screened and long else 1)
        if not (hoped < evidence.concern or hoped < min(rival, evidence.error_as_is)):
            return None
        chosen = next(one for one in tried if one.error <= max(_NEAR * best.error, _GOOD))
        if not (doubted := [one for one in (chosen, best) if one.screened and long]):
            return Remedy(chosen.overrides, chosen.error)
        tried[tried.index(doubted[0])] = _trial(evidence, doubted[0].cycles, screen=False)
    return None


def _trial(evidence: Evidence, cycles: float, screen: bool) -> _Trial:
    """With the terms balanced."""
    experiment, terms = evidence.experiment, evidence.experiment.problem.terms
    box, stated = experiment.problem.box, {term.name: float(term.weight) for term in terms}
    side = np.exp(np.log(box.high - box.low).mean())
    overrides = experiment.networks.with_fourier_features(cycles, side)
    screen = screen and max(map(len, terms)) > 2 * _SCREENED_ROWS
    frozen = Snapshot.at_start(
        experiment.replace(overrides), _SCREENED_ROWS if screen else MOST_ROWS
    ).linearised
    weights = frozen.balanced(stated)
    modes = frozen.modes(weights)
    reached = removed(modes, evidence.snapshot.reach / (float(modes.rates[0]) or 1))
    if screen and _ROWS_PER_MODE * reached > _SCREENED_ROWS and evidence.snapshot.reach >= _SHORT:
        return _trial(evidence, cycles, screen=False)
    if not experiment.study.training.weights:
        overrides |= {f"terms.{n}.weight": w for n, w in weights.items() if w > 3 * stated[n]}
    return _Trial(
        cycles,
        overrides,
        evidence.now.forecast_error(frozen, modes, evidence.snapshot.reach),
        screen,
    )
