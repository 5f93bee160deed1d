"""The `cure` job: the search within its time, and the files that it leaves."""

import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pinntk.cures import overrides as changes
from pinntk.cures.search import Search, Trial
from pinntk.cures.trial import Bench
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

# Stores a result, given the changes to its study and whether it is final.
Keep = Callable[[Record, Mapping[str, Any], bool], Record]

_BRIEF = "There was no time left for the kernels' spectra. `analyse` on the cured study gives them."
_REPORT, _SPECTRA = 10.0, 15.0  # seconds


def run_cure(
    experiment: Experiment, seconds: float, began: float, folder: RunFolder, keep: Keep
) -> Record:
    """The time runs from `began`, on the monotonic clock. `folder` keeps the checkpoints."""
    experiment.problem.exact(
        experiment.test_points
    )  # so that a fault in it shows before the search
    if not experiment.has_network:
        raise InputError("network: the study has a kernel but no [network], so nothing to cure")
    analyse.warn_of_steps(experiment)
    blind = _without_exact(experiment)
    key = "cure-" + digest.digest([digest.of_training(blind), blind.study.target, seconds])[0]
    with tempfile.TemporaryDirectory() as scratch:
        checkpoints = folder.checkpoints(key) or Path(scratch)
        bench = Bench(blind.replace(checkpoints=checkpoints), began, seconds / 10)
        record = _searched(experiment, bench, seconds, keep)
    folder.drop_checkpoints(key)
    return record


def _searched(experiment: Experiment, bench: Bench, seconds: float, keep: Keep) -> Record:
    end = bench.began + seconds - bench.spent

    def keep_best() -> None:
        if search.best and search.best.outcome["status"] == "finished":
            # A search that goes on replays its trials, and must not be stopped short of its best.
            with until(math.inf):
                record = _told(search, experiment, _brief(search)).adding(notes=[UNFINISHED_CURE])
            keep(record, _overrides(search, search.best), False)

    search = Search(bench, seconds, keep_best)
    try:
        with contextlib.suppress(OutOfTime), until(end - search.reserve * 0.8):
            search.run()
    finally:
        bench.save()
    if not search.best:
        raise InputError(f"minutes: {seconds / 60:g} were too few for a first trial; give more")
    if cause := search.best.outcome.get("cause"):
        raise InputError(f"no trial could be trained, and the study as it is fails with: {cause}")
    record = _told(search, experiment, _whole(search, end - _REPORT))
    return keep(record, _overrides(search, search.best), True)


def _without_exact(experiment: Experiment) -> Experiment:
    """Formulas that make the problem's own data from `exact(...)` keep what they need."""
    try:
        return experiment.replace({"exact": {}}).checked()
    except InputError:
        return experiment


def _overrides(search: Search, trial: Trial) -> dict[str, Any]:
    return changes.between(search.bench.original.study, trial.experiment.study)


def _brief(search: Search) -> Record:
    """The trained model and its error, which cost next to nothing."""
    assert search.best
    return of_network(search.bench.assessed(search.best.experiment)[1].snapshot)


def _whole(search: Search, end: float) -> Record:
    """What `analyse` gives, as far as the time allows."""
    assert search.best
    _, assessment = search.bench.assessed(search.best.experiment)
    snapshot = assessment.snapshot
    experiment, record = snapshot.experiment, _brief(search)
    try:
        said, findings, arrays = search.bench.diagnosed(
            experiment, (end - time.monotonic() - _SPECTRA) / 2
        )
        record = record.adding(arrays, diagnosis=said, findings=findings)
    except Exception as error:  # such as the user's own code at new points
        record = record.adding(notes=[f"The run could not be diagnosed: {cause_of(error)}"])
    record = with_slices(record, snapshot)
    if end - time.monotonic() < _SPECTRA:
        return record.adding(notes=[_BRIEF])
    with contextlib.suppress(OutOfTime), until(end):
        whole = with_training(before_training(experiment), snapshot)
        kept = {k: v for k, v in record if k in ("diagnosis", "findings", "slices")}
        record = whole.adding(record.arrays | whole.arrays, **kept)
        record = with_forecast(record, snapshot)
    return record if record.spectra else record.adding(notes=[_BRIEF])


def _told(search: Search, given: Experiment, record: Record) -> Record:
    """With the story of the search, and with the score that the exact solution gives its end."""
    assert search.best
    best, (run, assessment) = search.best, search.bench.assessed(search.best.experiment)
    overrides = _overrides(search, best)
    cured = given.replace(overrides)
    if run.outcome == "finished" and (exact := cured.problem.exact(cured.test_points)) is not None:
        solution = Snapshot(cured, assessment.snapshot.checkpoint, run.stages).network.fields
        record = record.changed(error=error_of(solution, exact, cured.study.fields))
        if np.array_equal(cured.test_points, best.experiment.test_points):
            record = record.adding({"solution_exact": exact})
    story = {
        "reached": search.reached and bool(record.diagnosis and record.diagnosis.success),
        "overrides": overrides,
        "trials": [_entry(search, trial) for trial in search.trials],
        "best": search.trials.index(best),
        "target": search.target,
        "seconds": search.bench.seconds,
        "minutes": search.budget / 60,
        "faults": search.faults,
    }
    return record.changed(job="cure", study=cured.study.model_dump(), cure=story)


def _entry(search: Search, trial: Trial) -> Json:
    outcome, other = trial.outcome, trial.other_seed or {"seconds": 0}
    before = trial.parent.experiment.study if trial.parent else search.bench.original.study
    return plain(
        {
            "overrides": _overrides(search, trial),
            "reason": trial.reason,
            "seconds": outcome["seconds"] + other["seconds"],
            **{k: outcome.get(k) for k in ("estimated_error", "error_range", "status", "cause")},
            "parent": trial.parent and search.trials.index(trial.parent),
            "changes": changes.between(before, trial.experiment.study),
            "forecast": trial.forecast,
            "helped": trial.helped,
            "other_seed": other.get("estimated_error"),
            "findings": [
                {key: one[key] for key in ("kind", "picture", "evidence")}
                for one in trial.findings or []
            ],
        }
    )
