"""The evidence on a training that pinntk does not run, from its moments in turn."""

import dataclasses
from typing import Any

import numpy as np

from pinntk.bridges.optax_state import memory_of
from pinntk.bridges.subject import Subject
from pinntk.diagnosis.diagnosing import diagnose, verdict_ahead
from pinntk.diagnosis.evidence import Evidence
from pinntk.diagnosis.inspection import Inspection
from pinntk.errors import InputError, suggestion
from pinntk.jobs import report_arrays, standing
from pinntk.jobs.analyse import with_slices
from pinntk.jobs.forecasting import forecast, with_optimizer_spectrum
from pinntk.problems.collocation import trained_at
from pinntk.resources import float_type, placed
from pinntk.results.record import Diagnosis, Finding, Json, Record
from pinntk.studies.examining import described, examine
from pinntk.studies.setup import Setup
from pinntk.training.run import BLOW_UP, Checkpoint, Run, Status


class Follower:
    """`first` is the earliest network whose loss was finite."""

    def __init__(self, **options: Any) -> None:
        self._options = options
        self.first: Inspection | None = None
        self._stated: Setup | None = None
        self._losses: dict[int, float] = {}  # by step

    def look(self, subject: Subject) -> tuple[Evidence, dict[str, float]]:
        """With the loss of each term as the study weights it."""
        setup = self._setup(subject)
        _require_known("unknowns", subject.unknowns, setup.study.unknowns)
        _require_known("weights", subject.weights, setup.study.terms)
        given = {k: placed(np.float64(v)) for k, v in (subject.unknowns or {}).items()}
        if given:
            vars(setup)["problem"] = setup.problem.with_unknowns(given)
            vars(setup).pop("rows", None)
        now = Inspection(setup, setup.start.state)
        loss = now.losses(setup.problem.terms)
        if subject.check and np.isfinite(sum(loss.values())):
            subject.check(loss)
        status = self._status(subject.step, sum(loss.values()))
        self.first = self.first or (now if status == Status.finished else None)
        judged = now if status == Status.finished else self.first or now
        objective, settings = judged.setup.start.objective, setup.study.training
        if subject.weights:
            stated = {term.name: float(term.weight) for term in objective.terms}
            factors = [subject.weights.get(n, w) / w for n, w in stated.items()]
            objective = dataclasses.replace(objective, factors=np.array(factors, float_type()))
        elif status != Status.failed:
            factors = settings.factors(objective, judged.state)
            objective = dataclasses.replace(objective, factors=factors)
        memory = subject.moments and memory_of(subject.moments, judged.state)
        at = Checkpoint(subject.step, judged.state, objective, memory)
        history = np.array(list(self._losses)), np.array(list(self._losses.values()))
        stages = judged.setup.plan.stages(settings.stated_rate)
        if subject.learning_rate:
            present = subject.learning_rate / max(
                stages[0].optimizer.profile.share(np.array(at.step), np), 1e-3
            )
            stages = judged.setup.plan.stages(float(present))
        facts = *history, stages, status
        evidence = Evidence(judged.setup, at, self.first or now, *facts, standing=True)
        vars(evidence)["now"] = judged
        return evidence, loss

    def _setup(self, subject: Subject) -> Setup:
        """What owes nothing to the network or to its points is kept from call to call."""
        if subject.study.training.windows > 1:
            raise InputError("training.windows: one network is followed, so state one window")
        options: dict[str, Any] = self._options | {
            "own_model": subject.model,
            "notes": subject.notes,
        }
        setup = Setup(subject.study, **options)
        if self._stated is None or _problem_of(self._stated) != _problem_of(setup):
            self._stated = dataclasses.replace(setup)
            _ = self._stated.problem.held_out
        vars(setup).update(self._stated.without_network())
        if subject.points:
            vars(setup).update(points=subject.points)
            vars(setup)["problem"] = trained_at(setup.problem, subject.points)
            vars(setup).pop("rows", None)
        return setup

    def _status(self, step: int, total: float) -> Status:
        """A loop that goes back to an earlier step leaves the later losses behind."""
        earlier = {at: loss for at, loss in self._losses.items() if at < step}
        if not np.isfinite(total) or total > BLOW_UP * next(iter(earlier.values()), np.inf):
            return Status.diverged if self._losses else Status.failed
        self._losses = earlier | {step: total}
        return Status.finished


def _problem_of(setup: Setup) -> Any:
    return [value for key, value in setup.study if key not in ("training", "title")]


def _require_known(option: str, given: Any, known: Any) -> None:
    for name in given or ():
        if name not in known:
            raise InputError(f"{option}: the study has no {name!r}{suggestion(name, known)}")


def judged(evidence: Evidence, subject: Subject) -> tuple[Diagnosis, list[Finding], Json]:
    """Of the network as it stands, with the remedies in the user's own terms."""
    diagnosis, findings, arrays = diagnose(evidence)
    if words := subject.worded:
        findings = [f.changed(remedy=words(f.overrides) or f.remedy) for f in findings]
    return diagnosis, findings, arrays


def forecast_of(evidence: Evidence) -> Json | None:
    """For the end of the study's budget, if any of it is left."""
    if evidence.status != Status.finished or not (ahead := evidence.ahead()).left:
        return None
    more = {"for_step": evidence.checkpoint.step + ahead.left, "verdict": verdict_ahead(ahead)}
    return forecast(ahead) | more


def record_of(evidence: Evidence, subject: Subject, ahead: bool) -> Record:
    """The whole result, with a forecast if the optimiser's steps `ahead` are known."""
    setup, at = evidence.setup, evidence.checkpoint
    if evidence.status == Status.failed:
        raise InputError("model: its loss is not finite, so there is nothing to diagnose")
    run = Run(at, evidence.stages)
    run.status = evidence.status
    run.losses = [np.interp(np.arange(at.step + 1), evidence.steps, evidence.history)]
    diagnosis, findings, arrays = judged(evidence, subject)
    kernel, found = described(setup, "diagnose", ["finite"]), examine(setup, ["finite"])
    arrays = arrays | report_arrays.kernel_arrays(setup.problem, found)
    arrays |= report_arrays.mode_arrays(found)
    said = {"diagnosis": diagnosis, "findings": findings, "forecast": None}
    record = standing.brief(evidence, run).adding(arrays, spectra=kernel.spectra, **said)
    record = with_slices(record, evidence)
    if not ahead or evidence.diverged:
        return record
    record = with_optimizer_spectrum(record, evidence, beside=False) if subject.moments else record
    return record.changed(forecast=forecast_of(evidence))
