"""Trains a study's network as its `[training]` table says."""

import functools

import numpy as np

from pinntk.problems.terms import row_weights
from pinntk.studies.inspection import at_start
from pinntk.studies.setup import Setup
from pinntk.training import loop, step_size, weights

_ADAM_RATE = 1e-3


def train(setup: Setup, stops: list[int], other_rate: float = 0.0) -> loop.Run:
    """`other_rate` is another kernel's largest rate, at which an automatic step is stable too."""
    settings, problem, kernel = setup.study.training, setup.problem, setup.finite_kernel
    run = functools.partial(
        loop.train, kernel, problem.terms, problem.unknowns, settings, redraw=problem.redrawn
    )
    if settings.optimizer in ("lbfgs", "gauss-newton"):
        return run(None, stops)
    if settings.learning_rate != "auto":
        return run(settings.learning_rate, stops)
    if settings.optimizer == "adam":
        return run(_ADAM_RATE, stops)
    scale = row_weights(problem.terms)
    if settings.weighting != "none":
        factors = weights.factors(settings.weighting, kernel, problem.terms, problem.unknowns)
        scale *= np.repeat(factors, [len(term) for term in problem.terms])
    start = at_start(setup)
    modes = start.modes(scale)
    initial = modes.components(np.concatenate(start.residuals(problem.terms)))

    def first_gain(rate: float) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(initial**2 @ (1 - (1 - rate * modes.rates) ** 2))

    fixed = settings.weighting == "none" and not settings.resample_every
    return step_size.descend(
        run, max(modes.rates[0], other_rate), stops, first_gain if fixed else None
    )
