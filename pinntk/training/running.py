"""Trains networks as their `[training]` tables say, alone or in a batch."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from pinntk.problems.terms import LossTerm, row_weights
from pinntk.spectra.routes import Gram
from pinntk.training import loop, step_size
from pinntk.training.controls.resampling import Resampling
from pinntk.training.description import Training
from pinntk.training.lanes import Lanes
from pinntk.training.run import Checkpoint, Run, Stage


@dataclasses.dataclass(frozen=True)
class Lane:
    """One network's training. Only a search for the step calls `initial`.

    That gives its K at the start, and another largest rate at which the step must be stable too.
    """

    start: Checkpoint
    settings: Training
    redraw: Callable[[int], list[LossTerm]]
    initial: Callable[[], tuple[Gram, float]]

    def run(self, rate: float | None) -> Run:
        settings = self.settings
        drawing = settings.resample_every and Resampling(settings.resample_every, self.redraw)
        controls = [control for control in (drawing, settings.weights) if control]
        optimizer = settings.method(rate, settings.decay_per_step)
        return Run(self.start, [Stage(optimizer, settings.steps, controls)])

    def search(self, stops: list[int]) -> step_size.Search:
        settings, (_, state, objective, *_) = self.settings, self.start
        if settings.stated_rate or settings.method.finds_its_steps:
            return (yield step_size.StepTry(settings.stated_rate, stops))
        (gram, other_rate), terms = self.initial(), objective.terms
        factors = np.repeat(settings.factors(objective, state), [len(term) for term in terms])
        modes = gram.dynamics(row_weights(terms) * factors)
        initial = modes.components(np.concatenate(objective.residuals(state), dtype=np.float64))

        def gain(step: float) -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                return float(initial**2 @ (1 - (1 - step * modes.rates) ** 2))

        largest = max(modes.rates[0], other_rate)
        return (yield from step_size.descend(largest, stops, None if settings.moves else gain))


def train(batch: Sequence[Lane], stops: list[int], lanes: Lanes = Lanes()) -> list[Run]:
    """For lanes of one shape. Each makes the same tries as it would alone."""
    searches = [lane.search(stops) for lane in batch]
    asked, kept = dict(enumerate(map(next, searches))), {}
    while asked:
        # Pilots go first, so that the long runs start together.
        first = max(asked.values(), key=lambda tried: tried.pilot)
        runs = {k: batch[k].run(one.rate) for k, one in asked.items() if one.pilot == first.pilot}
        loop.train([*runs.values()], first.stops, "Pilot run" if first.pilot else "Training", lanes)
        for k, run in runs.items():
            try:
                asked[k] = searches[k].send(run)
            except StopIteration as done:
                kept[k] = done.value
                del asked[k]
    return [kept[k] for k in range(len(batch))]
