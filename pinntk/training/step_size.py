"""The search for the automatic learning rate of gradient descent."""

from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from pinntk.training.run import Run

PROBE_STEPS = 100
_HALVINGS = 60
_TRIES = 6


class Attempt(NamedTuple):
    """A run that a search asks for. A probe is a short one, which only tests its learning rate."""

    rate: float | None
    stops: list[int]
    is_probe: bool = False


Search = Generator[Attempt, Run, Run]
"""A search yields attempts, is sent their runs, and returns the run to keep."""


def descend(
    largest_rate: float, stops: list[int], first_gain: Callable[[float], float] | None
) -> Search:
    """Search for a learning rate at which gradient descent works.

    1 / (largest rate) is safe while the kernel stands still, but large residuals make it grow. So
    the step is halved until a probe descends at every step, and cut again if the full run
    still throws its progress away. `first_gain(rate)` is how much the first step should lower the
    loss; it is None if the loss changes during the run, which then only has to end lower.
    """
    rate = 1 / largest_rate if largest_rate > 0 else 1.0
    for _ in range(_HALVINGS):
        probe = yield Attempt(rate, [0, min(stops[-1], PROBE_STEPS)], is_probe=True)
        if probe.status == "failed":
            return probe
        if _descends(probe, first_gain(rate)) if first_gain else _ends_lower(probe):
            break
        rate /= 2
    best = None
    for _ in range(_TRIES):
        run = yield Attempt(rate, stops)
        best = min(run, best or run, key=_final_loss)
        if _keeps_progress(run) if first_gain else _ends_lower(run):
            break
        rate /= 2 if run.status == "finished" else 8
    return best or run


def _final_loss(run: Run) -> float:
    return float(run.history[-1]) if run.status == "finished" else np.inf


def _round_off(run: Run) -> float:
    return float(16 * np.finfo(run.history.dtype).eps * run.history[0])


def _ends_lower(run: Run) -> bool:
    return run.status == "finished" and bool(run.history[-1] <= run.history[0] + _round_off(run))


def _descends(run: Run, first_gain: float) -> bool:
    # A step that throws every unit into saturation leaves the loss flat, not higher.
    losses = run.history
    gains = (losses[1:2] <= losses[0] - first_gain / 2 + _round_off(run)).all()
    return _ends_lower(run) and bool(
        gains and (losses[1:] <= 1.001 * losses[:-1] + _round_off(run)).all()
    )


def _keeps_progress(run: Run) -> bool:
    losses = run.history
    # It may give back a factor of 2, but no more than a fifth of its progress on a log scale.
    allowed = min(2 * losses.min(), losses.min() ** 0.8 * losses[0] ** 0.2)
    settled = losses[-1] <= allowed + _round_off(run) and losses.max() <= 1.001 * losses[0]
    return _ends_lower(run) and bool(settled)
