"""The diagnosis, from inside a user's own training loop."""

import dataclasses
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.api.outputs import result_of
from pinntk.api.result import Result
from pinntk.errors import InputError
from pinntk.interop.observer import Observer
from pinntk.interop.optax_state import with_state
from pinntk.interop.optimizer_facts import OptimizerFacts
from pinntk.interop.residuals import Residuals
from pinntk.interop.subject import Subject
from pinntk.jobs.arguments import READS_ITS_UNKNOWNS, found_unknowns, refuse, with_unseen_unknowns
from pinntk.jobs.diagnose import forecast_of, judged, run_diagnosis
from pinntk.linalg.spectrum import eigenvalues
from pinntk.networks.adapters import notes_on
from pinntk.networks.model import FLOAT32_NOTE, precision_for
from pinntk.results.record import Finding, Json, plain
from pinntk.study.load import Source, load_study
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing, float_type

_SAME_POINTS, _OTHER_POINTS = 1.5, 10.0  # factors by which the user's loss may differ from ours
_VERDICTS = {"success": 1.0, "unknown": 0.5, "failure": 0.0}


class _Watcher:
    """What both monitors share. `records` keeps what was found at each call."""

    def __init__(self, precision: str | None) -> None:
        self._precision, self._observer = precision, Observer()
        self._last: tuple[Snapshot, Subject, list[Finding]] | None = None
        self.records: list[dict[str, Any]] = []

    def report(self, out: str | os.PathLike[str] | None = None) -> Result:
        """The whole result for the latest call, which is saved in `out` if that is given."""
        if self._last is None:
            raise InputError("the monitor has not been called yet, so it has nothing to report")
        snapshot, subject, first = self._last
        with computing(self._precision):
            record = run_diagnosis(snapshot, subject, ahead=True)
        record = record.changed(findings=[*first, *record.findings])
        result = result_of(record, snapshot.experiment, subject)
        if out is not None:
            result.save(out)
        return result

    def _look(
        self, subject: Subject, theirs: float | None = None, same_points: bool = False
    ) -> dict[str, Any]:
        """Diagnoses one moment of the training. `theirs` is the user's own loss, if given.

        That is compared more closely if the subject has the `same_points` as the user's loop.
        """
        snapshot, loss = self._observer.observe(subject)
        diagnosis, findings, _ = judged(snapshot, subject)
        sound = snapshot.status == "finished"
        other = _other_loss(snapshot, loss, theirs, same_points) if sound else []
        self._last, drift, values = (snapshot, subject, other), None, None
        if sound:
            drift = self._observer.drift()
            values = eigenvalues(snapshot.linearisation.scaled_matrix)
        record = {
            "step": subject.step,
            "precision": float_type().name,
            "status": snapshot.status.value,
            "loss": loss,
            "drift": drift,
            "eigenvalues": values,
            "diagnosis": diagnosis.to_json(),
            "forecast": forecast_of(snapshot, subject),
            "findings": [finding.to_json() for finding in [*other, *findings]],
            "notes": [*snapshot.experiment.notes, *snapshot.experiment.problem.held_out.notes],
        }
        self.records.append(plain(record))
        self.records[-1]["scalars"] = _scalars(self.records[-1])
        return self.records[-1]


class Monitor(_Watcher):
    """Diagnoses a model from inside your own training loop. It changes nothing of yours.

    Call it with your model now and then. The kernel's drift is measured from the first call, at
    that call's points.

    Args:
        study: a study that states your loss, or `Residuals`. Its `[training]` table states your
            optimiser, schedule and budget.
        precision: "float64" or "float32". By default it is float64, unless your model is float32.

    Example:
        >>> study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 4}}}
        >>> monitor = pinntk.Monitor(study)
        >>> monitor(((lambda slope, x: slope * x), 0.99), step=1000)["diagnosis"]["verdict"]
        'success'
    """

    def __init__(self, study: Source | Residuals, *, precision: str | None = None) -> None:
        super().__init__(precision)
        self._study = study if isinstance(study, Residuals) else load_study(study)
        self._notes: tuple[str, ...] = ()
        if not isinstance(self._study, Residuals) and self._study.training.windows > 1:
            raise InputError("training.windows: a Monitor follows one network, so state one window")

    def __call__(
        self,
        model: Any,
        step: int,
        unknowns: Mapping[str, float] | None = None,
        *,
        points: Mapping[str, Any] | None = None,
        weights: Mapping[str, float] | None = None,
        learning_rate: float | None = None,
        optimizer_state: Any = None,
        loss: float | None = None,
    ) -> dict[str, Any]:
        """Diagnoses `model` as it stands, and forecasts the end of the budget.

        Args:
            model: your model, in any form that `as_model` takes.
            step: the number of steps that it has been trained for.
            unknowns: the present values of the study's unknowns.
            points: the collocation points of this step, by term.
            weights: the weights of this step, by term.
            learning_rate: the size of this step.
            optimizer_state: your Optax state, or your `torch.optim` optimiser or its scheduler.
            loss: your own loss for this model, which is checked against the study's.

        Returns:
            A dict with the `diagnosis`, the `findings` and the `forecast`. Its `scalars` has the
            numbers as a flat dict, for a logger.
        """
        study = self._study
        if self._precision is None and not self.records:
            self._precision = precision_for(model, len(study.domain), len(study.fields))
            self._notes = (FLOAT32_NOTE,) if self._precision else notes_on(model)
        rate = None if learning_rate is None else float(learning_rate)
        if rate is not None and not 0 <= rate < math.inf:
            raise InputError(f"learning_rate: it must be finite and at least 0, not {rate}")
        with computing(self._precision):
            if isinstance(study, Residuals):
                refuse(READS_ITS_UNKNOWNS, unknowns=unknowns)
                subject = study._subject(model, points)
                unknowns = subject.unknowns
            else:
                subject = Subject(study, model, points=points)
                unknowns = found_unknowns(study, model, unknowns, {})
            subject = dataclasses.replace(
                subject,
                step=int(step),
                weights={name: float(weight) for name, weight in (weights or {}).items()},
                unknowns=unknowns,
                optimizer=OptimizerFacts(learning_rate=rate),
                notes=(*self._notes, *subject.notes),
            )
            if step > 0:  # so that the unknowns have left their starting values
                subject = with_unseen_unknowns(subject)
            if optimizer_state is not None:
                subject = with_state(subject, optimizer_state)
            theirs = None if loss is None else float(loss.item() if hasattr(loss, "item") else loss)
            return self._look(subject, theirs, same_points=bool(points))


