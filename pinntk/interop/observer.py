"""The evidence on a training that pinntk does not run, from its moments in turn."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pinntk.diagnosis.evidence import Evidence
from pinntk.diagnosis.findings import diagnose, verdict_ahead
from pinntk.errors import InputError, located, suggestion
from pinntk.interop.adam_check import why_not_adam
from pinntk.interop.advice import Progress, dialect_for
from pinntk.interop.optax_state import memory_of
from pinntk.interop.optimizer_facts import (
    Moments,
    OptimizerFacts,
    PresentStage,
    stages_as_trained,
    study_as_trained,
)
from pinntk.interop.subject import Subject
from pinntk.interop.weights import switched_off_note, terms_in_use
from pinntk.jobs import figure_data, standing
from pinntk.jobs.analyse import with_slices
from pinntk.jobs.forecasting import forecast, with_optimizer_spectrum
from pinntk.linalg.matrices import relative_distance
from pinntk.networks.own_type import own_type
from pinntk.problem.own_points import trained_at
from pinntk.problem.problem import Problem
from pinntk.results.record import Diagnosis, Finding, Json, Record
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import described, examine
from pinntk.study.load import load_study, tables_of, validated
from pinntk.study.schema import Study
from pinntk.study.snapshot import Inspection
from pinntk.training.objective import residuals
from pinntk.training.run import BLOW_UP, Checkpoint, Run, Status
from pinntk.util.devices import placed
from pinntk.util.precision import computing, float_type

_ADAM_ASSUMED = (
    "The state does not hold Adam's constants, which are taken to be Optax's defaults. To have "
    "them checked, state your transformation as training.optimizer."
)


class Follower:
    """Turns each moment of one training into `Evidence`, and keeps what the later ones need."""

    def __init__(self, **options: Any) -> None:
        self._options = options
        # By the names of the terms in use: the problem without a network, and the earliest
        # network whose loss was finite.
        self._stated: dict[tuple[str, ...], Experiment] = {}
        self._earliest: dict[tuple[str, ...], Inspection] = {}
        self._first: tuple[Subject, Inspection] | None = None  # with all of the study's terms
        self._latest: tuple[Subject, Inspection] | None = None
        self._losses: dict[int, float] = {}  # by step
        self._moments: tuple[int, Moments] | None = None  # the latest, with their step

    def look(self, subject: Subject) -> tuple[Evidence, dict[str, float]]:
        """The evidence at this moment, and the loss of each term as the study weights it."""
        _require_known("unknowns", subject.unknowns, subject.study.unknowns)
        _require_known("weights", subject.weights, subject.study.terms)
        whole = self._inspection(subject, subject.optimizer, subject.study)
        loss = whole.losses(whole.experiment.problem.terms)
        if subject.check and np.isfinite(sum(loss.values())):
            subject.check(loss)
        status = self._status(subject.step, sum(loss.values()), whole)
        in_use = _without_zero_weights(
            subject.study, whole.experiment.problem, subject.weights or {}
        )
        now = whole
        if in_use is not subject.study:
            now = self._inspection(subject, subject.optimizer, in_use)
        evidence = self._evidence(subject, subject.optimizer, now, status)
        if status != Status.finished:
            return evidence, loss
        self._latest = subject, whole
        self._first = self._first or self._latest
        if reason := self._why_not_adam(subject, evidence):
            facts = subject.optimizer.unknown(reason)
            now = self._inspection(subject, facts, in_use)
            evidence = self._evidence(subject, facts, now, status)
        return evidence, loss

    def drift(self) -> float | None:
        """How far K has moved from the first moment to the latest, relative to its first size.

        Both kernels are taken at the first moment's points, so that only the network differs.
        """
        if self._first is None or self._latest is None:
            return None
        (first, start), (subject, now) = self._first, self._latest
        if not _same_points(start.experiment, now.experiment):
            experiment = start.experiment
            if first.study_about is not None:
                experiment = Experiment(first.study_about(subject.model), own_model=subject.model)
            unknowns = {n: now.state[1].get(n, value) for n, value in start.state[1].items()}
            now = Inspection(experiment, (now.state[0], unknowns), now.experiment.finite_kernel)
        return relative_distance(now.scaled_matrix, start.scaled_matrix)

    def _inspection(self, subject: Subject, facts: OptimizerFacts, study: Study) -> Inspection:
        """The subject's model under `study`, which may lack some of its terms.

        What owes nothing to the network or to its points is kept from call to call.
        """
        if study.training.windows > 1:
            raise InputError("training.windows: one network is followed, so state one window")
        notes = list(subject.notes)
        if off := [name for name in subject.study.terms if name not in study.terms]:
            notes.append(switched_off_note(off))
        study, reason = study_as_trained(study, subject.step, facts), facts.no_forecast
        if any(table.method.forecast_by is None for table in study.training.stages.values()):
            reason = reason or "its preconditioner is not known"
        if reason:
            notes.append(f"Your optimiser's steps are not forecast, since {reason}.")
        experiment = Experiment(study, own_model=subject.model, notes=tuple(notes), **self._options)
        names = tuple(study.terms)
        if names not in self._stated or _problem_of(self._stated[names]) != _problem_of(experiment):
            self._stated[names] = dataclasses.replace(experiment)
            _ = self._stated[names].problem.held_out
        vars(experiment).update(self._stated[names].without_network())
        if points := {n: x for n, x in (subject.points or {}).items() if n not in off}:
            vars(experiment).update(points=points)
            vars(experiment)["problem"] = trained_at(experiment.problem, points)
            vars(experiment).pop("rows", None)
        values = (subject.unknowns or {}).items()
        if unknowns := {n: placed(np.float64(v)) for n, v in values if n in study.unknowns}:
            vars(experiment)["problem"] = experiment.problem.with_unknowns(unknowns)
            vars(experiment).pop("rows", None)
        return Inspection(experiment, experiment.start.state)

    def _evidence(
        self, subject: Subject, facts: OptimizerFacts, now: Inspection, status: Status
    ) -> Evidence:
        """After a divergence the earliest network is judged, with the present optimiser."""
        names, study = tuple(now.experiment.study.terms), now.experiment.study
        if status == Status.finished:
            self._earliest.setdefault(names, now)
        first = self._earliest.get(names) or next(iter(self._earliest.values()), now)
        judged = now if status == Status.finished else first
        objective, settings = judged.experiment.start.objective, study.training
        if subject.weights:
            stated = {term.name: float(term.weight) for term in objective.terms}
            factors = [(subject.weights.get(n) or w) / w for n, w in stated.items()]
            objective = dataclasses.replace(objective, factors=np.array(factors, float_type()))
        elif status != Status.failed:
            factors = settings.factors(objective, judged.state)
            objective = dataclasses.replace(objective, factors=factors)
        memory = facts.moments and memory_of(facts.moments, judged.state)
        at = Checkpoint(subject.step, judged.state, objective, memory)
        stages = stages_as_trained(
            now.experiment.plan.stages(settings.stated_rate), study, subject.step, facts
        )
        steps, losses = np.array(list(self._losses)), np.array(list(self._losses.values()))
        kind = own_type(subject.model)
        in_float32 = kind == np.float32 and status == Status.finished
        experiment = judged.experiment
        if judged is not now:
            experiment = dataclasses.replace(experiment, study=_trained_as(experiment.study, study))
            vars(experiment).update(
                judged.experiment.without_network(), model=judged.experiment.model
            )
        evidence = Evidence(
            experiment,
            at,
            first,
            steps,
            losses,
            stages,
            status,
            standing=True,
            own_type=kind,
            round_off=_round_off_in_float32(now) if in_float32 else 0.0,
        )
        vars(evidence)["now"] = judged
        return evidence

    def _why_not_adam(self, subject: Subject, evidence: Evidence) -> str | None:
        """Why a state that was taken for Adam's cannot be, if its values show that."""
        moments, earlier, at = subject.optimizer.moments, None, evidence.checkpoint
        if moments is None or moments.means is None:
            return None
        if self._moments is not None:
            step, before = self._moments
            shapes = [[np.shape(a) for a in each.squares] for each in (before, moments)]
            if 0 < at.step - step == moments.steps - before.steps and shapes[0] == shapes[1]:
                earlier = before
        self._moments = at.step, moments
        _, _, stage, taken = evidence.latest

        def step_sizes(back: np.ndarray) -> np.ndarray:
            return stage.optimizer.step_sizes(np.maximum(taken - back, 0))

        return why_not_adam(moments, earlier, at.objective, at.state, step_sizes)

    def _status(self, step: int, total: float, now: Inspection) -> Status:
        """A loop that goes back to an earlier step leaves the later losses behind."""
        earlier = {at: loss for at, loss in self._losses.items() if at < step}
        blown_up = total > BLOW_UP * next(iter(earlier.values()), np.inf)
        # After a model that was nearly exact, an ordinary loss is no divergence.
        if not np.isfinite(total) or (blown_up and not total <= BLOW_UP * now.loss_at(0)):
            return Status.diverged if self._losses else Status.failed
        self._losses = earlier | {step: total}
        return Status.finished


