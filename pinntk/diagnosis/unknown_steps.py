"""Whether the steps of an adaptive optimiser suit the size of a problem's unknowns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.error.thresholds import THRESHOLDS
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Stage


def stranded_unknown(
    snapshot: Snapshot, unknowns: Mapping[str, Mapping[str, Any]], steps_ahead: bool
) -> tuple[str, float] | None:
    """A wrong unknown that is beyond the reach of all steps, or as small as a few of them.

    The result is its name, and the distance by which all steps together can move it.
    """
    study, latest = snapshot.experiment.study, snapshot.latest
    wrong = [name for name, one in unknowns.items() if one["error_range"].low >= study.target]
    if not (wrong and latest.table.method.automatic_step and latest.stage.optimizer.learning_rate):
        return None
    finest = THRESHOLDS.fine_steps * step_sizes(latest.stage).max()
    distance = sum(stage.steps * step_sizes(stage).mean() for stage in snapshot.stages)
    reachable = distance if steps_ahead else THRESHOLDS.steps_reach * distance
    starts = snapshot.experiment.problem.unknowns if study.lowest else study.unknowns
    for name in wrong:
        estimate = unknowns[name]["estimate"]
        too_far = abs(estimate - starts[name]) > reachable and abs(estimate) > finest
        if too_far or (abs(estimate) < finest and not steps_ahead):
            return name, distance
    return None


def step_sizes(stage: Stage) -> np.ndarray:
    """The sizes of a stage's steps, at evenly spaced steps."""
    return stage.optimizer.step_sizes(np.linspace(0, stage.steps, 99))
