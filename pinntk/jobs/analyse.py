"""The `analyse` job: both kernels, their spectra, predicted beside real training, and findings."""

import contextlib
import logging
from collections.abc import Callable

from pinntk.diagnosis.causes import mistakes
from pinntk.errors import InputError
from pinntk.jobs import remedy_trials
from pinntk.jobs.record import before_training, with_forecast, with_training, with_verdict
from pinntk.jobs.rehearsal import rehearsing
from pinntk.results.record import Diagnosis, Record
from pinntk.study.experiment import Experiment
from pinntk.study.runs import stops_of, train
from pinntk.study.snapshot import Snapshot
from pinntk.util.programs.choice import FEW, seldom

_log = logging.getLogger(__name__)
_BRIEF = 200  # steps, which are over before a warning could save any time
_UNFINISHED = "This run was saved before it was {}. The same command does the rest."


@seldom(FEW)
def run_analysis(
    experiment: Experiment,
    in_full: bool = True,
    try_remedies: bool = False,
    keep: Callable[[Record], None] = lambda _: None,
    announce: Callable[[Diagnosis], None] = lambda _: None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Record:
    """Examines the initial kernels, trains the network, and diagnoses the run.

    Args:
        experiment: the study, with its network.
        in_full: whether to train the whole budget. If not, a pilot is run and the rest forecast.
        try_remedies: whether to train again under the remedy of each finding.
        keep: gets the record so far before each later piece of work, which then cannot lose it.
        announce: gets the verdict as soon as it is known, before the forecast.
        meanwhile: may be called on a second core during the training, to prepare later work.
    """
    settings = experiment.study.training
    if settings.windows > 1 and not in_full:
        raise InputError(
            "training.windows: each window starts from the trained one before, so a pilot cannot "
            "forecast them; train in full, or state one window"
        )
    warn_of_steps(experiment)
    steps = settings.total if in_full else experiment.plan.pilot_steps
    is_pilot = steps < settings.total
    with rehearsing(experiment, steps) as rehearsal:
        wait_for_training = rehearsal.training()
        with seldom():
            record = before_training(experiment)
        if not experiment.kernels.predictors():  # so the record says why there is nothing to train
            return record
        wait_for_predictions, wait_for_warm_ups = rehearsal.predictions(), rehearsal.warm_ups()
        if steps > _BRIEF:
            _warn_of_mistakes(experiment)

        wait_for_training()
        rehearsal.also(meanwhile)
        run = train(experiment, stops_of(experiment, steps))
        snapshot = Snapshot.after(experiment, run)
        wait_for_predictions()
        record = with_training(record, snapshot, is_pilot)
        keep(record.adding(notes=[_UNFINISHED.format("diagnosed")]))

        record = with_verdict(record, snapshot)
        if record.diagnosis:
            keep(record.adding(notes=[_UNFINISHED.format("forecast")]))
            announce(record.diagnosis)
            wait_for_warm_ups()
            record = with_forecast(record, snapshot, beside=True)
    if try_remedies and record.diagnosis:
        keep(record.adding(notes=[_UNFINISHED.format("tried with its remedies")]))
        trained = None if is_pilot else snapshot
        tried = remedy_trials.try_remedies(experiment, record.findings, trained)
        record = record.changed(remedies=tried)
    return record


def warn_of_steps(experiment: Experiment) -> None:
    """Logs the notes on coefficients that step, so that the user need not wait for the summary."""
    for note in experiment.problem.layer_notes:
        _log.warning("Before training: %s", note)


def _warn_of_mistakes(experiment: Experiment) -> None:
    """Logs the findings that need no training, so that the user can stop a hopeless run."""
    with contextlib.suppress(Exception):  # the diagnosis meets the same failure, and notes it
        for finding in mistakes(experiment):
            _log.warning("Before training, %s: %s", finding.kind, finding.evidence)