def _trained_as(study: Study, other: Study) -> Study:
    """`study`, with the `[training]` table of `other`."""
    return load_study(study, {"training": other.training})


def _without_zero_weights(study: Study, problem: Problem, weights: Mapping[str, float]) -> Study:
    """The study without the terms that these weights switch off, or itself if there are none.

    An unknown that only such terms use is left out with them.
    """
    with located("weights"):
        names = terms_in_use(dict.fromkeys(study.terms, 1.0) | dict(weights))
    if len(names) == len(study.terms):
        return study
    tables, folder = tables_of(study, None)
    tables["terms"] = {name: tables["terms"][name] for name in names}
    statements = [problem.statements[name] for name in names]
    if not any(callable(statement.residuals) for statement in statements):
        used = frozenset().union(*(statement.symbols for statement in statements))
        symbols = problem.scope.unknowns
        unused = {name for name in study.unknowns if symbols[name] not in used}
        tables["unknowns"] = {n: v for n, v in study.unknowns.items() if n not in unused}
        # Other formulas may still name them.
        tables["define"] = {n: study.unknowns[n] for n in unused} | tables.get("define", {})
    return validated(tables, folder)


def _same_points(first: Experiment, second: Experiment) -> bool:
    if list(first.study.terms) != list(second.study.terms):
        return False
    pairs = zip(first.problem.terms, second.problem.terms, strict=True)
    return all(np.array_equal(one.points, other.points) for one, other in pairs)


