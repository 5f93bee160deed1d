"""Trains and assesses the trials of a cure, each once, and keeps their outcomes on the disk."""

import contextlib
import copy
import dataclasses
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pinntk.cures import costs
from pinntk.cures.overrides import between
from pinntk.cures.own_weights import as_handed_back
from pinntk.cures.recipe import recipe
from pinntk.cures.symptoms import of_assessment, symptoms
from pinntk.cures.trials import residual_power
from pinntk.diagnosis.assessment import Assessment, assess
from pinntk.diagnosis.causes import mistakes
from pinntk.diagnosis.findings import diagnose
from pinntk.diagnosis.rules import RULES
from pinntk.errors import cause_of
from pinntk.jobs.trial import with_other_seed
from pinntk.results import disk
from pinntk.results.record import Diagnosis, Finding, Json, plain
from pinntk.study import digest
from pinntk.study.experiment import Experiment
from pinntk.study.runs import stops_of, trainer_of
from pinntk.training import trainer
from pinntk.training.lanes import Lanes, shape_of
from pinntk.training.run import Run, Status
from pinntk.util.deadline import OutOfTime, seconds_left, until
from pinntk.util.devices import on_cpu

_HELD = 3  # trained networks that stay in memory


@dataclasses.dataclass
class TrialRunner:
    """Runs the trials that a search asks for. A search that is run again is given the same answers.

    Attributes:
        original: the user's experiment, without its exact solution. Its folder of checkpoints also
            holds the outcomes so far.
        began: when this call started, on the monotonic clock.
        estimating: the most seconds for a second solver that starts anew in each trial.
    """

    original: Experiment
    began: float
    estimating: float = math.inf

    def __post_init__(self) -> None:
        kept = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        self.spent: float = kept.get("seconds", 0.0)  # by earlier calls that were interrupted
        self._known: Json = kept.get("known", {})
        self._held: dict[str, tuple[Run, Assessment]] = {}
        self._diagnoses: dict[str, tuple[Diagnosis, list[Finding], Json]] = {}

    @property
    def _path(self) -> Path:
        return Path(self.original.checkpoints or "") / "trials.json"

    @property
    def seconds(self) -> float:
        """The time that the cure has taken so far, over all its calls."""
        return self.spent + time.monotonic() - self.began

    def save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        facts = {"format": 1, "job": "cure", "seconds": self.seconds, "known": self._known}
        disk.write_text(self._path, json.dumps(facts, indent=1))

    def once(self, key: str, work: Callable[[], Any]) -> Any:
        """The stored value under `key`, which `work` computes if there is none yet."""
        if key not in self._known:
            self._known[key] = plain(work())
            self.save()
        return self._known[key]

    def key(self, experiment: Experiment) -> str:
        """A digest of how a trial differs from the original."""
        overrides = between(self.original.study, experiment.study)
        return digest.digest([overrides, experiment.seed], plain)[0]

    def faults(self) -> list[Json]:
        """The findings on the problem's statement that no training can mend."""
        return list(filter(is_fault, self._check()["findings"]))

    def checking_seconds(self) -> float:
        """The time that the search for `faults` took."""
        return float(self._check()["seconds"])

    def _check(self) -> Json:
        def work() -> Json:
            began = time.monotonic()
            try:
                # With the recipe's network, since the verdict on that needs the same programs.
                start = self.original.replace(self.recipe(self.original))
                findings = [one.to_json() for one in mistakes(start)]
            except Exception:  # such as the user's own code, which the first trial reports
                findings = []
            return {"findings": findings, "seconds": time.monotonic() - began}

        return self.once("check", work)

    def recipe(self, experiment: Experiment) -> Json:
        """The overrides of the recipe, or none if the user's own code fails on the way to them."""

        def work() -> Json:
            try:
                return recipe(experiment)
            except Exception:  # which the first trial reports
                return {}

        return self.once(f"recipe {self.key(experiment)}", work)

    def outcome(
        self, experiment: Experiment, shorter: Experiment | None = None, allowed: float = math.inf
    ) -> Json:
        """How a trial ends. It goes on from a finished `shorter` trial, if one is given.

        If its steps take more than the `allowed` seconds, it is `cut_at` the step that it reached.
        """

        def work() -> Json:
            began = time.monotonic()
            try:
                found = self._judged(experiment, shorter, allowed)
            except Exception as error:  # such as the user's own code, or a lack of memory
                found = {"cause": cause_of(error)}
            nothing = {"status": "failed", "estimated_error": None, "score": None}
            return nothing | found | {"seconds": time.monotonic() - began}

        return self.once(self.key(experiment), work)

    def diagnosed(
        self, experiment: Experiment, allowed: float
    ) -> tuple[Diagnosis, list[Finding], Json]:
        """A trial's diagnosis, with the causes that are found in the `allowed` seconds."""
        key = self.key(experiment)
        if key not in self._diagnoses:
            _, assessment = self.assessed(experiment)
            # What the first deadline cuts short is not lost, since each part is cached.
            solving = max(seconds_left(), self.estimating / 2)
            if experiment.study.training.windows == 1:
                solving = min(solving, 2 * self.estimating)
            with contextlib.suppress(OutOfTime), until(time.monotonic() + solving):
                _ = assessment.verdict  # for which the splines stop refining in time
            with until(math.inf):  # the rest is needed, however long it takes
                _ = assessment.verdict
            with until(time.monotonic() + min(allowed, seconds_left())):
                self._diagnoses[key] = diagnose(assessment, quick=allowed <= 0)
        return self._diagnoses[key]

    def diagnosis(self, experiment: Experiment, allowed: float) -> Json:
        """A trial's verdict and findings, as they are stored for a search that is run again.

        `confirmed` has the entries of its outcome that a confirmed estimate replaces.
        """

        def work() -> Json:
            try:
                diagnosis, findings, _ = self.diagnosed(experiment, allowed)
            except Exception:  # such as the user's own code, or a lack of memory
                return {"verdict": "unknown", "findings": [], "confirmed": {}}
            _, assessment = self.assessed(experiment)
            return {
                "verdict": diagnosis.verdict,
                "findings": [one.to_json() for one in findings],
                "confirmed": of_assessment(assessment) if assessment.confirmed else {},
            }

        return self.once(f"diagnosis {self.key(experiment)}", work)

    def assessed(self, experiment: Experiment) -> tuple[Run, Assessment]:
        """A trial's run and its assessment. The run is trained, or read from its checkpoint."""
        key = self.key(experiment)
        if key not in self._held:
            run = self._train(experiment)
            self._held[key] = run, assess(as_handed_back(experiment, run))
        self._held[key] = self._held.pop(key)  # so that the least recently used comes first
        self._held = dict(list(self._held.items())[-_HELD:])
        return self._held[key]

    def _train(self, experiment: Experiment) -> Run:
        """An accelerator trains the second seed in the same batch, which then finds it done."""
        stops, batch = stops_of(experiment), [experiment]
        if experiment.seed == self.original.seed and not on_cpu():
            twin = with_other_seed(experiment)
            if twin and shape_of(twin.start.objective) == shape_of(experiment.start.objective):
                batch.append(twin)
        trainers = [trainer_of(one, stops) for one in batch]
        return trainer.train_together(trainers, stops, Lanes(len(batch)))[0]

    def _cut_short(self, experiment: Experiment, allowed: float) -> int | None:
        """Trains for at most the `allowed` seconds. Returns the step reached, if not the last."""
        if allowed == math.inf:
            return None
        try:
            with until(time.monotonic() + min(allowed, seconds_left())):
                self.assessed(experiment)
        except OutOfTime:
            run = trainer_of(experiment, stops_of(experiment)).run(None)  # from its checkpoint
            step, state, objective, optimizer_state, _ = run.last
            if not step:
                raise
            run.reach(step, state, optimizer_state, objective.controls, stop=step not in run.stops)
            _go_on_from(run, with_steps(experiment, step))
            return step
        return None

    def _judged(self, experiment: Experiment, shorter: Experiment | None, allowed: float) -> Json:
        began = time.monotonic()
        if shorter:
            _go_on_from(self.assessed(shorter)[0], experiment)
        if cut_at := self._cut_short(experiment, allowed):
            experiment = with_steps(experiment, cut_at)
        run, assessment = self.assessed(experiment)
        if run.outcome != "finished":
            return {"status": run.outcome}
        last = experiment.study.training.last_stage
        found = {
            "status": run.outcome,
            "cut_at": cut_at,
            "stalled": run.status == Status.stalled,
            "residual_power": residual_power(run.history[-last.steps - 1 :]),
            "training_seconds": time.monotonic() - began,
            "nominal_seconds": costs.seconds(experiment)
            - (costs.seconds(shorter) if shorter else 0),
        }
        return found | symptoms(assessment, self.estimating)


def with_steps(experiment: Experiment, steps: int) -> Experiment:
    """An experiment of one stage, with so many steps."""
    return experiment.replace({"training.steps": steps})


def _go_on_from(run: Run, experiment: Experiment) -> None:
    """Stores a run as the checkpoint of an experiment that begins with the same steps."""
    files = trainer_of(experiment, stops_of(experiment)).files
    if files and not files.holds(0):
        earlier = copy.copy(run)
        earlier.status, earlier.pilot = Status.running, None
        files.save(0, earlier)


def is_fault(finding: Json) -> bool:
    """Whether a finding says that the problem has no one solution, which no training can mend."""
    return RULES.load(finding["cause"]).faults_the_problem
