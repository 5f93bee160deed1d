"""Tries remedies out. A trial that raises is a result."""

import dataclasses
import functools
import re
from collections.abc import Sequence

import numpy as np

from pinntk.diagnosis.assessment import assess
from pinntk.error.exact import solution_error
from pinntk.errors import cause_of
from pinntk.networks.model import ignores_seed
from pinntk.results.record import Finding, Json, Trial
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Run
from pinntk.util.progress import track

_STEPS = re.compile(r"training(\.then\.\d+)?\.steps")
_SEEDS = 3
_GAIN = 1.25  # by which a remedy's worst seed must beat the original's best


def outcome(experiment: Experiment, run: Run | None = None, overrides: Json | None = None) -> Trial:
    """How a study's full training ends. `error` needs an exact solution."""
    trial = Trial(
        remedy="none", overrides={}, status="failed", estimated_error=None, error=None, helped=None
    )
    try:
        experiment = experiment.replace(overrides) if overrides else experiment
        run = run or train(experiment)
        if run.outcome != "finished":
            return trial.changed(status=run.outcome)
        end, exact = (
            Snapshot.after(experiment, run),
            experiment.problem.exact(experiment.test_points),
        )
        error = None if exact is None else solution_error(end.network.fields, exact)["relative_l2"]
        return trial.changed(status="finished", estimated_error=assess(end).error, error=error)
    except Exception as failure:  # such as the user's own code, or a lack of memory
        return trial.changed(cause=cause_of(failure))


@dataclasses.dataclass
class _Contender:
    """`trials` has one for each seed that was needed so far."""

    experiment: Experiment
    overrides: Json
    trials: list[Trial] = dataclasses.field(default_factory=list)

    def errors(self, seeds: int) -> list[float]:
        for later in range(len(self.trials), seeds):
            experiment = (
                self.experiment.replace(seed=self.experiment.seed + later)
                if later
                else self.experiment
            )
            self.trials.append(outcome(experiment, overrides=self.overrides))
        return [_badness(trial) for trial in self.trials[:seeds]]

    def beats(self, other: "_Contender", seeds: int) -> bool:
        return _GAIN * max(self.errors(seeds)) < min(other.errors(seeds))

    def summary(self, remedy: str, helped: bool | None) -> Trial:
        found = {"overrides": self.overrides, "by_seed": list(map(_badness, self.trials))}
        return self.trials[0].changed(remedy=remedy, helped=helped, **found)


def try_remedies(
    experiment: Experiment, found: Sequence[Finding], full_run: Run | None
) -> list[Trial]:
    """The original, each remedy, and all together; none gets more steps than the original.

    A remedy gets another seed only while it is ahead.
    """
    # More steps alone cannot be tried at an equal budget.
    remedies = {f.kind: f.overrides for f in found if not all(map(_STEPS.fullmatch, f.overrides))}
    if len(remedies) > 1:
        remedies["combined"] = {k: v for one in reversed(remedies.values()) for k, v in one.items()}
    original, steps = (
        _Contender(experiment, {}, [outcome(experiment, full_run)]),
        experiment.study.training.steps,
    )
    counts, trials = range(1, 2 if ignores_seed(experiment.given_model) else _SEEDS + 1), []
    for name, given in track(list(remedies.items()), "Remedies"):
        tried = _Contender(experiment, within_budget(given, steps))
        helped = all(map(functools.partial(tried.beats, original), counts))
        trials.append(tried.summary(name, helped))
    return [original.summary("none", None), *trials]


def within_budget(overrides: Json, steps: int) -> Json:
    kept = {key: value for key, value in overrides.items() if not _STEPS.fullmatch(key)}
    return kept | {"training.steps": min(steps, overrides.get("training.steps", steps))}


def _badness(trial: Trial) -> float:
    return next((x for x in (trial.error, trial.estimated_error) if x is not None), np.inf)