class DeepXDEMonitor(_Watcher):
    """A DeepXDE callback that diagnoses the model during training, and at its end.

    Args:
        every: the number of steps between two diagnoses.
        steps: your whole budget, for the forecast.
        log: a function that is given each record's `scalars`.
        out: the folder in which the report is written when training ends.

    Example:
        >>> monitor = pinntk.DeepXDEMonitor(every=500, log=print)
        >>> model.train(iterations=2000, callbacks=[monitor])  # doctest: +SKIP
    """

    def __init__(
        self,
        every: int = 1000,
        *,
        steps: int | None = None,
        log: Any = None,
        out: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(None)
        if every < 1:
            raise InputError(f"every: expected a positive number of steps, not {every!r}")
        self._every, self._steps, self._log, self._out = every, steps, log, out

    def set_model(self, model: Any) -> None:
        self.model = model

    def on_train_begin(self) -> None:
        from pinntk.interop.deepxde.reader import Reading

        self._reading = Reading(self.model)
        self._due = self.model.train_state.step + self._every

    def on_epoch_end(self) -> None:
        if self.model.train_state.step >= self._due:
            self._due = self.model.train_state.step + self._every
            self._now()

    def on_train_end(self) -> None:
        if not self.records or self.records[-1]["step"] != self.model.train_state.step:
            self._now()
        if self._out is not None:
            self.report(self._out)

    def _now(self) -> None:
        with computing():
            record = self._look(self._reading.subject(self._steps))
        if self._log:
            self._log(record["scalars"])

    def _ignore(self) -> None:
        pass

    on_epoch_begin = on_batch_begin = on_batch_end = on_predict_begin = on_predict_end = _ignore


def _other_loss(
    snapshot: Snapshot, loss: Mapping[str, float], theirs: float | None, same_points: bool
) -> list[Finding]:
    """A finding that the user's loss is not the study's, if the two differ by too much."""
    if theirs is None:
        return []
    objective = snapshot.checkpoint.objective
    loss = {term.name: loss[term.name] for term in objective.terms}  # those that are switched on
    ours = float(np.dot(objective.factors, list(loss.values())))
    floor, allowed = (
        1e-10 * snapshot.history.losses[0],
        _SAME_POINTS if same_points else _OTHER_POINTS,
    )
    if 1 / allowed <= (theirs + floor) / (ours + floor or 1) <= allowed or ours == theirs:
        return []
    worst = max(loss, key=loss.__getitem__)
    words = f"Your loss is {theirs:.3g}, and the study's is {ours:.3g} for the same model. "
    words += f"Its largest term is {worst}."
    advice = (
        f"Compare the signs, factors and weights in your code with the study's, first in {worst}."
    )
    if not same_points:
        advice += " Pass your `points` too, since others give another loss."
    numbers = {"yours": theirs, "study": ours, "by_term": loss}
    finding = Finding(
        kind="different-loss",
        cause="different-loss",
        heading="Your loop minimises something other than the study's loss.",
        evidence=words,
        remedy=advice,
        numbers=numbers,
        overrides={},
    )
    return [finding]


def _scalars(record: Json) -> dict[str, float]:
    """The known numbers of a record as a flat dict. A verdict is 1, 0.5 for unknown, or 0."""
    found = {"step": record["step"], "drift": record["drift"], "findings": len(record["findings"])}
    found |= {f"loss/{name}": loss for name, loss in record["loss"].items()}
    found["largest_eigenvalue"] = (record["eigenvalues"] or [None])[0]
    for key, said in (("present", record["diagnosis"]), ("forecast", record["forecast"])):
        if said:
            low, high = said["error_range"] or (None, None)
            parts = {"error": said["estimated_error"], "error_low": low, "error_high": high}
            parts["verdict"] = _VERDICTS[said["verdict"]]
            found |= {f"{key}/{name}": value for name, value in parts.items()}
    return {key: value for key, value in found.items() if value is not None}
