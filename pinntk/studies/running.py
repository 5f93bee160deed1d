"""Trains a study's network as its `[training]` table says, alone or in a batch."""

from collections.abc import Callable, Sequence

import numpy as np

from pinntk.diagnosis.inspection import at_start
from pinntk.problems.terms import row_weights
from pinntk.studies.setup import Setup
from pinntk.training import loop, step_size, weights
from pinntk.training.lanes import Lanes

_ADAM_RATE = 1e-3


def train(setup: Setup, stops: list[int], other_rate: float = 0.0) -> loop.Run:
    """`other_rate` is another kernel's largest rate, at which an automatic step is stable too."""
    return train_together([setup], stops, [other_rate], Lanes())[0]


def train_together(
    setups: Sequence[Setup], stops: list[int], other_rates: Sequence[float], lanes: Lanes
) -> list[loop.Run]:
    """`train` for set-ups of one shape. Each makes the same trials as it would alone."""
    searches = [_search(s, stops, rate) for s, rate in zip(setups, other_rates, strict=True)]
    asked, kept = dict(enumerate(map(next, searches))), {}
    while asked:
        # Pilots go first, so that the long runs start together.
        first = max(asked.values(), key=lambda trial: trial.pilot)
        chosen = [k for k, trial in asked.items() if trial.pilot == first.pilot]
        jobs = [_job(setups[k], asked[k].rate) for k in chosen]
        label = "Pilot run" if first.pilot else "Training"
        for k, run in zip(
            chosen, loop.train_together(jobs, first.stops, label, lanes), strict=True
        ):
            try:
                asked[k] = searches[k].send(run)
            except StopIteration as done:
                kept[k] = done.value
                del asked[k]
    return [kept[k] for k in range(len(setups))]


def _job(setup: Setup, rate: float | None) -> loop.Job:
    problem, settings = setup.problem, setup.study.training
    return loop.Job(
        setup.finite_kernel, problem.terms, problem.unknowns, settings, rate, problem.redrawn
    )


def _search(setup: Setup, stops: list[int], other_rate: float) -> step_size.Search:
    settings = setup.study.training
    if settings.optimizer in ("lbfgs", "gauss-newton"):
        return (yield step_size.Trial(None, stops))
    if settings.learning_rate != "auto":
        return (yield step_size.Trial(settings.learning_rate, stops))
    if settings.optimizer == "adam":
        return (yield step_size.Trial(_ADAM_RATE, stops))
    largest_rate, first_gain = _first_step(setup)
    fixed = settings.weighting == "none" and not settings.resample_every
    return (
        yield from step_size.descend(
            max(largest_rate, other_rate), stops, first_gain if fixed else None
        )
    )


def _first_step(setup: Setup) -> tuple[float, Callable[[float], float]]:
    """The initial network's largest rate, and how much a step should lower its loss."""
    scheme, problem = setup.study.training.weighting, setup.problem
    scale = row_weights(problem.terms)
    if scheme != "none":
        factors = weights.factors(scheme, setup.finite_kernel, problem.terms, problem.unknowns)
        scale *= np.repeat(factors, [len(term) for term in problem.terms])
    start = at_start(setup)
    modes = start.modes(scale)
    rates, initial = modes.rates, modes.components(np.concatenate(start.residuals(problem.terms)))

    def gain(step: float) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(initial**2 @ (1 - (1 - step * rates) ** 2))

    return rates[0], gain
