"""The training loop. It runs compiled stretches of steps, and the host looks in between them."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from pinntk.training.grids import GridTerm, on_grids
from pinntk.training.lanes import Lanes, shape_of
from pinntk.training.objective import Objective, Trainable, drawn
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.padding import padded
from pinntk.training.run import Run, Stage, Status
from pinntk.util.deadline import check_deadline
from pinntk.util.devices import on_cpu
from pinntk.util.programs.choice import cheaply
from pinntk.util.progress import track

Span = tuple[int, int]  # the steps that a stage has taken, and those to take now
Stretch = tuple[Any, tuple[Array, Array]]  # the new states, each step's loss, and if it stalled

_STRETCH = 50  # steps
_SAVE_EVERY = 1.0  # seconds, or so many more that saving takes only its share of the time
_SAVING_SHARE = 0.05


def stops(steps: int, count: int) -> list[int]:
    """At most `count` steps at which to measure a run: 0, and then evenly spaced on a log scale."""
    return sorted({0, *map(round, np.geomspace(steps, 1, count - 1))}) if steps else [0]


def advance(
    runs: Sequence[Run],
    stops: Sequence[int],
    label: str = "Training",
    lanes: Lanes = Lanes(),
    save: Callable[[], None] | None = None,
) -> None:
    """Take `runs` on to the last of `stops`, in place. Divergence is a status, not an error.

    The runs are at the same step, and differ only in the values of arrays, learning rate and decay.
    `save` is called now and then, when each run can go on from its `last` checkpoint.
    """
    first = runs[0].last.step
    changes = set(_changes(runs[0].stages))
    last_change = max(_changes(runs[0].stages, ending_stalls=True), default=0)
    looks = {*stops, *changes, runs[0].pilot_step}
    ends = {first, *looks, *_stretch_starts(runs[0].stages, stops[-1])}
    ends_ahead = sorted(end for end in ends if first <= end <= stops[-1])
    stretch = _stretch_for(runs[0].stages)
    next_save = time.monotonic() + _SAVE_EVERY
    if not runs[0].losses:
        _record_first_losses(runs, lanes)
    for start, end in track(list(itertools.pairwise(ends_ahead)), label):
        check_deadline()
        if not any(run.running for run in runs):
            break
        if start == first or start in changes:
            prepared = [run.prepare(start) for run in runs]
            optimizers, objectives, states, opt_states = zip(*prepared, strict=True)
            optimizer, state, opt_state = map(lanes.stack, (optimizers, states, opt_states))
            objective = _as_compiled(objectives, optimizer, lanes)
        taken = runs[0].stage_at(start)[1]
        steps = end - start
        stacked = optimizer, objective, state, opt_state
        if optimizer.is_compiled:
            moved, trace = lanes.apply(stretch, *stacked, span=(taken, steps))
        else:
            each = lanes.split(stacked, len(runs))
            moved, trace = lanes.stack([_one_step(taken, *one) for one in each])
        state, opt_state, controls = moved
        objective = dataclasses.replace(objective, controls=controls)
        final_loss = lanes.apply(_loss, objective, state, step=taken + steps)

        stalls = {}  # the step at which each stalled run ends
        for k, (before, stalled, last) in enumerate(lanes.split((*trace, final_loss), len(runs))):
            # Each is the loss before its step, so the first repeats the last stretch's end.
            losses = np.append(np.asarray(before)[1:steps], last)
            if start >= last_change and runs[k].running and np.asarray(stalled).any():
                losses = losses[: np.asarray(stalled).argmax() + 1]
                stalls[k] = start + len(losses)
            runs[k].record(losses)

        save_is_due = save is not None and time.monotonic() >= next_save
        if end in looks or stalls or save_is_due:
            for k, reached in enumerate(lanes.split((state, opt_state, controls), len(runs))):
                is_stop = end in stops or k in stalls
                runs[k].reach(stalls.get(k, end), *reached, stop=is_stop)
                if k in stalls and runs[k].running:
                    runs[k].status = Status.stalled
        if save and save_is_due:
            began = time.monotonic()
            save()
            next_save = began + max(_SAVE_EVERY, (time.monotonic() - began) / _SAVING_SHARE)
    for run in runs:
        if run.running:
            run.status = Status.finished


def _record_first_losses(runs: Sequence[Run], lanes: Lanes) -> None:
    state, optimizer = (
        lanes.stack([run.last.state for run in runs]),
        runs[0].stage_at(0)[0].optimizer,
    )
    objective = _as_compiled([run.last.objective for run in runs], optimizer, lanes)
    losses = lanes.apply(_loss, objective, state, step=0)
    for run, loss in zip(runs, lanes.split(losses, len(runs)), strict=True):
        run.record(np.atleast_1d(loss))


def _as_compiled(objectives: Sequence[Objective], optimizer: Optimizer, lanes: Lanes) -> Objective:
    """The runs' objectives in lanes, on grids where that is quicker, or else padded for a lone run.

    Several runs repay a program of their exact size.
    """
    gridded = [on_grids(objective) for objective in objectives]
    has_grids = any(isinstance(term, GridTerm) for term in gridded[0].terms)
    if has_grids and all(shape_of(one.terms) == shape_of(gridded[0].terms) for one in gridded):
        return lanes.stack(gridded)
    stacked = lanes.stack(objectives)
    return padded(stacked) if optimizer.is_compiled and lanes.size == 1 else stacked


def _changes(stages: Sequence[Stage], ending_stalls: bool = False) -> Iterator[int]:
    """The steps at which a stage begins or a control acts, or only those that can end a stall."""
    begun = 0
    for stage in stages:
        controls = [c for c in stage.controls.values() if c.can_end_a_stall or not ending_stalls]
        late = stage.optimizer.steps_to_recover if ending_stalls else 0
        if stage.steps:
            yield begun
        for every in filter(None, (control.every for control in controls)):
            yield from range(begun, begun + stage.steps - late, every)
        begun += stage.steps


def _stretch_starts(stages: Sequence[Stage], last: int) -> Iterator[int]:
    """The steps at which the host looks in. An optimiser that is not compiled stops at each."""
    yield from range(0, last, _STRETCH)
    begun = 0
    for stage in stages:
        if not stage.optimizer.is_compiled:
            yield from range(begun, min(begun + stage.steps, last))
        begun += stage.steps


def _one_step(
    taken: int, optimizer: Optimizer, objective: Objective, state: Trainable, opt_state: Any
) -> tuple[Any, tuple[np.ndarray, np.ndarray]]:
    """A stretch of one step, for an optimiser that is not compiled."""
    now = drawn(objective, taken)
    moved, opt_state, loss = optimizer.step(now, state, opt_state)
    controls = tuple(control.after(now, state) for control in objective.controls)
    return (moved, opt_state, controls), (
        np.array([loss]),
        np.array([optimizer.stalled(opt_state)]),
    )


def _loss(objective: Objective, state: Trainable, step: int) -> Array:
    return cheaply(_loss_at, objective, state, step)


@jax.jit
def _loss_at(objective: Objective, state: Trainable, step: int) -> Array:
    return objective.at(step)(state)[1]


def _stretch_for(stages: Sequence[Stage]) -> Callable[..., Any]:
    """The program for a stretch, which either skips its spare steps or drops their results.

    A GPU waits for the host at each step that it may skip. So it takes all steps, unless controls
    make many stretches short.
    """
    periods = [control.every for stage in stages for control in stage.controls.values()]
    is_regular = not any(every and every % _STRETCH for every in periods)
    return _dropping if is_regular and not on_cpu() else _skipping


def _steps(
    choose: Callable[..., Any],
    optimizer: Optimizer,
    objective: Objective,
    state: Trainable,
    opt_state: Any,
    span: Span,
) -> Stretch:
    """Take up to `_STRETCH` steps in one scan, which has a fixed length so that it compiles once.

    `choose(is_due, step, skip, ...)` keeps the state as it is in the turns beyond the `span`.
    """
    taken, steps = span

    def step(number: Array, state: Trainable, opt_state: Any, controls: Any) -> tuple[Any, Array]:
        now = dataclasses.replace(objective, controls=controls).at(taken + number)
        moved, opt_state, loss = optimizer.step(now, state, opt_state)
        return (moved, opt_state, tuple(control.after(now, state) for control in controls)), loss

    def maybe(carry: Any, number: Array) -> tuple[Any, Any]:
        carry, loss = choose(
            number < steps, step, lambda _, *same: (same, jnp.zeros(())), number, *carry
        )
        return carry, (loss, optimizer.stalled(carry[1]))

    return lax.scan(maybe, (state, opt_state, objective.controls), jnp.arange(_STRETCH))


def _skipping(*stacked: Any, span: Span) -> Stretch:
    return cheaply(_stretch, *stacked, span)


def _dropping(*stacked: Any, span: Span) -> Stretch:
    return cheaply(_whole_stretch, *stacked, span)


@jax.jit
def _stretch(*given: Any) -> Stretch:
    return _steps(lax.cond, *given)


@jax.jit
def _whole_stretch(*given: Any) -> Stretch:
    def choose(is_due: Array, step: Callable[..., Any], skip: Callable[..., Any], *on: Any) -> Any:
        return jax.tree.map(functools.partial(jnp.where, is_due), step(*on), skip(*on))

    return _steps(choose, *given)
