"""Runs on the disk, so that training goes on after an interruption."""

import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pinntk.results import disk, files
from pinntk.training.run import Checkpoint, Run, Status
from pinntk.util import named_arrays

_log = logging.getLogger(__name__)


class Journal(NamedTuple):
    """One file for each try of one training. `key` covers all that its numbers depend on.

    A search for the step is deterministic, so it is replayed over the tries that were saved.
    """

    folder: Path
    key: str

    def _path(self, attempt: int) -> Path:
        return self.folder / f"{self.key}-{attempt}.npz"

    def holds(self, attempt: int) -> bool:
        return self._path(attempt).exists()

    def save(self, attempt: int, run: Run) -> None:
        """A checkpoint that cannot be written is no reason to end the training."""
        tree = {"states": run.states[1:], "last": _parts(run.last)}
        tree |= {"pilot": _parts(run.pilot)} if run.pilot else {}
        facts = {"status": run.status.value, "rate": run.learning_rate or 0.0}
        facts |= {"step": run.last.step, "has_pilot": bool(run.pilot)}
        facts |= {"stops": run.stops, "factors": run.factors, "history": run.history}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            disk.write_arrays(self._path(attempt), facts | named_arrays.named("run", tree))
        except OSError as error:
            _log.warning("No checkpoint could be saved in %s: %s.", self.folder, error.strerror)

    def restore(self, attempt: int, run: Run) -> None:
        """Moves a new `run` on to where this try was saved, if it was."""
        if not (path := self._path(attempt)).exists():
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
    step, status, stops = int(arrays["step"]), Status(str(arrays["status"])), arrays["stops"]
    first, steps = run.start.state, {"pilot": run.pilot_step} if arrays["has_pilot"] else {}
    if remembers := step > run.start.step and status != Status.diverged:
        steps["last"] = step
    stages = {name: run.stage_at(at - 1)[0] for name, at in steps.items()}
    like: dict[str, Any] = {"states": [first] * (len(stops) - 1), "last": _parts(run.start)}
    for name, stage in stages.items():
        like[name] = [first, stage.optimizer.init(first), *run.begin(stage, first)]
    tree = named_arrays.filled("run", like, arrays)
    run.losses, run.factors = [arrays["history"]], list(arrays["factors"])
    run.status, run.stops, run.states = status, stops.tolist(), [first, *tree["states"]]
    for name, stage in stages.items():
        state, memory, kept, controls = tree[name]
        objective = run.objective(stage, kept, controls)
        setattr(run, name, Checkpoint(steps[name], state, objective, memory, kept))
    if not remembers:
        run.fall_back()


def _parts(at: Checkpoint) -> list[Any]:
    return [at.state, at.optimizer_state, at.control_states, at.objective.controls]
