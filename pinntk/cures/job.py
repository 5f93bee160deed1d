"""The `cure` job: the search within its time, and the files that it leaves."""

import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pinntk.cures.limit import limit_of
from pinntk.cures.overrides import between
from pinntk.cures.runner import TrialRunner
from pinntk.cures.search import Search
from pinntk.cures.trials import Trial
from pinntk.errors import InputError, cause_of
from pinntk.jobs import analyse
from pinntk.jobs.record import (
    before_training,
    error_of,
    of_network,
    with_forecast,
    with_slices,
    with_training,
)
from pinntk.results.folder import RunFolder
from pinntk.results.record import Json, Record, plain
from pinntk.results.succession import UNFINISHED_CURE
from pinntk.study import digest
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.util.deadline import OutOfTime, until
from pinntk.util.programs.choice import FEW, seldom

# Stores a result, given the changes to its study and whether it is final.
Keep = Callable[[Record, Mapping[str, Any], bool], Record]

_BRIEF = "The kernels' spectra were left out to save time. `analyse` on the cured study gives them."
_REPORT, _SPECTRA = 5.0, 15.0  # seconds
_ROWS_OF_SPECTRA = 2200  # beyond which they take longer, by the cube


def run_cure(
    experiment: Experiment,
    seconds: float,
    began: float,
    folder: RunFolder,
    keep: Keep,
    is_open_ended: bool = False,
) -> Record:
    """Searches for so many `seconds` from `began`, on the monotonic clock, and gives the best run.

    `folder` keeps the checkpoints, and `keep` is given each new best result. A search that
    `is_open_ended` does not stop at the target.
    """
    # A fault in the exact solution should show now, and not after the search.
    experiment.problem.exact(experiment.test_points)
    if not experiment.has_network:
        raise InputError("network: the study has a kernel but no [network], so nothing to cure")
    analyse.warn_of_steps(experiment)
    blind = _without_exact(experiment)
    aim = None if is_open_ended else blind.study.target
    key = "cure-" + digest.digest([digest.of_training(blind), aim, seconds])[0]
    with tempfile.TemporaryDirectory() as scratch:
        checkpoints = folder.checkpoints(key) or Path(scratch)
        runner = TrialRunner(blind.replace(checkpoints=checkpoints), began, seconds / 10)
        record = _searched(experiment, runner, seconds, keep, is_open_ended)
    folder.drop_checkpoints(key)
    return record


def _searched(
    experiment: Experiment, runner: TrialRunner, seconds: float, keep: Keep, is_open_ended: bool
) -> Record:
    end = runner.began + seconds - runner.spent

    def keep_best() -> None:
        if search.best and search.best.outcome["status"] == "finished":
            # A search that goes on replays its trials, and must not be stopped short of its best.
            with until(math.inf):
                record = _with_search(search, experiment, _best_network(search)).adding(
                    notes=[UNFINISHED_CURE]
                )
            keep(record, _overrides(search, search.best), False)

    search = Search(runner, seconds, keep_best, is_open_ended)
    try:
        with contextlib.suppress(OutOfTime), until(end - min(_REPORT, seconds / 10)):
            search.run()
    finally:
        runner.save()
    if not search.best:
        raise InputError(f"minutes: {seconds / 60:g} were too few for a first trial; give more")
    if cause := search.best.outcome.get("cause"):
        raise InputError(f"no trial could be trained, and the first fails with: {cause}")
    record = _best_analysed(search, end - _REPORT)
    limit = None if experiment.own_model is None else limit_of(search, record, end - _REPORT)
    record = _with_search(search, experiment, record, limit)
    return keep(record, _overrides(search, search.best), True)


def _without_exact(experiment: Experiment) -> Experiment:
    """The experiment without its exact solution, unless its own data are made from that."""
    try:
        return experiment.replace({"exact": {}}).checked()
    except InputError:
        return experiment


def _overrides(search: Search, trial: Trial) -> dict[str, Any]:
    return between(search.runner.original.study, trial.experiment.study)


