"""Tries remedies out."""

from collections.abc import Sequence

import numpy as np

from pinntk.diagnosis.inspection import Inspection, solution_error
from pinntk.progress import track
from pinntk.results.record import Finding, Trial
from pinntk.studies.running import train
from pinntk.studies.setup import Setup
from pinntk.training.run import Run


def outcome(setup: Setup, run: Run | None = None) -> Trial:
    """How a study's full training ends. `error` needs an exact solution."""
    run, estimate, error = run or train(setup), None, None
    if run.status == "finished":
        end, exact = Inspection(setup, run.last.state), setup.problem.exact(setup.test_points)
        error = None if exact is None else solution_error(end.fields, exact)["relative_l2"]
        estimate = end.estimated_error()
    found = {"status": run.status.value, "estimated_error": estimate, "error": error}
    return Trial(remedy="none", overrides={}, **found, helped=None)


def try_remedies(setup: Setup, found: Sequence[Finding], full_run: Run | None) -> list[Trial]:
    """The original, each remedy, and all together; none gets more steps than the original."""
    # More steps alone cannot be tried at an equal budget.
    remedies = {f.kind: f.overrides for f in found if set(f.overrides) - {"training.steps"}}
    if len(remedies) > 1:
        remedies["combined"] = {k: v for one in reversed(remedies.values()) for k, v in one.items()}
    trials, steps = [outcome(setup, full_run)], setup.study.training.steps
    for name, given in track(list(remedies.items()), "Remedies"):
        overrides = given | {"training.steps": min(steps, given.get("training.steps", steps))}
        tried = outcome(setup.changed(overrides))
        helped = _badness(tried) < _badness(trials[0])
        trials.append(tried.changed(remedy=name, overrides=overrides, helped=helped))
    return trials


def _badness(trial: Trial) -> float:
    return next((x for x in (trial.error, trial.estimated_error) if x is not None), np.inf)
