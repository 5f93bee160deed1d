"""The whole training of networks: the search for a step, the checkpoints and the loop."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np

from pinntk.problem.terms import row_weights
from pinntk.spectra.routes import Gram
from pinntk.training import loop, step_size
from pinntk.training.checkpoints import CheckpointFiles
from pinntk.training.lanes import Lanes
from pinntk.training.plan import Plan
from pinntk.training.run import Checkpoint, Run
from pinntk.util.programs.choice import seldom

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Everything that is needed to train one network.

    Only a search for the learning rate calls `initial`. It gives K at the start, and the largest
    decay rate of another kernel, under which the step must be stable too.
    """

    start: Checkpoint
    plan: Plan
    initial: Callable[[], tuple[Gram, float]]
    files: CheckpointFiles | None = None
    finite_slopes: bool = True  # without them at the start, the run fails before its first step

    def run(self, rate: float | None, attempt: int = 0) -> Run:
        """The run of one attempt: new, or restored from its checkpoint."""
        run = self.plan.run(self.start, rate)
        if not self.finite_slopes:
            run.record(np.array([np.nan]))
        elif self.files:
            self.files.restore(attempt, run)
        return run

    def search(self, stops: list[int]) -> step_size.Search:
        """The search for the learning rate, which is a single attempt if the rate is known."""
        settings = self.plan.settings
        if not (settings.seeks_its_rate and self.finite_slopes):
            return (yield step_size.Attempt(settings.stated_rate, stops))
        state, objective = self.start.state, self.start.objective
        gram, other_rate = self.initial()
        lengths = [len(term) for term in objective.terms]
        factors = np.repeat(settings.factors(objective, state), lengths)
        modes = gram.dynamics(row_weights(objective.terms) * factors)
        initial = modes.components(np.concatenate(objective.residuals(state), dtype=np.float64))

        def gain(step: float) -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                return float(initial**2 @ (1 - (1 - step * modes.rates) ** 2))

        largest = max(modes.rates[0], other_rate)
        return (yield from step_size.descend(largest, stops, gain if self.plan.is_steady else None))


def train_together(batch: Sequence[Trainer], stops: list[int], lanes: Lanes = Lanes()) -> list[Run]:
    """Train networks of one shape side by side. Each makes the same attempts as it would alone."""
    searches = [trainer.search(stops) for trainer in batch]
    pending = {k: next(search) for k, search in enumerate(searches)}
    runs = [batch[k].run(attempt.rate) for k, attempt in pending.items()]
    numbers = [0] * len(batch)  # of each one's present attempt

    def save(chosen: list[int]) -> None:
        for k in chosen:
            if files := batch[k].files:
                files.save(numbers[k], runs[k])

    def turn(k: int) -> tuple[bool, bool, int]:
        # Probes go first, so that the long runs start together.
        return runs[k].running, not pending[k].is_probe, runs[k].last.step

    while pending:
        first = min(pending, key=turn)
        chosen = [k for k in pending if turn(k) == turn(first)]
        attempt = pending[first]
        if runs[first].last.step and not attempt.is_probe:
            _log.info("Going on from the checkpoint at step %s.", f"{runs[first].last.step:,}")
        if runs[first].running:
            saving = functools.partial(save, chosen) if any(t.files for t in batch) else None
            label = "Step search" if attempt.is_probe else "Training"
            with seldom(None):
                loop.advance([runs[k] for k in chosen], attempt.stops, label, lanes, saving)
            if not attempt.is_probe:
                save(chosen)
        for k in chosen:
            try:
                pending[k] = searches[k].send(runs[k])
            except StopIteration as done:
                runs[k] = done.value
                del pending[k]
            else:
                numbers[k] += 1
                runs[k] = batch[k].run(pending[k].rate, numbers[k])
    return runs
