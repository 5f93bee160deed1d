"""Follows the gradient flow of one stage in legs, each under the network's kernel at its start.

A kernel that stayed frozen would miss the features that a network goes on to learn. It gives only
what is left after the last leg.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from pinntk.forecast.flow import flow_times, forecast, round_off_time
from pinntk.forecast.legs import longest_leg
from pinntk.forecast.linearisation import Linearisation
from pinntk.training.objective import Trainable
from pinntk.training.optimizers.base import Optimizer
from pinntk.util.deadline import check_deadline

_FEWEST_LEGS, _MOST_LEGS = 6, 16
_LONGER = 4.0  # than the leg before
_BEYOND = np.geomspace(1, 1e3, 37)[1:]  # multiples of a stage's time, for a faster training

Outputs = Callable[[Trainable], np.ndarray]  # the values of the outputs that are forecast


class StageFlow(NamedTuple):
    """What is left of one stage, as gradient flow under the kernel of its optimiser."""

    optimizer: Optimizer
    steps: np.ndarray  # counted from the start of the stage
    linearisation: Linearisation
    opt_state: Any

    def times(self, residuals: np.ndarray) -> np.ndarray:
        """The time of flow at each of the `steps`, from these residuals at the first."""
        modes = self.linearisation.modes
        return flow_times(self.optimizer, modes, residuals, self.opt_state, self.steps)

    def at(self, state: Trainable) -> "StageFlow":
        """This flow, under the kernel of the network with another `state`."""
        return self._replace(linearisation=self.linearisation.with_state(state, self.opt_state))

    def after(self, gradient: Trainable, step: float) -> "StageFlow":
        """The flow that is left at `step`, if this `gradient` was typical until then."""
        opt_state = self.optimizer.after_steps(self.opt_state, gradient, float(self.steps[0]), step)
        steps = np.append(step, self.steps[self.steps > step])
        return self._replace(steps=steps, opt_state=opt_state)


class Place(NamedTuple):
    """The `residuals` that a stage has at some `time`, and how far the run's outputs have moved.

    `state` is that of a network which has them. It is None if only a closed form has come here.
    """

    time: float
    residuals: Float[np.ndarray, " rows"]
    move: Float[np.ndarray, " outputs"]
    state: Trainable | None


class Curve(NamedTuple):
    """The stated loss and the outputs' moves, at rising `times` of flow."""

    times: Float[np.ndarray, " times"]
    losses: Float[np.ndarray, " times"]
    moves: Float[np.ndarray, "times outputs"]

    def numbers(self, times: Any) -> Any:
        """For each of `times`, the number of the last entry that is not later."""
        return np.searchsorted(self.times, times, side="right") - 1


@dataclasses.dataclass(frozen=True)
class Path:
    """The course of one stage.

    Attributes:
        curve: which goes on beyond the stage's last step.
        schedule: the time at each of the stage's steps.
        reached: the start of the stage, and the end of each leg.
        last: the flow under the last kernel that was taken.
    """

    curve: Curve
    schedule: Float[np.ndarray, " steps"]
    reached: list[Place]
    last: StageFlow

    @property
    def followed(self) -> float:
        """The time up to which a real network has kept up."""
        return self.reached[-1].time

    @property
    def next_start(self) -> Place:
        """Where the next stage starts: at the last leg's end, or else at the closed form's."""
        place = self.reached[-1]
        if self.followed:
            return place._replace(time=0.0)
        ahead = forecast(self.last.linearisation, self.schedule[-1], place.residuals)
        return Place(0.0, ahead.residuals[0], place.move + ahead.moves[0], None)


def follow(flow: StageFlow, start: Place, outputs: Outputs | None) -> Path:
    """The path of a stage from `start`. Without `outputs`, its kernel stays frozen."""
    reached, schedule, curves, longest = [start], [np.zeros(1)], [_at(flow, start)], np.inf
    while outputs and (state := reached[-1].state):
        check_deadline()
        place, flow = reached[-1], flow.at(state)
        if len(flow.steps) == 1 or len(reached) > _MOST_LEGS:
            break
        times = flow.times(place.residuals)
        goal = np.interp(_farthest_step(flow, len(reached) - 1), flow.steps, times)
        if (leg := longest_leg(flow.linearisation, min(goal, longest))) is None:
            break
        move = place.move + outputs(leg.state) - outputs(state)
        reached.append(Place(place.time + leg.time, leg.residuals, move, leg.state))

        step = float(np.interp(leg.time, times, flow.steps))
        passed = times[1:][flow.steps[1:] <= step]
        schedule.append(place.time + np.minimum(passed, leg.time))
        curves += [_frozen(flow, place, passed[passed < leg.time]), _at(flow, reached[-1])]
        flow, longest = flow.after(leg.gradient, step), _LONGER * leg.time

    place = reached[-1]
    left = flow.times(place.residuals)[1:]
    whole = np.concatenate([*schedule, place.time + left])
    curves.append(_frozen(flow, place, np.append(left, _BEYOND * whole[-1] - place.time)))
    return Path(Curve(*map(np.concatenate, zip(*curves, strict=True))), whole, reached, flow)


def _farthest_step(flow: StageFlow, legs: int) -> float:
    """The step up to which the next leg may go, after so many `legs`.

    The kernel can change while the residuals hardly do, as on a plateau, so there are always a few.
    """
    left, first, last = _FEWEST_LEGS - legs, max(flow.steps[0], 1), flow.steps[-1]
    return last if left <= 1 else first * (last / first) ** (1 / left)


def _at(flow: StageFlow, place: Place) -> Curve:
    loss = flow.linearisation.stated_loss(place.residuals[None])
    return Curve(np.array([place.time]), loss, place.move[None])


def _frozen(flow: StageFlow, place: Place, elapsed: np.ndarray) -> Curve:
    """The closed form from `place`, once each of these times has `elapsed`."""
    kernel = flow.linearisation
    ahead = forecast(kernel, np.minimum(elapsed, round_off_time(kernel.modes)), place.residuals)
    losses = kernel.stated_loss(ahead.residuals)
    return Curve(place.time + elapsed, losses, place.move + ahead.moves)