def _best_network(search: Search) -> Record:
    """The record of the best trial's model and its error, which cost next to nothing."""
    assert search.best
    return of_network(search.runner.assessed(search.best.experiment)[1].snapshot)


def _best_analysed(search: Search, end: float) -> Record:
    """The record that `analyse` would give of the best trial, as far as the time allows."""
    assert search.best
    _, assessment = search.runner.assessed(search.best.experiment)
    snapshot = assessment.snapshot
    experiment, record = snapshot.experiment, _best_network(search)
    try:
        with until(end):
            allowed = (end - time.monotonic() - _SPECTRA) / 2
            said, findings, arrays = search.runner.diagnosed(experiment, allowed)
        record = record.adding(arrays, diagnosis=said, findings=findings)
    except Exception as error:  # such as the user's own code at new points
        record = record.adding(notes=[f"The run could not be diagnosed: {cause_of(error)}"])
    record = with_slices(record, snapshot)
    if experiment.own_model is not None:  # whose user has asked for weights, and not for spectra
        return record
    rows = sum(map(len, experiment.problem.terms))
    # The spectra are not worth a longer wait than the search itself was.
    allowed = min(end - time.monotonic(), max(search.runner.seconds, _SPECTRA))
    if allowed < _SPECTRA * max(rows / _ROWS_OF_SPECTRA, 1) ** 3:
        return record.adding(notes=[_BRIEF])
    # The model and its verdict must outlive spectra that fail.
    with contextlib.suppress(OutOfTime, MemoryError, np.linalg.LinAlgError), until(end):
        whole = with_training(before_training(experiment), snapshot)
        kept = {k: v for k, v in record if k in ("diagnosis", "findings", "slices")}
        record = whole.adding(record.arrays | whole.arrays, **kept)
        record = with_forecast(record, snapshot)
    return record if record.spectra else record.adding(notes=[_BRIEF])


def _with_search(
    search: Search, given: Experiment, record: Record, limit: Json | None = None
) -> Record:
    """Adds the trials of the search, and the best one's error against the exact solution."""
    assert search.best
    best, (run, assessment) = search.best, search.runner.assessed(search.best.experiment)
    overrides = _overrides(search, best)
    cured = given.replace(overrides)
    if run.outcome == "finished" and (exact := cured.problem.exact(cured.test_points)) is not None:
        with seldom(FEW):  # as in `analyse`, which then gives the same error to the last digit
            solution = Snapshot(cured, assessment.snapshot.checkpoint, run.stages).network.fields
        exact = cured.reference.signed(exact, solution)
        record = record.changed(error=error_of(solution, exact, cured.study.fields))
        if np.array_equal(cured.test_points, best.experiment.test_points):
            record = record.adding({"solution_exact": exact})
    story = {
        "reached": bool(record.diagnosis and record.diagnosis.success),
        "overrides": overrides,
        "trials": [_trial_record(search, trial) for trial in search.trials],
        "best": search.trials.index(best),
        "target": search.target,
        "seconds": search.runner.seconds,
        "minutes": search.budget / 60,
        "faults": search.faults,
        "limit": limit,
    }
    return record.changed(job="cure", study=cured.study.model_dump(), cure=story)


def _trial_record(search: Search, trial: Trial) -> Json:
    outcome, other = trial.outcome, trial.other_seed or {"seconds": 0}
    before = trial.parent.experiment.study if trial.parent else search.runner.original.study
    return plain(
        {
            "overrides": _overrides(search, trial),
            "reason": trial.reason,
            "seconds": outcome["seconds"] + other["seconds"],
            **{k: outcome.get(k) for k in ("estimated_error", "error_range", "status", "cause")},
            "parent": trial.parent and search.trials.index(trial.parent),
            "changes": between(before, trial.experiment.study),
            "forecast": trial.forecast,
            "helped": trial.helped,
            "other_seed": other.get("estimated_error"),
            "findings": [
                {key: one[key] for key in ("kind", "heading", "evidence")}
                for one in trial.findings or []
            ],
        }
    )
