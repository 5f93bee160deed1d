"""Training of one run or several at once, in compiled stretches between looks from the host."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from pinntk.progress import track
from pinntk.training.lanes import Lanes
from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Run, Stage, Status

_STRETCH = 50  # steps


def stops(steps: int, count: int) -> list[int]:
    """At most `count` steps at which to measure, from 0 and evenly spaced on a log scale."""
    return sorted({0, *map(round, np.geomspace(steps, 1, count - 1))}) if steps else [0]


def train(
    runs: Sequence[Run], stops: Sequence[int], label: str = "Training", lanes: Lanes = Lanes()
) -> None:
    """Take `runs` on to the last of `stops`. Divergence is a status, not an error.

    They are at the same step, and differ only in the values of arrays, learning rate and decay.
    """
    count, first, changes = len(runs), runs[0].last.step, set(_changes(runs[0].stages))
    ends = {first, *stops, *range(0, stops[-1], _STRETCH), *changes}
    ends_ahead = sorted(end for end in ends if first <= end <= stops[-1])
    if not runs[0].losses:
        loss = lanes.apply(_loss, *lanes.stack([(r.last.objective, r.last.state) for r in runs]))
        for run, each in zip(runs, lanes.split(loss, count), strict=True):
            run.record(np.atleast_1d(each))
    for start, end in track(list(itertools.pairwise(ends_ahead)), label):
        if not any(run.running for run in runs):
            break
        if start == first or start in changes:
            optimizer, objective, state, memory = lanes.stack([run.prepare(start) for run in runs])
        arguments = optimizer, objective, state, memory
        state, memory, before = lanes.apply(_advance, *arguments, steps=end - start)
        losses = lanes.split((before, lanes.apply(_loss, objective, state)), count)
        for run, (before, last) in zip(runs, losses, strict=True):
            # Each is the loss before its step, so the first repeats the last stretch's end.
            run.record(np.append(np.asarray(before)[1 : end - start], last))
        if end in stops or end in changes:
            for run, (now, kept) in zip(runs, lanes.split((state, memory), count), strict=True):
                run.reach(end, now, kept, end in stops)
    for run in runs:
        run.status = Status.finished if run.running else run.status


def _changes(stages: Sequence[Stage]) -> Iterator[int]:
    """The steps at which a stage begins or a control acts."""
    begun = 0
    for stage in stages:
        for every in (stage.steps or 1, *(control.every for control in stage.controls)):
            yield from range(begun, begun + stage.steps, every)
        begun += stage.steps


@jax.jit
def _loss(objective: Objective, state: Trainable) -> Array:
    return objective(state)[1]


@jax.jit
def _advance(
    optimizer: Optimizer, objective: Objective, state: Trainable, memory: Any, steps: int
) -> tuple[Trainable, Any, Array]:
    """The scan's length is fixed, so that any number of `steps` compiles once."""

    def step(*carry: Any) -> tuple[Any, Array]:
        state, memory, loss = optimizer.step(objective, *carry)
        return (state, memory), loss

    def maybe(carry: Any, number: Array) -> tuple[Any, Array]:
        return lax.cond(number < steps, step, lambda *same: (same, jnp.zeros(())), *carry)

    (state, memory), history = lax.scan(maybe, (state, memory), jnp.arange(_STRETCH))
    return state, memory, history
