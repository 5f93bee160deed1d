"""`analyse --try-remedies`: trains each remedy, and compares it with the original."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from pinntk.diagnosis.assessment import assess
from pinntk.error.exact import solution_error
from pinntk.errors import cause_of
from pinntk.jobs.trial import comparable, has_helped, with_other_seed
from pinntk.results.record import Finding, Json, Trial
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.util.progress import track

_STEPS = re.compile(r"training(\.then\.\d+)?\.steps")


class Outcome(NamedTuple):
    """How one training ended. `error` is against the exact solution, which decides nothing."""

    status: str
    score: float = math.inf
    estimated_error: float | None = None
    error: float | None = None
    cause: str | None = None


def try_remedies(
    experiment: Experiment, findings: Sequence[Finding], trained: Snapshot | None
) -> list[Trial]:
    """The trials of the original, of each remedy, and of all remedies together.

    None gets more steps than the original, which is trained again unless it is given as `trained`.
    """
    remedies = {}
    for finding in findings:
        if not all(map(_STEPS.fullmatch, finding.overrides)):  # more steps alone are no fair trial
            remedies[finding.kind] = finding.overrides
    if len(remedies) > 1:  # where two disagree, the earlier finding wins
        remedies["combined"] = {k: v for one in reversed(remedies.values()) for k, v in one.items()}
    original = outcome(experiment, {}, trained)
    trials = [_record("none", {}, [original], None)]
    for name, overrides in track(list(remedies.items()), "Remedies"):
        overrides = _within_budget(overrides, experiment.study.training.steps)
        trials.append(_trial(experiment, name, overrides, original.score))
    return trials


def _trial(experiment: Experiment, name: str, overrides: Json, rival: float) -> Trial:
    outcomes = [outcome(experiment, overrides)]

    def other_seed() -> float | None:
        if (twin := with_other_seed(experiment)) is None:
            return None
        outcomes.append(outcome(twin, overrides))
        return outcomes[-1].score

    helped = has_helped(outcomes[0].score, rival, other_seed)
    return _record(name, overrides, outcomes, helped)


def outcome(experiment: Experiment, overrides: Json, trained: Snapshot | None = None) -> Outcome:
    """Trains the experiment with these overrides, and assesses it. An exception is an outcome."""
    try:
        experiment = experiment.replace(overrides) if overrides else experiment
        snapshot = trained or Snapshot.after(experiment, train(experiment))
        assessment = assess(snapshot)
        if assessment.is_broken:
            return Outcome(snapshot.status.value)
        exact, error = experiment.problem.exact(experiment.test_points), None
        if exact is not None:
            ours = snapshot.network.fields
            error = solution_error(ours, experiment.reference.signed(exact, ours))["relative_l2"]
        return Outcome("finished", comparable(assessment.score), assessment.error, error)
    except Exception as failure:  # such as the user's own code, or a lack of memory
        return Outcome("failed", cause=cause_of(failure))


def _record(name: str, overrides: Json, outcomes: list[Outcome], helped: bool | None) -> Trial:
    first = outcomes[0]
    return Trial(
        remedy=name,
        overrides=overrides,
        status=first.status,
        estimated_error=first.estimated_error,
        error=first.error,
        helped=helped,
        by_seed=[one.estimated_error if one.error is None else one.error for one in outcomes],
        cause=first.cause,
    )


def _within_budget(overrides: Json, steps: int) -> Json:
    """A remedy's overrides, with no more steps than the original has."""
    kept = {key: value for key, value in overrides.items() if not _STEPS.fullmatch(key)}
    return kept | {"training.steps": min(steps, overrides.get("training.steps", steps))}
