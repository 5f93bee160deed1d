"""The automatic learning rate of gradient descent."""

from collections.abc import Callable, Sequence

import numpy as np

from pinntk.training.loop import Run

_PILOT_STEPS = 100
_HALVINGS = 60
_RESTARTS = 4


def descend(
    train: Callable[[float, Sequence[int], str], Run], largest_rate: float, stops: Sequence[int]
) -> Run:
    """Run `train(rate, stops, label)` with one constant step that works.

    1 / (largest rate) is safe while the kernel stands still, but large residuals make it grow. So
    the step is halved until a pilot run descends at every step, and cut again if the full run
    still throws its progress away.
    """
    rate = 1 / largest_rate if largest_rate > 0 else 1.0
    for _ in range(_HALVINGS):
        pilot = train(rate, [0, min(stops[-1], _PILOT_STEPS)], "Pilot run")
        if pilot.status == "failed" or _descends(pilot):
            break
        rate /= 2
    for _ in range(_RESTARTS):
        run = train(rate, stops, "Training")
        if run.status == "failed" or _keeps_progress(run):
            break
        rate /= 2 if run.status == "finished" else 8
    return run


def _noise(run: Run) -> float:
    return float(np.finfo(run.history.dtype).eps * run.history[0])


def _descends(run: Run) -> bool:
    losses = run.history
    return run.status == "finished" and bool(
        (losses[1:] <= 1.001 * losses[:-1] + _noise(run)).all()
    )


def _keeps_progress(run: Run) -> bool:
    losses = run.history
    settled = losses[-1] <= 2 * losses.min() + _noise(run) and losses.max() <= 1.001 * losses[0]
    return run.status == "finished" and bool(settled)