def _round_off_in_float32(now: Inspection) -> float:
    """The relative change of the solution when the points and the model are in float32."""

    def narrowed(leaf: Any) -> Any:
        is_float = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        return np.asarray(leaf, np.float32) if is_float else leaf

    model, term, state = jax.tree.map(
        narrowed, (now.model, now.experiment.solution_term, now.state)
    )
    with computing("float32"):
        rounded = np.asarray(residuals(model, [term], state)[0], np.float64)
    return relative_distance(rounded, now.solution) if now.solution.any() else 0.0


def _problem_of(experiment: Experiment) -> Any:
    return [value for key, value in experiment.study if key not in ("training", "title")]


def _require_known(option: str, given: Any, known: Any) -> None:
    for name in given or ():
        if name not in known:
            raise InputError(f"{option}: the study has no {name!r}{suggestion(name, known)}")


def judged(evidence: Evidence, subject: Subject) -> tuple[Diagnosis, list[Finding], Json]:
    """The diagnosis of the network as it stands, with the remedies in the user's own terms."""
    diagnosis, findings, arrays = diagnose(evidence)
    dialect = subject.dialect or dialect_for(subject.model)
    if dialect is None:
        return diagnosis, findings, arrays
    stage = PresentStage.of(evidence.experiment.study, subject.step)
    progress = Progress(stage.table, subject.step - stage.start, subject.optimizer.scheduled)
    findings = [one.changed(remedy=dialect.remedy(one, progress)) for one in findings]
    return diagnosis, findings, arrays


def forecast_of(evidence: Evidence, subject: Subject) -> Json | None:
    """The forecast for the end of the study's budget, if steps are left and can be forecast."""
    if evidence.status != Status.finished or subject.optimizer.no_forecast:
        return None
    ahead = evidence.ahead()
    if not ahead.left:
        return None
    found, moments = forecast(ahead), subject.optimizer.moments
    if moments is not None and moments.means is not None:
        found["assumptions"].append(_ADAM_ASSUMED)
    more = {"for_step": evidence.checkpoint.step + ahead.left, "verdict": verdict_ahead(ahead)}
    return found | more


def record_of(evidence: Evidence, subject: Subject, ahead: bool) -> Record:
    """The whole result, with a forecast if the optimiser's steps `ahead` are known."""
    experiment, at = evidence.experiment, evidence.checkpoint
    diagnosis, findings, arrays = judged(evidence, subject)
    if evidence.status == Status.failed:
        causes = "".join(f" {finding.evidence} {finding.remedy}" for finding in findings)
        raise InputError(f"model: its loss is not finite, so there is nothing to diagnose.{causes}")
    run = Run(at, evidence.stages)
    run.status, run.losses = evidence.status, [evidence.history]
    kernel, found = described(experiment, "diagnose", ["finite"]), examine(experiment, ["finite"])
    arrays = arrays | figure_data.kernel_arrays(experiment.problem, found)
    arrays |= figure_data.mode_arrays(found) | {"loss_steps": evidence.steps}
    said = {"diagnosis": diagnosis, "findings": findings, "forecast": None}
    record = standing.brief(evidence, run).adding(arrays, spectra=kernel.spectra, **said)
    assert record.training is not None
    record = record.changed(training=record.training.changed(stopped_at=at.step))
    record = with_slices(record, evidence)
    if not ahead or evidence.diverged:
        return record
    if at.optimizer_state is not None:
        record = with_optimizer_spectrum(record, evidence, beside=False)
    return record.changed(forecast=forecast_of(evidence, subject))
