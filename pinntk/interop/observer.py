"""Observes a training that the user runs in their own code, one moment after another."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from pinntk.errors import InputError, located, require_known
from pinntk.interop.adam_check import why_not_adam
from pinntk.interop.optax_state import adam_state_of
from pinntk.interop.optimizer_facts import (
    Moments,
    OptimizerFacts,
    stages_as_trained,
    study_as_trained,
)
from pinntk.interop.subject import Subject
from pinntk.interop.weights import switched_off_note, terms_in_use
from pinntk.linalg.matrices import relative_distance
from pinntk.networks.own_type import own_type
from pinntk.problem.problem import Problem
from pinntk.study.experiment import Experiment
from pinntk.study.load import tables_of, validated
from pinntk.study.schema import Study
from pinntk.study.snapshot import History, Snapshot
from pinntk.study.users_run import UsersRun
from pinntk.training.objective import Objective
from pinntk.training.run import BLOW_UP, Checkpoint, Status
from pinntk.util.precision import float_type


class Observer:
    """Turns each moment of a user's training into a `Snapshot`, and keeps what later ones need."""

    def __init__(self, seed: int = 0, engine: str = "auto") -> None:
        self._seed, self._engine = seed, engine
        # By the names of the terms in use: the latest experiment, and the earliest network whose
        # loss was finite.
        self._experiments: dict[tuple[str, ...], Experiment] = {}
        self._earliest: dict[tuple[str, ...], Snapshot] = {}
        self._first: Snapshot | None = None  # with all of the study's terms
        self._latest: Snapshot | None = None
        self._losses: dict[int, float] = {}  # by step
        self._moments: tuple[int, Moments] | None = None  # the latest, with their step

    def observe(self, subject: Subject) -> tuple[Snapshot, dict[str, float]]:
        """The snapshot of this moment, and the loss of each term as the study weights it."""
        require_known("unknowns", subject.unknowns, subject.study.unknowns)
        require_known("weights", subject.weights, subject.study.terms)
        experiment = self._experiment(subject, subject.optimizer, subject.study)
        whole = Snapshot.at_start(experiment)
        loss = whole.network.losses(experiment.problem.terms)
        if subject.check and np.isfinite(sum(loss.values())):
            subject.check(loss)
        status = self._status(subject.step, sum(loss.values()), whole)
        in_use = _without_zero_weights(subject.study, experiment.problem, subject.weights or {})
        if in_use is not subject.study:
            experiment = self._experiment(subject, subject.optimizer, in_use)
        snapshot = self._snapshot(subject, subject.optimizer, experiment, status)
        if status != Status.finished:
            return snapshot, loss
        if reason := self._why_not_adam(subject, snapshot):
            facts = subject.optimizer.unknown(reason)
            experiment = self._experiment(subject, facts, in_use)
            snapshot = self._snapshot(subject, facts, experiment, status)
        self._earliest.setdefault(tuple(in_use.terms), snapshot)
        self._latest = snapshot if in_use is subject.study else whole
        self._first = self._first or self._latest
        return snapshot, loss

    def drift(self) -> float | None:
        """How far K has moved from the first moment to the latest, relative to its first size.

        Both kernels are taken at the first moment's points, so that only the network differs.
        """
        if self._first is None or self._latest is None:
            return None
        start, now = self._first, self._latest
        if not _same_points(start.experiment, now.experiment):
            params, present = now.checkpoint.state
            experiment = start.experiment.about(now.network.model)
            unknowns = {n: present.get(n, value) for n, value in start.checkpoint.state[1].items()}
            objective = Objective.of(now.checkpoint.objective.kernel, experiment.problem.terms)
            at = Checkpoint(now.checkpoint.step, (params, unknowns), objective)
            now = Snapshot(experiment, at, now.stages)
        return relative_distance(now.linearisation.scaled_matrix, start.linearisation.scaled_matrix)

    def _experiment(self, subject: Subject, facts: OptimizerFacts, study: Study) -> Experiment:
        """The subject's model under `study`, which may lack some of its terms."""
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
        names = tuple(study.terms)
        earlier = self._experiments.get(names) or Experiment(study, self._seed, self._engine)
        self._experiments[names] = earlier.replace(
            study=study,
            own_model=subject.model,
            notes=tuple(notes),
            points={n: x for n, x in (subject.points or {}).items() if n not in off},
            unknowns={n: v for n, v in (subject.unknowns or {}).items() if n in study.unknowns},
        )
        return self._experiments[names]

    def _snapshot(
        self, subject: Subject, facts: OptimizerFacts, experiment: Experiment, status: Status
    ) -> Snapshot:
        """The snapshot of a moment. After a divergence, the earliest network stands in for it."""
        study = experiment.study
        earliest = self._earliest.get(tuple(study.terms))
        initial = earliest or next(iter(self._earliest.values()), None)
        stages = experiment.plan.stages(study.training.stated_rate)
        stages = stages_as_trained(stages, study, subject.step, facts)
        start = experiment.start
        if status != Status.finished and initial is not None:
            start = initial.experiment.start
            experiment = initial.experiment.replace(
                {"training": study.training}, own_model=initial.network.model
            )
        objective = start.objective
        if subject.weights:
            stated = {term.name: float(term.weight) for term in objective.terms}
            factors = [(subject.weights.get(n) or w) / w for n, w in stated.items()]
            objective = dataclasses.replace(objective, factors=np.array(factors, float_type()))
        elif status != Status.failed:
            factors = study.training.factors(objective, start.state)
            objective = dataclasses.replace(objective, factors=factors)
        optimizer_state = facts.moments and adam_state_of(facts.moments, start.state)
        at = Checkpoint(subject.step, start.state, objective, optimizer_state)
        history = History(np.array(list(self._losses)), np.array(list(self._losses.values())))
        users_run = UsersRun(own_type(subject.model), unseen=subject.unseen)
        if status == Status.finished:
            users_run = users_run.measured(experiment, start.state)
        initial = initial if earliest or status != Status.finished else None
        return Snapshot(experiment, at, stages, status, history, initial, users_run=users_run)

    def _why_not_adam(self, subject: Subject, snapshot: Snapshot) -> str | None:
        """Why a state that was taken for Adam's cannot be, if its values show that."""
        moments, earlier, at = subject.optimizer.moments, None, snapshot.checkpoint
        if moments is None or moments.means is None:
            return None
        if self._moments is not None:
            step, before = self._moments
            shapes = [[np.shape(a) for a in each.squares] for each in (before, moments)]
            if 0 < at.step - step == moments.steps - before.steps and shapes[0] == shapes[1]:
                earlier = before
        self._moments = at.step, moments
        _, _, stage, taken = snapshot.latest

        def step_sizes(back: np.ndarray) -> np.ndarray:
            return stage.optimizer.step_sizes(np.maximum(taken - back, 0))

        return why_not_adam(moments, earlier, at.objective, at.state, step_sizes)

    def _status(self, step: int, total: float, now: Snapshot) -> Status:
        """Notes the `total` loss at this step, and says whether the run is still sound.

        A loop that goes back to an earlier step leaves the later losses behind.
        """
        earlier = {at: loss for at, loss in self._losses.items() if at < step}
        blown_up = total > BLOW_UP * next(iter(earlier.values()), np.inf)
        # After a model that was nearly exact, an ordinary loss is no divergence.
        if not np.isfinite(total) or (blown_up and not total <= BLOW_UP * now.accuracy.loss_at(0)):
            return Status.diverged if self._losses else Status.failed
        self._losses = earlier | {step: total}
        return Status.finished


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
