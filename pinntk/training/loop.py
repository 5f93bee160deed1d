"""Training of one run or several at once, in compiled stretches between looks from the host."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from pinntk.training.lanes import Lanes
from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Run, Stage, Status
from pinntk.util.progress import track

_STRETCH = 50  # steps
_SAVE_EVERY = 1.0  # seconds, or so many more that saving takes only its share of the time
_SAVING_SHARE = 0.05


def stops(steps: int, count: int) -> list[int]:
    """At most `count` steps at which to measure, from 0 and evenly spaced on a log scale."""
    return sorted({0, *map(round, np.geomspace(steps, 1, count - 1))}) if steps else [0]


def train(
    runs: Sequence[Run],
    stops: Sequence[int],
    label: str = "Training",
    lanes: Lanes = Lanes(),
    save: Callable[[], None] | None = None,
) -> None:
    """Take `runs` on to the last of `stops`. Divergence is a status, not an error.

    They are at the same step, and differ only in the values of arrays, learning rate and decay.
    `save` is called now and then, when each run can go on from its `last` checkpoint.
    """
    count, first, changes = len(runs), runs[0].last.step, set(_changes(runs[0].stages))
    looks = {*stops, *changes, runs[0].pilot_step}
    ends = {first, *looks, *range(0, stops[-1], _STRETCH)}
    ends_ahead = sorted(end for end in ends if first <= end <= stops[-1])
    settled = max(changes, default=0)  # before it, a change of the objective can end a stall
    next_save = time.monotonic() + _SAVE_EVERY
    if not runs[0].losses:
        starts = lanes.stack([(run.last.objective, run.last.state) for run in runs])
        loss = lanes.apply(_loss, *starts, step=0)
        for run, each in zip(runs, lanes.split(loss, count), strict=True):
            run.record(np.atleast_1d(each))
    for start, end in track(list(itertools.pairwise(ends_ahead)), label):
        if not any(run.running for run in runs):
            break
        if start == first or start in changes:
            optimizer, objective, state, memory = lanes.stack([run.prepare(start) for run in runs])
        taken, steps = runs[0].stage_at(start)[1], end - start
        arguments = optimizer, objective, state, memory
        (state, memory, controls), trace = lanes.apply(
            _advance, *arguments, taken=taken, steps=steps
        )
        objective = dataclasses.replace(objective, controls=controls)
        ended = lanes.apply(_loss, objective, state, step=taken + steps)
        traces, stalls = lanes.split((*trace, ended), count), {}
        for k, (before, stalled, last) in enumerate(traces):
            # Each is the loss before its step, so the first repeats the last stretch's end.
            losses = np.append(np.asarray(before)[1:steps], last)
            if start >= settled and runs[k].running and np.any(stalled := np.asarray(stalled)):
                losses = losses[: stalled.argmax() + 1]
                stalls[k] = start + len(losses)
            runs[k].record(losses)
        due = save and time.monotonic() >= next_save
        if end in looks or stalls or due:
            for k, (now, kept, own) in enumerate(lanes.split((state, memory, controls), count)):
                runs[k].reach(stalls.get(k, end), now, kept, own, end in stops or k in stalls)
                if k in stalls and runs[k].running:
                    runs[k].status = Status.stalled
        if save and due:
            began = time.monotonic()
            save()
            next_save = began + max(_SAVE_EVERY, (time.monotonic() - began) / _SAVING_SHARE)
    for run in runs:
        run.status = Status.finished if run.running else run.status


def _changes(stages: Sequence[Stage]) -> Iterator[int]:
    """The steps at which a stage begins or a control acts."""
    begun = 0
    for stage in stages:
        for every in (0, *(control.every for control in stage.controls.values())):
            yield from range(begun, begun + stage.steps, every or stage.steps or 1)
        begun += stage.steps


@jax.jit
def _loss(objective: Objective, state: Trainable, step: int) -> Array:
    return objective.at(step)(state)[1]


@jax.jit
def _advance(
    optimizer: Optimizer,
    objective: Objective,
    state: Trainable,
    memory: Any,
    taken: int,
    steps: int,
) -> tuple[Any, tuple[Array, Array]]:
    """With each step's loss, and whether it stalled. The scan's fixed length compiles once."""

    def step(number: Array, state: Trainable, memory: Any, controls: Any) -> tuple[Any, Array]:
        now = dataclasses.replace(objective, controls=controls).at(taken + number)
        moved, memory, loss = optimizer.step(now, state, memory)
        return (moved, memory, tuple(control.after(now, state) for control in controls)), loss

    def maybe(carry: Any, number: Array) -> tuple[Any, Any]:
        carry, loss = lax.cond(
            number < steps, step, lambda _, *same: (same, jnp.zeros(())), number, *carry
        )
        return carry, (loss, optimizer.stalled(carry[1]))

    return lax.scan(maybe, (state, memory, objective.controls), jnp.arange(_STRETCH))
