"""What to try next: a change for each symptom of a trial, and the remedies of its findings."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pinntk.cures import recipe
from pinntk.diagnosis.partitions import PARTITION_STEPS, partitioned
from pinntk.results.record import Json
from pinntk.study.experiment import Experiment
from pinntk.util import limits

LOST = 0.1  # an error from which the network has not found the solution at all
_FAR, _ROUGH = 10.0, 1e-3  # times the target, and an error that one network usually gets under
_VERY_FAR = 1000.0  # times the target, which more steps of the same network seldom gain
_GROWS = 3.0  # the factor between the late and the early error
_WINDOWS, _STEPS_OF_A_WINDOW = 8, 40
_WARM_UP = {"optimizer": "adam", "learning_rate": 3e-3, "decay": 0.1, "steps": 2000, "batch": 256}

WINDOWS = "The error grows with time, so each network gets a shorter time to cover."
PARTITION = "The solution has many scales, so each of its finest waves gets a small network."
SINES = "The solution has no thin front, and sines fit such a one better than tanh."

Overrides = dict[str, Any]


class Move(NamedTuple):
    """A change to try, the `reason` for it, and the error that a kernel may `forecast` for it."""

    overrides: Overrides
    reason: str
    forecast: float | None = None


def _more_detail(experiment: Experiment, outcome: Json) -> Overrides:
    if outcome["score"] <= LOST:
        return {}
    return experiment.networks.with_detail(outcome["waves"], experiment.problem.box.bounds)


def _partition(experiment: Experiment, outcome: Json) -> Overrides:
    found = partitioned(experiment, outcome["scales"])
    if not found:
        return {}
    stage = recipe.newton(experiment, PARTITION_STEPS)
    stage.pop("adaptive", None)  # which would leave some subdomains too few points
    return found | {"training": stage}


def _more_windows(experiment: Experiment, outcome: Json) -> Overrides:
    if experiment.own_model is not None:  # whose user wants one set of weights back
        return {}
    is_lost = outcome["score"] > LOST
    is_far = outcome["score"] > max(_FAR * experiment.study.target, _ROUGH)
    if not (is_lost or (is_far and outcome["growth"] > _GROWS)):
        return {}
    if (windows := experiment.study.training.windows) > 1:
        return {"training.windows": 2 * windows}
    last = list(experiment.study.training.stages)[-1]
    found = {"training.windows": _WINDOWS, f"{last}.steps": _STEPS_OF_A_WINDOW}
    if len(experiment.study.domain) > 1:  # a short time needs less, and on a line all is cheap
        found |= experiment.networks.with_more_width(0.8)
        found |= _points_times(0.6, experiment, experiment.plan.roles.equations)
    return found


def _continuation(experiment: Experiment, outcome: Json) -> Overrides:
    settings = experiment.study.training
    if outcome["score"] <= LOST or settings.then:
        return {}
    stage = recipe.newton(experiment, recipe.STEPS // 2)
    later = [stage | {"continuation": 5.0}, recipe.newton(experiment, recipe.STEPS)]
    return {"training": stage | {"continuation": 25.0, "windows": settings.windows, "then": later}}


def _more_points(experiment: Experiment, outcome: Json) -> Overrides:
    return _points_times(2, experiment, outcome["overfitted"])


def _sines(experiment: Experiment, outcome: Json) -> Overrides:
    is_smooth = not outcome["has_front"] and outcome["score"] <= LOST
    return experiment.networks.with_sines() if is_smooth else {}


def _larger(experiment: Experiment, outcome: Json) -> Overrides:
    wider = experiment.networks.with_more_width(1.4)
    return wider and wider | _points_times(2, experiment, list(experiment.study.terms))


def _warm_up(experiment: Experiment, outcome: Json) -> Overrides:
    settings = experiment.study.training
    if outcome["score"] <= LOST or settings.then:
        return {}
    later = [recipe.newton(experiment, recipe.STEPS)]
    return {"training": _WARM_UP | {"windows": settings.windows, "then": later}}


def _points_times(factor: float, experiment: Experiment, names: Sequence[str]) -> Overrides:
    terms = (term for term in experiment.problem.terms if term.name in names)
    return {
        f"terms.{term.name}.points": min(math.ceil(factor * term.count), limits.POINTS)
        for term in terms
    }


# In the order in which they are tried. Each gives no overrides unless a trial has its symptom.
MOVES: dict[str, Callable[[Experiment, Json], Overrides]] = {
    PARTITION: _partition,
    WINDOWS: _more_windows,
    "The residual is a wave, so the network gets higher frequencies.": _more_detail,
    "The solution was not found, so a smoother problem is solved first.": _continuation,
    SINES: _sines,
    "The loss is far higher between the points, so there are more of them.": _more_points,
    "More steps gain too little, so the network is larger and has more points.": _larger,
    "The solution was not found, so small steps of Adam come first.": _warm_up,
}


def for_symptoms(experiment: Experiment, outcome: Json) -> Iterator[Move]:
    """The moves that suit a finished trial with this `outcome`."""
    for reason, changes in MOVES.items():
        if overrides := changes(experiment, outcome):
            yield Move(overrides, reason)


def before_more_steps(experiment: Experiment, outcome: Json) -> Move | None:
    """The move, if any, that should not wait until more steps of the first network have failed.

    Windows need most of the time, so they cannot come last. They do wait for a network that is
    lost, since it may only be on a plateau. A partition does not, since it has no such plateau.
    """
    suited = {move.reason: move for move in for_symptoms(experiment, outcome)}
    is_very_far = outcome["score"] > _VERY_FAR * experiment.study.target
    if PARTITION in suited and (is_very_far or outcome["score"] > LOST):
        return suited[PARTITION]
    if SINES in suited and is_very_far:
        return suited[SINES]
    return suited.get(WINDOWS) if outcome["score"] <= LOST else None


def remedies(findings: Sequence[Json]) -> list[Move]:
    """The remedies of the findings as moves, with the lowest forecast of the error first."""
    moves = [
        Move(f["overrides"], f"The remedy for {f['kind']}.", f["numbers"].get("forecast"))
        for f in findings
    ]
    return sorted(moves, key=lambda move: 1.0 if move.forecast is None else move.forecast)
