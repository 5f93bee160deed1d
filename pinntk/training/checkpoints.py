"""Checkpoints on the disk, so that training can go on after an interruption."""

import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pinntk.results import disk, files
from pinntk.training.run import Checkpoint, Run, Status
from pinntk.util import named_arrays

_log = logging.getLogger(__name__)


class CheckpointFiles(NamedTuple):
    """The saved runs of one training, with one file for each attempt of its step search.

    `key` is a digest of all that the numbers depend on. The search is deterministic, so after an
    interruption it is replayed over the attempts that were saved.
    """

    folder: Path
    key: str

    def _path(self, attempt: int) -> Path:
        return self.folder / f"{self.key}-{attempt}.npz"

    def holds(self, attempt: int) -> bool:
        return self._path(attempt).exists()

    def save(self, attempt: int, run: Run) -> None:
        """Write `run`. A checkpoint that cannot be written is no reason to end the training."""
        tree = {"states": run.states[1:], "last": _parts(run.last)}
        if run.pilot:
            tree["pilot"] = _parts(run.pilot)
        facts = {"status": run.status.value, "rate": run.learning_rate or 0.0}
        facts |= {"step": run.last.step, "has_pilot": bool(run.pilot)}
        facts |= {"stops": run.stops, "factors": run.factors, "history": run.history}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            disk.write_arrays(self._path(attempt), facts | named_arrays.named("run", tree))
        except OSError as error:
            _log.warning("No checkpoint could be saved in %s: %s.", self.folder, error.strerror)

    def restore(self, attempt: int, run: Run) -> None:
        """Move a new `run` on to where this attempt was saved, if it was."""
        path = self._path(attempt)
        if not path.exists():
            return
        try:
            _restore(run, files.read_arrays(path))
        except (ValueError, KeyError) as error:
            _log.warning("This checkpoint is of no use, so its run starts again: %s", error)
            path.unlink(missing_ok=True)


def _restore(run: Run, arrays: dict[str, np.ndarray]) -> None:
    # The automatic step comes from eigenvalues, which another machine rounds differently.
    if not math.isclose(arrays["rate"], run.learning_rate or 0.0, rel_tol=1e-6):
        raise ValueError(f"it was made with a step of {arrays['rate']:g}")
    status = Status(str(arrays["status"]))
    steps = {}  # of the checkpoints that were saved with their optimiser's state
    if arrays["has_pilot"]:
        steps["pilot"] = run.pilot_step
    if arrays["step"] > run.start.step and status != Status.diverged:
        steps["last"] = int(arrays["step"])
    stages = {name: run.stage_at(step - 1)[0] for name, step in steps.items()}

    first = run.start.state
    stops = arrays["stops"].tolist()
    like: dict[str, Any] = {"states": [first] * (len(stops) - 1), "last": _parts(run.start)}
    for name, stage in stages.items():
        like[name] = [first, stage.optimizer.init(first), *run.begin(stage, first)]
    tree = named_arrays.filled("run", like, arrays)

    run.status = status
    run.losses = [arrays["history"]]
    run.stops = stops
    run.states = [first, *tree["states"]]
    run.factors = list(arrays["factors"])
    for name, stage in stages.items():
        state, opt_state, control_states, step_controls = tree[name]
        objective = run.objective(stage, control_states, step_controls)
        setattr(run, name, Checkpoint(steps[name], state, objective, opt_state, control_states))
    if "last" not in steps:
        run.fall_back()


def _parts(at: Checkpoint) -> list[Any]:
    return [at.state, at.optimizer_state, at.control_states, at.objective.controls]
