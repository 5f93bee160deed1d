"""Trains and judges a cure's trials, each once. What it has learnt is kept on the disk."""

import contextlib
import copy
import dataclasses
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pinntk.cures import overrides as changes
from pinntk.diagnosis.assessment import Assessment, assess
from pinntk.diagnosis.causes import mistakes
from pinntk.diagnosis.evidence import overfitted
from pinntk.diagnosis.findings import diagnose
from pinntk.diagnosis.measurements import Measurements
from pinntk.error.thresholds import THRESHOLDS
from pinntk.errors import cause_of
from pinntk.networks.model import ignores_seed
from pinntk.results import disk
from pinntk.results.record import Diagnosis, Finding, Json, plain
from pinntk.study import digest
from pinntk.study.experiment import Experiment
from pinntk.study.runs import lane, stops_of
from pinntk.study.snapshot import Snapshot
from pinntk.training import trainer
from pinntk.training.lanes import Lanes, shape_of
from pinntk.training.run import Run, Status
from pinntk.util.deadline import OutOfTime, seconds_left, until
from pinntk.util.devices import on_cpu


@dataclasses.dataclass
class Bench:
    """`original` has no exact solution, and keeps its checkpoints in the cure's own folder.

    `spent` are the seconds of earlier calls that were interrupted.
    """

    original: Experiment
    began: float
    estimating: float = math.inf  # seconds for the splines

    def __post_init__(self) -> None:
        kept = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        self.spent: float = kept.get("seconds", 0.0)
        self._known: Json = kept.get("known", {})
        self._held: dict[str, tuple[Run, Assessment]] = {}
        self._said: dict[str, tuple[Diagnosis, list[Finding], Json]] = {}

    @property
    def _path(self) -> Path:
        return Path(self.original.checkpoints or "") / "trials.json"

    @property
    def seconds(self) -> float:
        return self.spent + time.monotonic() - self.began

    def save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        facts = {"format": 1, "job": "cure", "seconds": self.seconds, "known": self._known}
        disk.write_text(self._path, json.dumps(facts, indent=1))

    def once(self, key: str, work: Callable[[], Any]) -> Any:
        """So a search that is run again makes the same choices, up to where it was stopped."""
        if key not in self._known:
            self._known[key] = plain(work())
            self.save()
        return self._known[key]

    def key(self, experiment: Experiment) -> str:
        overrides = changes.between(self.original.study, experiment.study)
        return digest.digest([overrides, experiment.seed], plain)[0]

    def faults(self) -> list[Json]:
        """The findings that no training can mend."""

        def find() -> list[Json]:
            found = mistakes(self.original)
            return [one.to_json() for one in found if is_fault(one.to_json())]

        return self.once("faults", lambda: self._guarded(find, lambda _: []))

    def outcome(self, experiment: Experiment, shorter: Experiment | None = None) -> Json:
        """`shorter` is a finished trial that this one only continues. A crash is a result."""

        def work() -> Json:
            began = time.monotonic()
            found = self._guarded(
                lambda: self._judged(experiment, shorter), lambda cause: {"cause": cause}
            )
            nothing = {"status": "failed", "estimated_error": None, "score": None}
            return nothing | found | {"seconds": time.monotonic() - began}

        return self.once(self.key(experiment), work)

    def diagnosed(
        self, experiment: Experiment, allowed: float
    ) -> tuple[Diagnosis, list[Finding], Json]:
        """With the causes that are found within so many seconds."""
        if (key := self.key(experiment)) in self._said:
            return self._said[key]
        assessment = self.assessed(experiment)[1]
        with until(math.inf):
            _ = assessment.verdict
        with until(time.monotonic() + min(allowed, seconds_left())):
            found = diagnose(assessment, quick=allowed <= 0)
        return self._said.setdefault(key, found)

    def diagnosis(self, experiment: Experiment, allowed: float) -> Json:
        def work() -> Json:
            said, findings, _ = self.diagnosed(experiment, allowed)
            return {"verdict": said.verdict, "findings": [one.to_json() for one in findings]}

        failed = {"verdict": "unknown", "findings": []}
        return self.once(
            f"diagnosis {self.key(experiment)}", lambda: self._guarded(work, lambda _: failed)
        )

    def assessed(self, experiment: Experiment) -> tuple[Run, Assessment]:
        """Trained, or else read from its checkpoint. The latest few are held."""
        if (key := self.key(experiment)) not in self._held:
            run = self._train(experiment)
            self._held = dict(list(self._held.items())[-2:])
            self._held[key] = run, assess(Snapshot.after(experiment, run))
        self._held[key] = self._held.pop(key)
        return self._held[key]

    def other_seed(self, experiment: Experiment) -> Experiment | None:
        return (
            None
            if ignores_seed(experiment.given_model)
            else experiment.replace(seed=experiment.seed + 1)
        )

    @staticmethod
    def _guarded(work: Callable[[], Any], failed: Callable[[str], Any]) -> Any:
        try:
            return work()
        except Exception as error:  # such as the user's own code, or a lack of memory
            return failed(cause_of(error))

    def _train(self, experiment: Experiment) -> Run:
        """An accelerator trains the second seed in the same batch, which then finds it done."""
        stops, experiments = stops_of(experiment), [experiment]
        twin = (
            experiment.seed == self.original.seed and not on_cpu() and self.other_seed(experiment)
        )
        if twin and shape_of(twin.start.objective) == shape_of(experiment.start.objective):
            experiments.append(twin)
        return trainer.train_together(
            [lane(one, stops) for one in experiments], stops, Lanes(len(experiments))
        )[0]

    def _judged(self, experiment: Experiment, shorter: Experiment | None) -> Json:
        began, journal = time.monotonic(), lane(experiment, stops_of(experiment)).files
        if shorter and journal and not journal.holds(0):
            earlier = copy.copy(self.assessed(shorter)[0])
            earlier.status, earlier.pilot = Status.running, None
            journal.save(0, earlier)
        run, assessment = self.assessed(experiment)
        found = {"status": run.outcome, "training_seconds": time.monotonic() - began}
        if run.outcome != "finished":
            return found
        accuracy = assessment.accuracy
        if not accuracy.spline_solver.ignores_the_network:  # so that it starts anew in each trial
            limit = time.monotonic() + min(self.estimating, seconds_left())
            with contextlib.suppress(OutOfTime), until(limit):
                _ = accuracy.estimate, assessment.fault
        accuracy.share_solution()  # the problem is the same in every trial
        return found | {
            "estimated_error": assessment.error,
            "error_range": assessment.interval,
            "score": assessment.score,
            "bound": assessment.bound,
            "overfitted": overfitted(Measurements(assessment), THRESHOLDS),
            "stalled": run.status == Status.stalled,
        }


def is_fault(finding: Json) -> bool:
    """Whether a finding says that the problem has no one solution, which no training can mend."""
    return finding["cause"] in ("trivial-solution", "inconsistent", "unidentifiable")
