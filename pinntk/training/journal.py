"""Runs on the disk, so that training goes on after an interruption."""

import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pinntk import trees
from pinntk.results import files, folders
from pinntk.training.run import Checkpoint, Run, Status

_log = logging.getLogger(__name__)


class Journal(NamedTuple):
    """One file for each try of one training. `key` covers all that its numbers depend on.

    A search for the step is deterministic, so it is replayed over the tries that were saved.
    """

    folder: Path
    key: str

    def _path(self, attempt: int) -> Path:
        return self.folder / f"{self.key}-{attempt}.npz"

    def save(self, attempt: int, run: Run) -> None:
        """A checkpoint that cannot be written is no reason to end the training."""
        step, state, _, *memories = run.last
        tree = {"states": [*run.states[1:], state], "memories": memories}
        facts = {"status": run.status.value, "rate": run.learning_rate or 0.0, "step": step}
        facts |= {"stops": run.stops, "factors": run.factors, "history": run.history}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            folders.write_arrays(self._path(attempt), facts | trees.named("run", tree))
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
    (stage, _), (_, first, objective, *_) = run.stage_at(step - 1), run.start
    like: list[Any] = [None, None]
    remembers = step > run.start.step and status != Status.diverged
    if remembers:
        like = [stage.optimizer.init(first), [c.init(objective) for c in stage.controls]]
    tree = trees.filled("run", {"states": [first] * len(stops), "memories": like}, arrays)
    run.losses, run.factors = [arrays["history"]], list(arrays["factors"])
    run.status, run.stops, run.states = status, stops.tolist(), [first, *tree["states"][:-1]]
    if remembers:
        objective = run.objective(stage, tree["memories"][1])
        run.last = Checkpoint(step, tree["states"][-1], objective, *tree["memories"])
    else:
        run.fall_back()
