"""The diagnosis, from inside a user's own training loop."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.diagnosis.diagnosing import diagnose
from pinntk.diagnosis.evidence import Evidence
from pinntk.diagnosis.inspection import Inspection
from pinntk.errors import InputError
from pinntk.linalg.matrices import relative_distance
from pinntk.linalg.spectrum import spectrum
from pinntk.networks.model import FLOAT32_NOTE, precision_for
from pinntk.resources import computing, float_type, placed
from pinntk.results.record import plain
from pinntk.studies.loading import Source, load_study
from pinntk.studies.setup import Setup
from pinntk.training.run import BLOW_UP, Checkpoint, Status


class Monitor:
    """Call it with your model now and then. It changes nothing of yours.

    `study` states your loss, and its `[training]` table your optimiser, step size, weighting and
    budget. Drift is measured from the first call, and `records` keeps what each call returned.
    """

    def __init__(self, study: Source, *, precision: str | None = None) -> None:
        self._study, self._precision = load_study(study), precision
        if self._study.training.windows > 1:
            raise InputError("training.windows: a Monitor follows one network, so state one window")
        self._first: Inspection | None = None
        self._losses: dict[int, float] = {}  # by step
        self._notes: list[str] = []
        self.records: list[dict[str, Any]] = []

    def __call__(
        self, model: Any, step: int, unknowns: Mapping[str, float] | None = None
    ) -> dict[str, Any]:
        """`loss`, `drift`, `eigenvalues`, `diagnosis` and `findings`, for `model` at `step`.

        In the diagnosis, `present_error` is that of this model. `estimated_error` and `success`
        are forecast `for_step`, the end of the budget.
        """
        if self._precision is None and self._first is None:
            self._precision = precision_for(model, len(self._study.domain), len(self._study.fields))
            self._notes = [FLOAT32_NOTE] if self._precision else []
        with computing(self._precision):
            self.records.append(plain(self._look(model, int(step), unknowns or {})))
        return self.records[-1]

    def _look(self, model: Any, step: int, unknowns: Mapping[str, float]) -> dict[str, Any]:
        setup = Setup(self._study, own_model=model)
        if self._first:
            vars(setup).update(self._first.setup.without_network())
        given = {name: placed(np.float64(value)) for name, value in unknowns.items()}
        now = Inspection(setup, (setup.model.params, setup.problem.unknowns | given))
        loss, drift, eigenvalues = now.losses(setup.problem.terms), None, None
        status = self._status(step, sum(loss.values()))
        if status == Status.finished:
            self._first = self._first or now
            drift = relative_distance(now.scaled_matrix, self._first.scaled_matrix)
            eigenvalues = spectrum(now.scaled_matrix).eigenvalues
        first, settings = self._first or now, self._study.training
        judged = now if status == Status.finished else first
        objective = judged.setup.start.objective
        if status != Status.failed:
            factors = settings.factors(objective, judged.state)
            objective = dataclasses.replace(objective, factors=factors)
        history = np.array(list(self._losses)), np.array(list(self._losses.values()))
        at = Checkpoint(step, judged.state, objective)
        stages = judged.setup.plan.stages(settings.stated_rate)
        diagnosis, findings, _ = diagnose(
            Evidence(judged.setup, at, first, *history, stages, status)
        )
        return {
            "step": step,
            "precision": float_type().name,
            "status": status.value,
            "loss": loss,
            "drift": drift,
            "eigenvalues": eigenvalues,
            "diagnosis": diagnosis.to_json(),
            "findings": [finding.to_json() for finding in findings],
            "notes": [*self._notes, *setup.problem.held_out.notes],
        }

    def _status(self, step: int, total: float) -> Status:
        """A loop that goes back to an earlier step leaves the later losses behind."""
        earlier = {at: loss for at, loss in self._losses.items() if at < step}
        if not np.isfinite(total) or total > BLOW_UP * next(iter(earlier.values()), np.inf):
            return Status.diverged if self._losses else Status.failed
        self._losses = earlier | {step: total}
        return Status.finished
