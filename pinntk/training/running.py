"""Trains networks as their `[training]` tables say, alone or in a batch."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np

from pinntk.problem.terms import row_weights
from pinntk.spectra.routes import Gram
from pinntk.training import loop, step_size
from pinntk.training.checkpoints import Journal
from pinntk.training.lanes import Lanes
from pinntk.training.plan import Plan
from pinntk.training.run import Checkpoint, Run

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Lane:
    """One network's training. Only a search for the step calls `initial`.

    That gives its K at the start, and another largest rate at which the step must be stable too.
    Unless the terms have `finite_slopes` at the start, the run fails without taking a step.
    """

    start: Checkpoint
    plan: Plan
    initial: Callable[[], tuple[Gram, float]]
    journal: Journal | None = None
    finite_slopes: bool = True

    def run(self, rate: float | None, attempt: int = 0) -> Run:
        run = self.plan.run(self.start, rate)
        if not self.finite_slopes:
            run.record(np.array([np.nan]))
        elif self.journal:
            self.journal.restore(attempt, run)
        return run

    def search(self, stops: list[int]) -> step_size.Search:
        settings, (_, state, objective, *_) = self.plan.settings, self.start
        if settings.stated_rate or settings.method.finds_its_steps or not self.finite_slopes:
            return (yield step_size.StepTry(settings.stated_rate, stops))
        (gram, other_rate), terms = self.initial(), objective.terms
        factors = np.repeat(settings.factors(objective, state), [len(term) for term in terms])
        modes = gram.dynamics(row_weights(terms) * factors)
        initial = modes.components(np.concatenate(objective.residuals(state), dtype=np.float64))

        def gain(step: float) -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                return float(initial**2 @ (1 - (1 - step * modes.rates) ** 2))

        largest = max(modes.rates[0], other_rate)
        return (yield from step_size.descend(largest, stops, gain if self.plan.is_steady else None))


def train(batch: Sequence[Lane], stops: list[int], lanes: Lanes = Lanes()) -> list[Run]:
    """For lanes of one shape. Each makes the same tries as it would alone."""
    searches = [lane.search(stops) for lane in batch]
    asked, kept = dict(enumerate(map(next, searches))), {}
    attempts, runs = [0] * len(batch), {k: batch[k].run(one.rate) for k, one in asked.items()}

    def save(chosen: list[int]) -> None:
        for k in chosen:
            if journal := batch[k].journal:
                journal.save(attempts[k], runs[k])

    def place(k: int) -> tuple[bool, bool, int]:
        """Pilots go first, so that the long runs start together."""
        return runs[k].running, not asked[k].pilot, runs[k].last.step

    while asked:
        first = min(asked, key=place)
        chosen, (_, until, pilot) = [k for k in asked if place(k) == place(first)], asked[first]
        if (step := runs[first].last.step) and not pilot:
            _log.info("Going on from the checkpoint at step %s.", f"{step:,}")
        if runs[first].running:
            saving = functools.partial(save, chosen) if any(b.journal for b in batch) else None
            label = "Pilot run" if pilot else "Training"
            loop.train([runs[k] for k in chosen], until, label, lanes, saving)
            save([] if pilot else chosen)
        for k in chosen:
            try:
                asked[k], attempts[k] = searches[k].send(runs[k]), attempts[k] + 1
                runs[k] = batch[k].run(asked[k].rate, attempts[k])
            except StopIteration as done:
                kept[k] = done.value
                del asked[k]
    return [kept[k] for k in range(len(batch))]
